//! The linker that clang calls: lld or GNU ld, with the libraries added, and under a policy with the
//! object rewriter before it, and the image encoder and the audit after it.

mod bitcode;
mod board;
mod cells;
mod checks;
mod command;
mod inputs;
mod libraries;
mod link_map;
mod linker;
mod linux;
mod long_frames;
pub mod memories;
mod memory_map;
mod observer;
mod output;
mod pinned;
mod program;
mod protected;
mod script;
mod sizes;
mod stamps;
mod trap_handlers;
mod user_script;
mod variables;
mod windows;

use crate::architecture::Libraries;
use crate::cache::Cache;
use crate::plan::Prepared;
use crate::runtime;
use crate::tools::{self, joined};
use anyhow::{Context, Result, ensure};
use board::Board;
use command::LinkCommand;
use inputs::{Input, Preparer};
use linker::Linker;
pub use linux::check_plain_link;
use memloom_codec::Settings;
use memories::Memories;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What `memloom cc` tells the link, through clang. With it comes a file for the status of a
/// failure. The link tells clang of none, for clang would delete an older output.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Bare(Box<Request>),
    Linux { prepared: Prepared, cache: PathBuf },
}

impl Job {
    pub const VARIABLE: &str = "MEMLOOM_LINK";
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub cache: PathBuf,
    pub libraries: Libraries,
    pub prepared: Option<Prepared>,
    /// The files on the command line, to name in messages.
    pub given_files: Vec<PathBuf>,
    pub seed: u64,
    pub memories: Memories,
    pub uses_gnu_linker: bool,
    pub reserved: u32,
    pub adds_start_file: bool,
    pub adds_libraries: bool,
}

impl Request {
    fn codec(&self) -> Option<&PathBuf> {
        self.prepared.as_ref()?.codec.as_ref()
    }
}

pub fn link(job: &str, arguments: Vec<OsString>) -> Result<()> {
    let (job, status_file): (Job, PathBuf) =
        serde_json::from_str(job).context("unreadable request to link")?;
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let outcome = match job {
        Job::Bare(request) => serve(&request, arguments, scratch.path()),
        Job::Linux { prepared, cache } => linux::link(&prepared, &cache, arguments, scratch.path()),
    };
    outcome.or_else(|error| crate::write(&status_file, [crate::report(&error)]))
}

fn serve(request: &Request, arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    let mut command = LinkCommand::parse(arguments)?;
    command.find_libraries(&[picolibc, gcc]);
    let linker = Linker::new(request.uses_gnu_linker, scratch);
    if command.only_asks {
        return linker.ask(&command);
    }
    let outcome = build(request, &mut command.clone(), &linker);
    linker.show_messages();
    let mut linked = outcome?;
    checks::check(&linked, &command.output, request.codec().is_some() && !command.is_relocatable)?;
    if let Some(option) = command.strips {
        let file = linker.provide("stripped", &linked)?;
        tools::run(tools::STRIP.command()?.arg(option).arg(&file))?;
        linked = crate::read(&file)?;
    }
    output::deliver(&linked, &command, &linker, request.prepared.as_ref(), &request.cache)
}

fn build(request: &Request, command: &mut LinkCommand, linker: &Linker) -> Result<Vec<u8>> {
    let cache = Cache::at(request.cache.clone());
    let plan = request.prepared.as_ref().map(Prepared::plan).transpose()?;
    let encoding = plan.as_ref().and_then(|plan| plan.encoding.as_ref());
    let has_machine_hooks = plan.as_ref().is_some_and(|plan| plan.machine_hooks().is_some());
    let support = match request.codec() {
        _ if has_machine_hooks => {
            runtime::for_hooks(&cache, &request.libraries, encoding.map(|it| it.settings.layout))?
        }
        Some(directory) => directory.clone(),
        None => runtime::plain(&cache, &request.libraries)?,
    };
    if !command.is_relocatable {
        let weaver = has_machine_hooks.then_some("--hook-level=machine");
        let weaver = encoding.map(|_| "encoded memory").or(weaver);
        libraries::complete(command, request, &support, weaver)?;
    }
    let observer = match plan.as_ref().zip(request.prepared.as_ref()) {
        Some((plan, prepared)) => {
            observer::of(plan, &prepared.objects, observer::pins_addresses(request, command))?
        }
        None => None,
    };
    let preparer = Preparer {
        request,
        cache: &cache,
        stamp: plan.as_ref().and_then(|plan| plan.stamp.as_ref()),
        encoding,
        observer: observer.as_ref(),
        custom: plan
            .iter()
            .flat_map(|it| &it.instructions)
            .flat_map(|it| &it.all)
            .map(|it| it.declared.clone())
            .collect(),
        weaves: (encoding.is_some() || has_machine_hooks) && !command.is_relocatable,
        support: &support,
        scratch: linker.scratch,
    };
    let inputs = preparer.read_all(&mut command.arguments)?;
    if inputs.iter().any(Input::has_bitcode) {
        ensure!(!linker.is_gnu, "GNU ld cannot link bitcode: remove -flto, or use -fuse-ld=lld");
        if plan.is_some() {
            command.push(joined("--load-pass-plugin=", &tools::plugin()?));
        }
    }
    match encoding {
        Some(encoding) if preparer.weaves => {
            let may_drop_checks = encoding.has_optional_checks() && !has_machine_hooks;
            protected::link(encoding, command, inputs, &preparer, linker, may_drop_checks)
        }
        None if preparer.weaves => observer::link(command, inputs, &preparer, linker),
        _ if command.is_relocatable => {
            preparer.prepare_libraries(&mut command.arguments, &[])?;
            let merged = linker.link(command, &command.script_arguments())?;
            stamps::check(preparer.stamp, &merged, &command.output.display())?;
            if encoding.is_some() { inputs::forget_containment(&merged) } else { Ok(merged) }
        }
        _ => link_unwoven(command, inputs, &preparer, linker),
    }
}

fn link_unwoven(
    command: &mut LinkCommand,
    mut inputs: Vec<Input>,
    preparer: &Preparer,
    linker: &Linker,
) -> Result<Vec<u8>> {
    let board = command.scripts.is_empty().then(|| board(preparer.request, None)).transpose()?;
    // There, every object may need mending.
    if preparer.is_64_bit() && inputs.iter().any(Input::has_bitcode) {
        let arguments = match &board {
            Some(board) => board.arguments(linker, &[])?,
            None => command.script_arguments(),
        };
        bitcode::compile(command, &mut inputs, preparer, linker, arguments)?;
    }
    preparer.weave(&mut command.arguments, inputs, None, false)?;
    let linked = match &board {
        Some(board) => board.link(linker, command)?.bytes,
        None => linker.link(command, &command.script_arguments())?,
    };
    stamps::check(preparer.stamp, &linked, &command.output.display()).map(|()| linked)
}

fn board<'a>(request: &'a Request, protection: Option<&'a Settings>) -> Result<Board<'a>> {
    Board::new(&request.memories, protection, request.libraries.isa.xlen.bytes().into())
}
