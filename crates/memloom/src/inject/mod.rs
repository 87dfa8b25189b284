//! `memloom inject`.

mod chart;
mod journal;
mod options;
mod page;
mod text;

pub use self::options::Options;

use self::journal::Journals;
use crate::lines::SourceLines;
use anyhow::{Context, Result, ensure};
use memloom_inject::{
    Campaign, Fault, Golden, Inputs, Method, Model, Plan, Program, Results, Scope, Setting, Shard,
};
use std::io::{Write, stderr, stdout};
use std::path::Path;

/// Without a method, a campaign is sized for about so many instructions: ten seconds of one core.
const BUDGET: u64 = 4_000_000_000;
const FEWEST_SAMPLES: u64 = 100;
const MOST_SAMPLES: u64 = 2000;
/// Experiments that take no more than this on average end at the check of the load that they hit.
const QUICK: u64 = 2000;
/// What an experiment costs besides its instructions, in instructions.
const OVERHEAD: u64 = 300;

pub fn run(options: &Options) -> Result<u8> {
    if options.replay.is_some() || options.repeats {
        ensure!(options.programs.len() == 1, "--replay and --repeats take one program");
        let path = &options.programs[0];
        return with_setting(options, path, |setting| match options.replay {
            Some(fault) => replay(setting, fault),
            None => repeats(setting, options.json),
        });
    }
    // A name that cannot be written should not cost a campaign.
    let inputs = Vec::from_iter(options.programs.iter().chain(&options.stdin).cloned());
    let report = |path: &Path| {
        let output = crate::output::Output::create(Some(path), &inputs, "an input")?;
        // `--html a.elf b.elf` is an easy slip.
        let is_program = path.is_file() && crate::read(path)?.starts_with(&object::elf::ELFMAG);
        ensure!(
            !is_program,
            "cannot write {}: it is a program; --html takes the report's name",
            path.display()
        );
        Ok(output)
    };
    options.html.as_deref().map(report).transpose()?;
    let mut journals = None;
    let results = if options.merge {
        Results::merge(
            options.programs.iter().map(|it| read_results(it)).collect::<Result<Vec<_>>>()?,
        )?
    } else {
        let (journals, mut all) = (journals.insert(Journals::open(options.threads)?), Vec::new());
        for path in &options.programs {
            all.extend(with_setting(options, path, |it| campaigns(options, path, it, journals))?);
        }
        Results::new(all)
    };
    if let Some(mut report) = options.html.as_deref().map(report).transpose()? {
        report.write_all(page::page(&results).as_bytes())?;
        report.finish()?;
    }
    let text = match options {
        Options { json: true, .. } => serde_json::to_string_pretty(&results)? + "\n",
        Options { csv: true, .. } => text::csv(&results)?,
        _ => text::table(&results),
    };
    stdout().write_all(text.as_bytes())?;
    journals.into_iter().for_each(Journals::discard);
    Ok(0)
}

fn read_results(path: &Path) -> Result<Results> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let (bytes, name) = (crate::read(path)?, path.display());
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let damaged = || format!("{name}: not the results of `memloom inject --json`");
    let Versioned { version } = serde_json::from_slice(json).with_context(damaged)?;
    ensure!(version == Results::VERSION, "{name}: format version {version} needs a newer memloom");
    serde_json::from_slice(json).with_context(damaged)
}

fn with_setting<T>(
    options: &Options,
    path: &Path,
    work: impl FnOnce(&Setting) -> Result<T>,
) -> Result<T> {
    let (elf, name) = (crate::read(path)?, || path.display().to_string());
    crate::run::load(&elf).with_context(name)?;
    let program = &Program::parse(&elf).with_context(name)?;
    ensure!(
        !program.has_lost_its_cells(),
        "{}: it is protected, but stripped of the symbols that tell where; use the file before `strip` or -s",
        name()
    );
    let from = match options.from.as_deref() {
        None => program.address("main").or_else(|| {
            eprintln!(
                "memloom: warning: {} has no symbol `main`, so faults begin at reset",
                name()
            );
            None
        }),
        Some("reset") => None,
        Some(symbol) => Some(
            program.address(symbol).with_context(|| format!("{}: no symbol `{symbol}`", name()))?,
        ),
    };
    // Under its file's name, a copy of a program would not run for just as long.
    let command_line = crate::run::command_line("program".as_ref(), &options.arguments)?;
    let stdin = options.stdin.as_deref().map(crate::read).transpose()?.unwrap_or_default();
    let inputs = &Inputs::new(command_line, stdin, options.files.allowed()?);
    work(&Setting { program, inputs, from }).with_context(name)
}

fn warn_of_refusals(inputs: &Inputs) {
    inputs.refused().iter().for_each(|name| crate::run::warn_of_refusal(name));
}

