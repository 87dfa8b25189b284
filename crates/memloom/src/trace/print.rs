//! `memloom trace print`.

use super::input::Trace;
use super::options::SourceOptions;
use super::sources::{Sources, place, printable};
use anyhow::Result;
use memloom_records::Origin;
use memloom_trace::export::flag_names;
use memloom_trace::{Recording, Source};
use std::io::Write;

pub fn print(trace: &mut Trace, options: &SourceOptions, out: &mut impl Write) -> Result<()> {
    let Recording { has_values, address_bits, .. } = *trace.reader.recording();
    // Programs on 64-bit machines rarely have addresses of more than 48 bits.
    let width = 2 + address_bits.min(48) as usize / 4;
    let value = if has_values { format!("{:>19}", "value") } else { String::new() };
    writeln!(out, "{:>9} thread kind  {:>width$} size{value}  source", "number", "address")?;
    let (mut sources, mut descriptions) = (Sources::new(options), Vec::new());
    trace.read(|batch| {
        descriptions.resize(batch.sites.len(), None);
        for (number, access) in (batch.first..).zip(batch.accesses) {
            let (thread, kind, address) = (batch.thread, access.kind(), access.address);
            write!(
                out,
                "{number:>9} {thread:>6} {kind:<5} {address:>#width$x} {:>4}",
                access.size
            )?;
            if has_values {
                write!(out, " {:>#18x}", access.value)?;
            }
            let description = descriptions[access.site as usize]
                .get_or_insert_with(|| describe(&batch.site(access).source, &mut sources));
            writeln!(out, "  {description}")?;
        }
        Ok(())
    })
}

fn describe(source: &Source, sources: &mut Sources) -> String {
    let tag = (!source.tag.is_empty()).then(|| format!("tag {}", source.tag));
    let origin = (source.origin != Origin::Program).then(|| source.origin.name());
    let notes: Vec<&str> = flag_names(source).chain(origin).collect();
    let notes = [notes, tag.as_deref().into_iter().collect()].concat().join(", ");
    let notes = if notes.is_empty() { notes } else { format!(" [{notes}]") };
    let line = format!("{} {}{notes}  {}", place(source), source.function, sources.text(source));
    printable(line.trim())
}
