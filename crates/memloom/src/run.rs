//! `memloom run`.

use crate::tools;
use anyhow::{Context, Result, bail};
use memloom_objects::image::Symbols;
use memloom_riscv::{Isa, Xlen, named_extensions};
use memloom_sim::{Counts, Outcome, RunOptions};
use object::{Architecture, Object, ObjectKind};
use std::io::{stderr, stdin, stdout};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

const BOARD_START: u32 = 0x8000_0000;
/// What the start-up code has room for, with the closing NUL.
const COMMAND_LINE_LIMIT: usize = 1024;

/// What the simulator has and QEMU 7.2 lacks.
const ONLY_SIMULATED: [&str; 3] = ["zcb", "zce", "zcmp"];

/// Run a program on QEMU, and exit with its status
#[derive(clap::Args)]
pub struct Options {
    program: std::path::PathBuf,
    /// Run it on the built-in simulator instead, and count instructions, loads and stores
    #[arg(long)]
    stats: bool,
    /// The program's arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn run(Options { program, stats, arguments }: &Options) -> Result<u8> {
    if *stats { with_counts(program, arguments) } else { on_qemu(program, arguments) }
}

/// In the form that `runtime/library/arguments.c` reads.
fn command_line(program: &Path, arguments: &[String]) -> Result<String> {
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

/// The value of QEMU's `-cpu`.
fn cpu(xlen: Xlen, architecture: Option<&str>) -> String {
    let mut cpu = format!("rv{}", 8 * xlen.bytes());
    if Isa::of(xlen, architecture).is_embedded {
        // The hypervisor extension, which is on by default, needs I.
        cpu += ",i=false,e=true,h=false";
    }
    cpu + ",zba=true,zbb=true,zbs=true"
}

/// QEMU would load a program for another part without a word, and then spin.
fn check_fits_board(contents: &[u8]) -> Result<()> {
    let advice =
        "it was not linked for QEMU's virt board, which starts at 0x80000000 in 128 MiB of RAM";
    let memory = memloom_sim::Memory::from_elf(contents).context(advice)?;
    if memory.bytes(BOARD_START, 4).is_none_or(|first| first == [0; 4]) {
        bail!("{advice}");
    }
    Ok(())
}

/// Runs the program on QEMU, or in the simulator if it was built for an extension that QEMU lacks.
pub fn on_qemu(program: &Path, arguments: &[String]) -> Result<u8> {
    let contents = crate::read(program)?;
    let file =
        object::File::parse(&*contents).ok().filter(|file| file.kind() == ObjectKind::Executable);
    let (qemu, xlen) = match file.map(|file| file.architecture()) {
        Some(Architecture::Riscv32) => (&tools::QEMU_32, Xlen::Rv32),
        Some(Architecture::Riscv64) => (&tools::QEMU_64, Xlen::Rv64),
        _ => bail!("{}: not a linked RISC-V program", program.display()),
    };
    check_fits_board(&contents).with_context(|| program.display().to_string())?;
    let architecture = memloom_sim::architecture(&contents);
    let mut extensions = named_extensions(architecture.unwrap_or_default());
    if let Some(name) = extensions.find(|name| ONLY_SIMULATED.contains(name)) {
        let outcome = simulate(program, &contents, arguments).with_context(|| {
            format!("QEMU lacks the extension `{name}`, so the simulator ran the program")
        })?;
        return Ok(outcome.status as u8);
    }
    let semihosting = format!(
        "enable=on,target=native,arg={}",
        command_line(program, arguments)?.replace(',', ",,")
    );
    // However this process ends, QEMU must not run on without it.
    let (qemu, mut command) = (qemu.path()?, tools::SETPRIV.command()?);
    command.args(["--pdeathsig", "KILL"]).arg(qemu).args(["-cpu", &cpu(xlen, architecture)]);
    command.args(["-M", "virt", "-bios", "none", "-display", "none", "-monitor", "none"]);
    // `-serial stdio` would take bytes of the standard input, which the program reads by semihosting.
    command.args(["-chardev", "file,id=uart,path=/dev/stdout", "-serial", "chardev:uart"]);
    command.args(["-semihosting-config", &semihosting, "-kernel"]).arg(program);

    // A file or a socket cannot be opened a second time and share its position.
    let kind = std::fs::metadata("/dev/stdout").map(|facts| facts.file_type());
    if kind.is_ok_and(|kind| kind.is_fifo() || kind.is_char_device()) {
        return Err(command.exec()).context("cannot run QEMU");
    }
    let mut child = command.stdout(Stdio::piped()).spawn().context("cannot run QEMU")?;
    child.stdout.take().map(|mut output| std::io::copy(&mut output, &mut stdout())).transpose()?;
    Ok(child.wait()?.code().context("QEMU was killed by a signal")? as u8)
}

fn simulate(program: &Path, contents: &[u8], arguments: &[String]) -> Result<Outcome> {
    let count_from = Symbols::parse(contents).ok().and_then(|symbols| symbols.address("main"));
    let options =
        RunOptions { command_line: command_line(program, arguments)?, count_from, limit: u64::MAX };
    let outcome = memloom_sim::run(contents, options, &mut stdin(), &mut stdout(), &mut stderr());
    outcome.with_context(|| program.display().to_string())
}

pub fn with_counts(program: &Path, arguments: &[String]) -> Result<u8> {
    let outcome = simulate(program, &crate::read(program)?, arguments)?;
    eprintln!("{:<12}{:>16}{:>16}{:>16}", "", "instructions", "loads", "stores");
    for (part, Counts { instructions, loads, stores }) in
        [("start-up", outcome.start_up), ("from main", outcome.program)]
    {
        eprintln!("{part:<12}{instructions:>16}{loads:>16}{stores:>16}");
    }
    Ok(outcome.status as u8)
}