fn record<'a>(setting: &Setting<'a>, models: &[Model]) -> Result<Golden<'a>> {
    let golden = Golden::record(setting, models);
    warn_of_refusals(setting.inputs);
    Ok(golden?)
}

fn campaigns(
    options: &Options,
    path: &Path,
    setting: &Setting,
    journals: &mut Journals,
) -> Result<Vec<Campaign>> {
    let mut models = options.models.clone();
    models.sort();
    models.dedup();
    let (golden, name) = (&record(setting, &models)?, path.display().to_string());
    if golden.status != 0 {
        eprintln!("memloom: warning: {name} ends with status {} without a fault", golden.status);
    }
    let (shard, mut campaigns) = (options.shard.unwrap_or(Shard::WHOLE), Vec::new());
    for (model, scope) in models.into_iter().flat_map(|model| Scope::ALL.map(|it| (model, it))) {
        let census = golden.census(model, scope);
        let is_excluded = scope != Scope::Processor && options.memory.is_some_and(|it| it != scope);
        if census.space == 0 || is_excluded {
            continue;
        }
        let mut run = |method: Method, shortcuts: bool| {
            let mut plan = Plan { model, scope, method, shortcuts };
            let mut tally = journals.run(golden, &name, plan, shard)?;
            if tally.contradicts_shortcuts() && options.shard.is_none() {
                plan.shortcuts = false;
                tally = journals.run(golden, &name, plan, shard)?;
            }
            anyhow::Ok(Campaign::new(golden.build(&name), plan, census, shard, tally))
        };
        let affordable = (BUDGET / golden.instructions()).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        let samples = options.samples.unwrap_or(affordable);
        let method = match options {
            Options { exhaustive: true, samples, .. }
                if samples.is_none() || scope == Scope::Protected =>
            {
                Method::Exhaustive
            }
            Options { brute_force: true, .. } => Method::BruteForce,
            _ => Method::Sampled { samples, seed: options.seed },
        };
        let mut campaign = run(method, !options.no_shortcuts)?;
        // The samples have shown what an experiment costs, by a measure that no machine changes.
        let each = campaign.tally.instructions / samples;
        let is_cheap = (each + OVERHEAD).saturating_mul(census.classes) <= BUDGET
            || each <= QUICK
                && model == Model::Flip
                && !golden.has_interrupts
                && campaign.plan.suits_shortcuts(golden);
        if options.samples.is_none() && matches!(method, Method::Sampled { .. }) && is_cheap {
            campaign = run(Method::Exhaustive, campaign.plan.shortcuts)?;
        }
        campaigns.push(campaign);
    }
    ensure!(
        !campaigns.is_empty(),
        "the run touches no {}memory",
        options.memory.map(|it| format!("{} ", it.name())).unwrap_or_default()
    );
    Ok(campaigns)
}

fn place(program: &Program, pc: u32) -> String {
    let line = SourceLines::new(program.elf).at(pc).map(|line| format!(", {line}"));
    format!("pc {pc:#010x} in {}{}", program.function(pc).escape_debug(), line.unwrap_or_default())
}

fn replay(setting: &Setting, fault: Fault) -> Result<u8> {
    let (program, replay) =
        (setting.program, memloom_inject::replay(&record(setting, &[])?, fault)?);
    stdout().write_all(&replay.printed[0]).and_then(|()| stdout().flush())?;
    stderr().write_all(&replay.printed[1])?;
    let target = match fault.model {
        Model::Register | Model::Skip => String::new(),
        _ => {
            let scope =
                if program.is_protected(fault.place) { Scope::Protected } else { Scope::Plain };
            format!(" {} in {} memory,", program.variable(fault.place).escape_debug(), scope.name())
        }
    };
    eprintln!("memloom: {fault} strikes{target} before {}", place(program, replay.pc));
    eprintln!("memloom: {}, after {} instructions", replay.outcome.name(), replay.instructions);
    Ok(0)
}

fn repeats(setting: &Setting, as_json: bool) -> Result<u8> {
    let found = memloom_inject::repeats(setting.program, setting.inputs);
    warn_of_refusals(setting.inputs);
    let (found, mut out) = (found?, stdout().lock());
    if as_json {
        let mut json = serde_json::to_value(&found)?;
        json["version"] = Results::VERSION.into();
        writeln!(out, "{json:#}")?;
    } else {
        writeln!(
            out,
            "{} of {} stores repeat what a word's cells have held",
            found.repeats, found.stores
        )?;
        if let Some(first) = &found.first {
            let (variable, place) =
                (first.variable.escape_debug(), place(setting.program, first.pc));
            writeln!(out, "the first: {variable} at {:#010x}, by {place}", first.address)?;
        }
        let mut variables = Vec::from_iter(&found.by_variable);
        variables.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        for (name, count) in variables.into_iter().take(text::ROWS_SHOWN) {
            writeln!(out, "{count:>12} {}", name.escape_debug())?;
        }
    }
    Ok((found.repeats != 0).into())
}
