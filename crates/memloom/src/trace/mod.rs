//! `memloom trace`.

mod grouping;
mod input;
mod options;
mod page;
mod print;
mod sources;
mod summary;
mod tables;

use crate::output::Output;
use anyhow::{Result, bail};
use input::Trace;
use memloom_trace::export::{self, Csv};
use memloom_trace::picture::Picture;
pub use options::Options;
use options::{Command, Format};
use std::io::Write;
use summary::Summariser;

pub fn run(Options { command }: &Options) -> Result<u8> {
    let (input, path) = command.files();
    let mut trace = Trace::open(input)?;
    let mut out = Output::create(path, std::slice::from_ref(&input.trace), "the trace")?;
    if !matches!(command, Command::Summary { .. }) && out.may_reach_terminal() {
        trace.hide_progress();
    }
    match command {
        Command::Print { sources, .. } => print::print(&mut trace, sources, &mut out)?,
        Command::Summary { summary, json, .. } => {
            let mut summariser = Summariser::new(summary, &input.trace)?;
            trace.read(|batch| {
                summariser.add(batch);
                Ok(())
            })?;
            let summary = summariser.finish(&trace)?;
            if *json {
                writeln!(out, "{}", serde_json::to_string_pretty(&summary)?)?;
            } else {
                tables::write_text(&summary, &mut out)?;
            }
        }
        Command::Draw { summary, output, .. } => {
            let extension = output.extension().map(|extension| extension.to_ascii_lowercase());
            let mut summariser = match extension.as_ref().and_then(|extension| extension.to_str()) {
                Some("svg") => None,
                Some("html" | "htm") => Some(Summariser::new(summary, &input.trace)?),
                _ => bail!("{}: the name must end in .svg or .html", output.display()),
            };
            let mut picture = Picture::default();
            trace.read(|batch| {
                picture.add(batch);
                summariser.iter_mut().for_each(|summariser| summariser.add(batch));
                Ok(())
            })?;
            match summariser {
                Some(summariser) => page::write(&summariser.finish(&trace)?, &picture, &mut out)?,
                None => picture.write_svg(&trace.title(), &mut out)?,
            }
        }
        Command::Export { format: Format::Csv, .. } => {
            let mut csv = Csv::begin(trace.reader.recording(), &mut out)?;
            trace.read(|batch| csv.write(batch, &mut out))?;
        }
        Command::Export { format: Format::Dinero, .. } => {
            trace.read(|batch| export::dinero(batch, &mut out))?;
        }
        Command::Export { format: Format::Ramulator, .. } => {
            trace.read(|batch| export::ramulator(batch, &mut out))?;
        }
    }
    out.finish()?;
    trace.warn();
    Ok(0)
}
