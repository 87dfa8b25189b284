//! `memloom run`.

use crate::tools;
use anyhow::{Context, Result, bail};
use memloom_objects::image::Symbols;
use memloom_sim::{Counts, RunOptions};
use object::{Architecture, Object, ObjectKind};
use std::io::{stderr, stdin, stdout};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

/// What the start-up code has room for, with the closing NUL.
const COMMAND_LINE_LIMIT: usize = 1024;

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

pub fn on_qemu(program: &Path, arguments: &[String]) -> Result<u8> {
    let contents = crate::read(program)?;
    let file =
        object::File::parse(&*contents).ok().filter(|file| file.kind() == ObjectKind::Executable);
    let qemu = match file.map(|file| file.architecture()) {
        Some(Architecture::Riscv32) => tools::QEMU_32.path()?,
        Some(Architecture::Riscv64) => tools::QEMU_64.path()?,
        _ => bail!("{}: not a linked RISC-V program", program.display()),
    };
    let semihosting = format!(
        "enable=on,target=native,arg={}",
        command_line(program, arguments)?.replace(',', ",,")
    );
    // However this process ends, QEMU must not run on without it.
    let mut command = tools::SETPRIV.command()?;
    command.args(["--pdeathsig", "KILL"]).arg(qemu);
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

pub fn with_counts(program: &Path, arguments: &[String]) -> Result<u8> {
    let contents = crate::read(program)?;
    let count_from = Symbols::parse(&contents).ok().and_then(|symbols| symbols.address("main"));
    let options =
        RunOptions { command_line: command_line(program, arguments)?, count_from, limit: u64::MAX };
    let outcome = memloom_sim::run(&contents, options, &mut stdin(), &mut stdout(), &mut stderr());
    let outcome = outcome.with_context(|| program.display().to_string())?;
    eprintln!("{:<12}{:>16}{:>16}{:>16}", "", "instructions", "loads", "stores");
    for (part, Counts { instructions, loads, stores }) in
        [("start-up", outcome.start_up), ("from main", outcome.program)]
    {
        eprintln!("{part:<12}{instructions:>16}{loads:>16}{stores:>16}");
    }
    Ok(outcome.status as u8)
}
