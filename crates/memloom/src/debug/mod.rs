//! `memloom gdb`, `gdbserver` and `explain`.
//!
//! gdb reads memory for more than `print`: to unwind, to follow pointers, to call functions. No
//! script can come between it and those reads, so the server does, on the way to QEMU or a board.

mod fault;
mod memory;
mod monitor;
mod packets;
mod server;
mod stack;
mod stub;
mod variables;

pub use fault::Fault;
pub use memory::View;

use crate::cache::Cache;
use crate::link::memories::parse_number;
use crate::tools;
use anyhow::{Context, Result, ensure};
use memloom_inject::Program;
use memloom_sim::{LoadError, Memory};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

pub const SCRIPT: &str = include_str!("memloom.gdb");

#[derive(clap::Args)]
pub struct Session {
    program: PathBuf,
    /// Do not start QEMU, but use the gdb stub that listens there, such as OpenOCD's
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "arguments")]
    remote: Option<String>,
    /// The program's arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(clap::Args)]
pub struct GdbOptions {
    #[command(flatten)]
    session: Session,
    /// Run this gdb command first; may be repeated
    #[arg(short, long = "ex", value_name = "COMMAND")]
    execute: Vec<String>,
    /// End after those commands
    #[arg(long)]
    batch: bool,
}

#[derive(clap::Args)]
pub struct ExplainOptions {
    program: PathBuf,
    /// The address in the report
    #[arg(value_parser = address)]
    address: u32,
    /// The pc in the report
    #[arg(value_parser = address)]
    pc: u32,
}

fn address(text: &str) -> Result<u32> {
    let number = parse_number(text.trim_end_matches(',')).and_then(|it| it.try_into().ok());
    number.context("expected an address below 4 GiB, such as 0x80009000")
}

fn parse<'a>(elf: &'a [u8], path: &std::path::Path) -> Result<Program<'a>> {
    let parsed = || {
        // A program for a board need not fit the simulator's.
        ensure!(
            !matches!(Memory::from_elf(elf), Err(LoadError::NotAProgram)),
            LoadError::NotAProgram
        );
        anyhow::Ok(Program::parse(elf)?)
    };
    parsed().with_context(|| path.display().to_string())
}

pub fn gdb(options: &GdbOptions) -> Result<u8> {
    let Session { program, remote, arguments } = &options.session;
    // gdb would bury the server's complaint among its own.
    let elf = crate::read(program)?;
    parse(&elf, program)?;
    if remote.is_none() {
        crate::run::qemu::command(program, &elf, arguments)?;
    }
    let (own, path) = (std::env::current_exe()?, std::path::absolute(program)?);
    let (own, name) = (own.to_string_lossy(), path.to_string_lossy());
    let mut server = vec![&*own, "gdbserver", &name];
    server.extend(remote.iter().flat_map(|address| ["--remote", address]));
    server.extend(["--"].into_iter().chain(arguments.iter().map(String::as_str)));
    let connect = format!("target remote | exec {}", shlex::try_join(server)?);

    let mut gdb = tools::GDB.command()?;
    gdb.arg("--quiet").args(options.batch.then_some("--batch")).arg(&path);
    let cache = Cache::open()?;
    gdb.arg("-x").arg(cache.file("memloom.gdb", SCRIPT.as_bytes())?);
    gdb.args([&connect].into_iter().chain(&options.execute).flat_map(|command| ["-ex", command]));
    Err(gdb.exec()).context("cannot run gdb")
}

pub fn serve(session: &Session) -> Result<u8> {
    let path = &session.program;
    let elf = crate::read(path)?;
    let connect = || match &session.remote {
        Some(address) => stub::Stub::connect(address),
        None => stub::Stub::of_qemu(crate::run::qemu::command(path, &elf, &session.arguments)?),
    };
    server::serve(&parse(&elf, path)?, connect).map(|()| 0)
}

pub fn explain(options: &ExplainOptions) -> Result<u8> {
    let ExplainOptions { program: path, address, pc } = options;
    let elf = crate::read(path)?;
    let program = parse(&elf, path)?;
    let is_protected =
        program.cells.as_ref().is_some_and(|cells| memory::is_encoded(cells, *address));
    ensure!(
        is_protected && program.is_code(*pc),
        "{} has no {}; is it the program that made the report?",
        path.display(),
        if is_protected {
            format!("code at {pc:#010x}")
        } else {
            format!("protected memory at {address:#010x}")
        }
    );
    std::io::stdout()
        .write_all(Fault::reported(*address, *pc).explain(&program, None).as_bytes())?;
    Ok(0)
}
