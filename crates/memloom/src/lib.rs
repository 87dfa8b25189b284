//! The `memloom` command.

#![forbid(unsafe_code)]

mod architecture;
mod arguments;
mod cache;
mod cc;
mod codec;
mod completions;
mod config;
mod debug;
mod dependencies;
mod disasm;
mod features;
mod inject;
mod lines;
mod link;
mod output;
mod path;
mod plan;
mod policy;
mod run;
mod runtime;
mod setup;
mod target;
mod tools;
mod trace;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Say in C what should happen at a memory access; memloom puts it at every one.
#[derive(Parser)]
#[command(
    name = "memloom",
    version,
    after_help = "Examples:
  memloom cc -O2 -g --policy=duplicate app.c -o app.elf
  memloom run app.elf
  memloom audit app.elf
  make CC='memloom-cc --policy=duplicate'

`memloom COMMAND --help` says more about each."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile and link as clang does, under a policy
    #[command(disable_help_flag = true, override_help = cc::help())]
    Cc,
    /// The same as clang++ does, for freestanding C++
    #[command(name = "c++", disable_help_flag = true, override_help = cc::help())]
    Cplusplus,
    Run(run::Options),
    /// Judge every memory instruction; exit with 0 only if each is encoded or exempt
    #[command(after_help = "Example:\n  memloom audit app.elf --json")]
    Audit {
        program: PathBuf,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Disassemble a program, with each access's origin, verdict and source line
    #[command(after_help = "Example:\n  memloom disasm app.elf | grep spill")]
    Disasm {
        program: PathBuf,
    },
    #[command(after_help = "Example:\n  memloom trace summary app.mltrace")]
    Trace(trace::Options),
    #[command(after_help = "Example:\n  memloom path 0x5d0c93e1")]
    Path(path::Options),
    #[command(after_help = "Example:\n  memloom inject plain.elf app.elf --samples 1000")]
    Inject(inject::Options),
    /// Debug a program in gdb, on QEMU or a board, with its memory decoded
    #[command(after_help = "Examples:
  memloom gdb app.elf -- input.txt
  memloom gdb app.elf --batch -e 'break main' -e continue -e 'print balance'")]
    Gdb(debug::GdbOptions),
    /// The same for a gdb that you start yourself, on standard input and output
    #[command(after_help = "Example:\n  (gdb) target remote | memloom gdbserver app.elf")]
    Gdbserver(debug::Session),
    /// Name the variable and the source line of a reported memory fault
    #[command(after_help = "Example:\n  memloom explain app.elf 0x80009880 0x80002104")]
    Explain(debug::ExplainOptions),
    /// Print what CMake, Meson, gdb or LLVM's own tools need to use memloom
    #[command(after_help = "Examples:
  memloom config cmake --policy=duplicate > memloom.cmake
  memloom config meson --policy=mine.c -march=rv64imafdc > memloom.ini
  eval \"$(memloom config plugin --policy=duplicate)\"")]
    Config(config::Options),
    /// Finish an installation: make memloom-c++, and list the tools that are found or missing
    Setup,
    /// Print a script that completes memloom's arguments
    #[command(after_help = "Example:\n  source <(memloom completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// A failure that a tool has already explained.
#[derive(Debug)]
struct Reported(u8);

impl std::fmt::Display for Reported {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "a tool failed with status {}", self.0)
    }
}

impl std::error::Error for Reported {}

/// `implied` is the subcommand that the program's name stands for.
pub fn main(implied: Option<&str>) -> ExitCode {
    let mut given = std::env::args_os();
    let is_for_cplusplus =
        given.next().is_some_and(|name| Path::new(&name).ends_with(setup::FOR_CPLUSPLUS));
    let implied = if is_for_cplusplus { Some("c++") } else { implied };
    let outcome = match std::env::var(link::Job::VARIABLE) {
        Ok(request) => link::link(&request, given.collect()).map(|()| 0),
        Err(_) => dispatch(implied.map(OsString::from).into_iter().chain(given).collect()),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| report(&error)))
}

/// Returns the status to exit with.
fn report(error: &anyhow::Error) -> u8 {
    if let Some(Reported(status)) = error.downcast_ref() {
        return *status;
    }
    let cause = error.downcast_ref::<std::io::Error>();
    if cause.is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
        eprintln!("memloom: error: {error:#}");
    }
    1
}

fn dispatch(mut arguments: Vec<OsString>) -> Result<u8> {
    // What follows `cc` is clang's language, which clap must not touch.
    let for_clang = arguments.split_off(
        if arguments.first().is_some_and(|first| first == "cc" || first == "c++") {
            1
        } else {
            arguments.len()
        },
    );
    match Arguments::parse_from(["memloom".into()].into_iter().chain(arguments)).command {
        Command::Cc => cc::cc(for_clang, false).map(|()| 0),
        Command::Cplusplus => cc::cc(for_clang, true).map(|()| 0),
        Command::Run(options) => run::run(&options),
        Command::Trace(options) => trace::run(&options),
        Command::Path(options) => path::run(&options),
        Command::Inject(options) => inject::run(&options),
        Command::Gdb(options) => debug::gdb(&options),
        Command::Gdbserver(session) => debug::serve(&session),
        Command::Explain(options) => debug::explain(&options),
        Command::Config(options) => config::run(&options),
        Command::Setup => setup::run(),
        Command::Completions { shell } => completions::run(shell, Arguments::command()),
        Command::Audit { program, json } => {
            let report = audit(&read(&program)?, &program)?;
            let text =
                if json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
            writeln!(std::io::stdout(), "{}", text.trim_end())?;
            Ok(u8::from(!report.passed()))
        }
        Command::Disasm { program } => disasm::run(&program).map(|()| 0),
    }
}

fn audit(elf: &[u8], name: &Path) -> Result<memloom_audit::Report> {
    memloom_audit::audit(elf).with_context(|| name.display().to_string())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let directory = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = directory.and_then(|()| std::fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}
