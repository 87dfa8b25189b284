//! Starts a program on QEMU.

use crate::tools;
use anyhow::{Context, Result, bail};
use memloom_riscv::{Isa, Xlen, named_extensions};
use std::io::stdout;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// What the simulator has and QEMU 7.2 lacks.
const ONLY_SIMULATED: [&str; 3] = ["zcb", "zce", "zcmp"];

/// The value of QEMU's `-cpu`.
fn cpu(xlen: Xlen, architecture: Option<&str>) -> String {
    let mut cpu = format!("rv{}", 8 * xlen.bytes());
    if Isa::of(xlen, architecture).is_embedded {
        // The hypervisor extension, which is on by default, needs I.
        cpu += ",i=false,e=true,h=false";
    }
    cpu + ",zba=true,zbb=true,zbs=true"
}

pub fn command(program: &Path, elf: &[u8], arguments: &[String]) -> Result<Command> {
    let command_line = super::command_line(program, arguments)?;
    // QEMU would load a program for another part without a word, and then spin.
    let xlen = super::load(elf).with_context(|| program.display().to_string())?.hart().isa().xlen;
    let qemu = if xlen == Xlen::Rv32 { &tools::QEMU_32 } else { &tools::QEMU_64 };
    let architecture = memloom_sim::architecture(elf);
    let mut extensions = named_extensions(architecture.unwrap_or_default());
    if let Some(name) = extensions.find(|name| ONLY_SIMULATED.contains(name)) {
        bail!(
            "{}: QEMU lacks the extension `{name}`; only `memloom run` without --qemu has it",
            program.display()
        );
    }
    let semihosting = format!("enable=on,target=native,arg={}", command_line.replace(',', ",,"));
    // However this process ends, QEMU must not run on without it.
    let (qemu, mut command) = (qemu.path()?, tools::SETPRIV.command()?);
    command.args(["--pdeathsig", "KILL"]).arg(qemu).args(["-cpu", &cpu(xlen, architecture)]);
    command.args(["-M", "virt", "-bios", "none", "-display", "none", "-monitor", "none"]);
    // `-serial stdio` would take bytes of the standard input, which the program reads by semihosting.
    command.args(["-chardev", "file,id=uart,path=/dev/stdout", "-serial", "chardev:uart"]);
    command.args(["-semihosting-config", &semihosting, "-kernel"]).arg(program);
    Ok(command)
}

pub fn run(mut command: Command) -> Result<u8> {
    // A file or a socket cannot be opened a second time and share its position.
    let kind = std::fs::metadata("/dev/stdout").map(|facts| facts.file_type());
    if kind.is_ok_and(|kind| kind.is_fifo() || kind.is_char_device()) {
        return Err(command.exec()).context("cannot run QEMU");
    }
    let mut child = command.stdout(Stdio::piped()).spawn().context("cannot run QEMU")?;
    child.stdout.take().map(|mut output| std::io::copy(&mut output, &mut stdout())).transpose()?;
    Ok(child.wait()?.code().context("QEMU was killed by a signal")? as u8)
}
