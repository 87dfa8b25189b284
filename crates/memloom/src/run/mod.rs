//! `memloom run`.

mod border;
pub mod qemu;
mod stats;

use self::border::Patrol;
use self::stats::Stats;
use crate::debug::{Fault, View};
use anyhow::{Context, Result, anyhow, bail};
use memloom_inject::Program;
use memloom_records::symbols;
use memloom_riscv::Register;
use memloom_sim::{Allowed, LoadError, Machine, RealWorld, RunError, Stop};
use std::collections::HashSet;
use std::io::{stderr, stdin, stdout};
use std::path::{Path, PathBuf};

/// What the start-up code has room for, with the closing NUL.
const COMMAND_LINE_LIMIT: usize = 1024;
/// Output appears after no more instructions than this, even without the end of a line.
const SLICE: u64 = 10_000_000;
const FAULT_STATUS: i32 = 99;

/// Run a program on the built-in simulator, and exit with its status
#[derive(clap::Args)]
#[command(after_help = "Examples:
  memloom run app.elf --stats
  memloom run app.elf --allow-read input.txt -- -v input.txt")]
pub struct Options {
    program: PathBuf,
    /// Count instructions, loads and stores by origin and by function, and measure the stack
    #[arg(long)]
    stats: bool,
    /// With --stats, list this many functions
    #[arg(long, value_name = "N", default_value_t = 20, requires = "stats")]
    top: usize,
    /// Give the program up after this many instructions
    #[arg(long, value_name = "N", default_value_t = 20_000_000_000)]
    limit: u64,
    #[command(flatten)]
    files: Files,
    /// Run it on QEMU instead, where it has no limit and reaches all of your files
    #[arg(long, conflicts_with_all = ["stats", "limit", "allow", "allow_read"])]
    qemu: bool,
    /// The program's arguments; any that start with `-` must come behind `--`
    arguments: Vec<String>,
}

#[derive(clap::Args)]
pub struct Files {
    /// Let the program read and change this file, or all below this directory; may be repeated
    #[arg(long, value_name = "PATH")]
    allow: Vec<PathBuf>,
    /// The same, for reading only
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
}

impl Files {
    pub fn allowed(&self) -> Result<Allowed> {
        let mut allowed = Allowed::default();
        for (paths, may_change) in [(&self.allow, true), (&self.allow_read, false)] {
            for path in paths {
                let added = allowed.add(path, may_change);
                added.with_context(|| format!("cannot allow {}", path.display()))?;
            }
        }
        Ok(allowed)
    }
}

/// In the form that `runtime/library/arguments.c` reads.
pub fn command_line(program: &Path, arguments: &[String]) -> Result<String> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let protect = |word: &str| match word {
        "" => "\\0".to_owned(),
        _ => word.replace('\\', "\\\\").replace(' ', "\\ "),
    };
    let words: Vec<String> =
        [&*name].into_iter().chain(arguments.iter().map(String::as_str)).map(protect).collect();
    let line = words.join(" ");
    if line.len() >= COMMAND_LINE_LIMIT {
        bail!(
            "the command line has {} bytes, and a program can take {}",
            line.len(),
            COMMAND_LINE_LIMIT - 1
        );
    }
    Ok(line)
}

pub fn load(elf: &[u8]) -> Result<Machine> {
    Machine::new(elf).map_err(|error| match error {
        LoadError::NotAProgram | LoadError::Damaged => error.into(),
        _ => anyhow!(error).context(
            "it was not linked for QEMU's virt board, which starts at 0x80000000 in 128 MiB of RAM",
        ),
    })
}

pub fn warn_of_refusal(name: &str) {
    let name = name.escape_debug();
    eprintln!(
        "memloom: warning: the program was refused the file `{name}`; --allow PATH grants it"
    );
}

pub fn run(options: &Options) -> Result<u8> {
    let path = &options.program;
    let elf = crate::read(path)?;
    if options.qemu {
        return qemu::run(qemu::command(path, &elf, &options.arguments)?);
    }
    let (command_line, name) =
        (command_line(path, &options.arguments)?, || path.display().to_string());
    let machine = load(&elf).with_context(name)?;
    let (mut stdin, mut stdout, mut stderr) = (stdin(), stdout().lock(), stderr());
    let allowed = options.files.allowed()?;
    let mut world = RealWorld::new(command_line, allowed, &mut stdin, &mut stdout, &mut stderr);
    let program = Program::parse(&elf).with_context(name)?;
    let mut stats = options.stats.then(|| Stats::new(&program)).transpose().with_context(name)?;
    let status = simulate(&program, machine, &mut world, stats.as_mut(), options.limit);
    world.flush()?;
    // Where a program spent its time is worth knowing most of all if it did not end.
    eprint!("{}", stats.map(|stats| stats.report(options.top)).unwrap_or_default());
    status.with_context(name)
}

fn simulate(
    program: &Program,
    mut machine: Machine,
    world: &mut RealWorld,
    mut stats: Option<&mut Stats>,
    limit: u64,
) -> Result<u8> {
    let (mut patrol, mut refused) = (Patrol::new(program, &mut machine), HashSet::new());
    machine.set_breakpoints(program.address(symbols::FAULT));
    let (mut next_flush, mut fault, mut is_at_breakpoint) = (0, None, false);
    while machine.time() < limit {
        let stop = match &stats {
            _ if std::mem::take(&mut is_at_breakpoint) => {
                machine.step(world, &mut |address, _| address)
            }
            Some(_) => machine.watch(world, limit),
            None => machine.run(world, limit.min(machine.time() + SLICE)),
        };
        stats.iter_mut().for_each(|stats| stats.count(&machine));
        if machine.time() >= next_flush || matches!(stop, Ok(Stop::Strayed { .. }) | Err(_)) {
            next_flush = machine.time() + SLICE;
            world.flush()?;
        }
        for name in world.refused.drain(..).filter(|name| refused.insert(name.clone())) {
            warn_of_refusal(&name);
        }
        match stop? {
            Stop::Exited(status) => {
                // With any other status, a handler has dealt with it.
                if let Some(fault) = fault.filter(|_| status == FAULT_STATUS) {
                    world.flush()?;
                    let mut ram = &machine.ram;
                    eprint!(
                        "{}",
                        Fault::explain(&fault, program, View::new(program, &mut ram).as_mut())
                    );
                }
                return Ok(status as u8);
            }
            Stop::Breakpoint => {
                let (mut ram, address) = (&machine.ram, machine.hart().get(Register::A0) as u32);
                let view = View::new(program, &mut ram);
                fault = view.and_then(|mut view| Fault::caught(program, &mut view, address));
                is_at_breakpoint = true;
            }
            Stop::Strayed { pc, address, is_store } => {
                patrol.report(&machine.ram, pc, address, is_store)
            }
            _ => {}
        }
    }
    let pc = machine.hart().pc;
    let function = program.function(pc).escape_debug();
    bail!("{}, in {function}; --limit N sets another limit", RunError::Limit { limit, pc })
}
