//! The linker that clang calls: lld or GNU ld, with the libraries added, and under a policy with the
//! object rewriter before it, and the image encoder and the audit after it.

mod board;
mod cells;
mod command;
mod inputs;
mod link_map;
mod linker;
mod linux;
mod long_frames;
pub mod memories;
mod memory_map;
mod observer;
mod pinned;
mod program;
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
use crate::tools::{self, joined};
use crate::{codec, runtime};
use anyhow::{Context, Result, bail, ensure};
use board::Board;
use command::{Argument, LinkCommand};
use inputs::{Findings, Input, Preparer};
use linker::Linker;
use memloom_codec::{Encoder, Encoding, Settings};
use memloom_records::symbols;
use memloom_riscv::Xlen;
use memories::Memories;
use program::Program;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use user_script::UserScript;

/// picolibc forms the addresses of these from the pc. On RV64 that cannot give zero above 2 GiB,
/// and lld, unlike GNU ld, does not mend it. So they must be defined.
const WEAK_IN_PICOLIBC: [&str; 7] = [
    "_init",
    "_fini",
    "__call_exitprocs",
    "getentropy",
    "gettimeofday",
    "__semihost_creat_time",
    "__semihost_write_time",
];

/// What `memloom cc` tells the link, through clang. With it comes a file for the status of a
/// failure. The link tells clang of none, for clang would delete an older output.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Bare(Box<Request>),
    Linux(Prepared),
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
    let outcome = match job {
        Job::Bare(request) => serve(&request, arguments),
        Job::Linux(prepared) => linux::link(&prepared, arguments),
    };
    outcome.or_else(|error| crate::write(&status_file, [crate::report(&error)]))
}

fn serve(request: &Request, arguments: Vec<OsString>) -> Result<()> {
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    let mut command = LinkCommand::parse(arguments, [picolibc, gcc])?;
    if command.only_asks {
        let mut linker = tools::linker(request.uses_gnu_linker).command()?;
        return tools::run_with(&mut linker, &command.to_arguments());
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let linker = Linker::new(request.uses_gnu_linker, scratch.path());
    let outcome = build(request, &mut command, &linker);
    linker.show_messages();
    let mut program = outcome?;
    if request.prepared.is_some() && !command.is_relocatable {
        trap_handlers::check(&program, &command.output)?;
    }
    windows::check(&program)?;
    variables::check(&program)?;
    if let Some(option) = command.strips {
        let file = linker.provide("stripped", &program)?;
        tools::run(tools::STRIP.command()?.arg(option).arg(&file))?;
        program = crate::read(&file)?;
    }
    install(&program, &command.output, if command.is_relocatable { 0o666 } else { 0o777 })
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
        complete(command, request, &support, encoding.map(|_| "encoded memory").or(weaver))?;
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
            protect(encoding, command, inputs, &preparer, linker, may_drop_checks)
        }
        None if preparer.weaves => observer::link(command, inputs, &preparer, linker),
        _ => {
            let Libraries { picolibc, gcc, isa, .. } = &request.libraries;
            if isa.xlen == Xlen::Rv64 {
                let is_library = |path: &Path| path.starts_with(picolibc) || path.starts_with(gcc);
                long_frames::mend(&mut command.arguments, is_library, linker.scratch)?;
            }
            preparer.prepare_libraries(&mut command.arguments, &[])?;
            let linked = match command.is_relocatable || !command.scripts.is_empty() {
                true => linker.link(command, &command.script_arguments())?,
                false => board(request, None)?.link(linker, command)?.bytes,
            };
            stamps::check(preparer.stamp, &linked, &command.output.display())?;
            if encoding.is_some() { inputs::forget_containment(&linked) } else { Ok(linked) }
        }
    }
}

fn board<'a>(request: &'a Request, protection: Option<&'a Settings>) -> Result<Board<'a>> {
    Board::new(&request.memories, protection, request.libraries.isa.xlen.bytes().into())
}

fn protect(
    encoding: &Encoding,
    command: &mut LinkCommand,
    mut inputs: Vec<Input>,
    preparer: &Preparer,
    linker: &Linker,
    may_drop_checks: bool,
) -> Result<Vec<u8>> {
    let (request, settings, mut untouched) =
        (preparer.request, &encoding.settings, command.clone());
    let script = (!command.scripts.is_empty())
        .then(|| UserScript::read(command, &request.memories, settings))
        .transpose()?;
    if inputs.iter().any(Input::has_bitcode) {
        let arguments = match &script {
            Some(script) => script.survey_arguments(linker, command)?,
            None => board(request, Some(settings))?.arguments(linker, &[])?,
        };
        compile_bitcode(command, &mut inputs, preparer, linker, arguments)?;
    }
    let findings = Findings::of(&inputs);
    let boot_at = script.as_ref().map(|script| script.entry.as_str());
    let uncontained = may_drop_checks.then(|| preparer.prove_containment(&inputs)).flatten();
    preparer.weave(&mut command.arguments, inputs, boot_at, uncontained.is_some())?;
    let program = match &script {
        Some(script) => script.link(linker, command, &findings)?,
        None => board(request, Some(settings))?.link(linker, command)?,
    };
    if let Some(names) = uncontained
        && names_plain_place(&program, &names)?
    {
        let inputs = preparer.read_all(&mut untouched.arguments)?;
        return protect(encoding, &mut untouched, inputs, preparer, linker, false);
    }
    stamps::check(preparer.stamp, &program.bytes, &command.output.display())?;
    for name in &request.memories.plain_sections {
        if !program.pieces.iter().any(|piece| piece.name == *name) {
            eprintln!("memloom: warning: --plain-section={name}: the program has no such section");
        }
    }
    preparer.observer.map_or(Ok(()), |_| observer::check_start(&program.bytes))?;
    let probe = crate::read(&request.codec().context("no codec")?.join(codec::PROBE))?;
    let encoded = cells::encode(program, settings.layout, Encoder::new(&probe, request.seed)?)?;
    audit(&encoded, &command.output).map(|()| encoded)
}

/// Only the link shows where a script's symbol or an assembly label points, such as `_etext`.
fn names_plain_place(program: &Program, names: &HashSet<String>) -> Result<bool> {
    let ram =
        program.address(symbols::PROTECTED_START)?..=program.address(symbols::PROTECTED_END)?;
    let constants =
        program.address(symbols::CONSTANTS_START)?..=program.address(symbols::CONSTANTS_END)?;
    let mut used = program
        .labels
        .iter()
        .filter(|(name, _)| names.contains(name) && !name.starts_with("__memloom_"));
    Ok(used.any(|(name, address)| {
        name != "__global_pointer$" && !ram.contains(address) && !constants.contains(address)
    }))
}

/// Adds the runtime, the start-up file and the libraries, as far as they are wanted. `weaver` names
/// the feature for which code is rewritten.
fn complete(
    command: &mut LinkCommand,
    request: &Request,
    support: &Path,
    weaver: Option<&str>,
) -> Result<()> {
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    if let Some((weaver, option)) = weaver.zip(command.unsupported_with_policy.as_ref()) {
        bail!("{weaver} does not support the linker option {option} yet");
    }
    let mut first = vec![Argument::Other("--gc-sections".into())];
    first.extend(request.codec().map(|codec| Argument::File(codec.join(codec::RUNTIME))));
    if request.adds_start_file {
        first.push(Argument::File(picolibc.join("crt0-semihost.o")));
        // Without the last two, link-time optimisation takes `main` and its wrapper for unused.
        let options = ["--wrap=main", "--undefined=__wrap_main", "--undefined=main"];
        first.extend(options.map(|option| Argument::Other(option.into())));
    }
    if request.adds_libraries
        && request.libraries.isa.xlen == Xlen::Rv64
        && !request.uses_gnu_linker
    {
        first.extend(
            WEAK_IN_PICOLIBC.map(|name| Argument::Other(format!("--undefined={name}").into())),
        );
    }
    command.arguments.splice(0..0, first);
    if let Some(prepared) = &request.prepared {
        command.arguments.extend(prepared.objects.iter().cloned().map(Argument::File));
        prepared.for_linker.iter().for_each(|argument| command.push(argument.into()));
    }
    let libraries = [picolibc.join("libc.a"), picolibc.join("libsemihost.a"), gcc.join("libgcc.a")];
    // Debian's libm.a and libg.a are empty but for a member that is built for RV64.
    let placeholders = ["libm.a", "libg.a"].map(|name| picolibc.join(name));
    for argument in &mut command.arguments {
        if matches!(argument, Argument::File(path) if placeholders.contains(path)) {
            *argument = Argument::File(libraries[0].clone());
        }
    }
    // Ours replaces some members of picolibc's, so it comes before them wherever they are.
    let is_picolibc = |argument: &Argument| matches!(argument, Argument::File(path) if path.starts_with(picolibc) && path.extension().is_some_and(|kind| kind == "a"));
    let position =
        command.arguments.iter().position(is_picolibc).unwrap_or(command.arguments.len());
    command.arguments.insert(position, Argument::File(support.join(runtime::LIBRARY)));
    if request.adds_libraries {
        let [libc, others @ ..] = libraries;
        let own = support.join(runtime::LIBRARY);
        if request.uses_gnu_linker {
            // GNU ld never looks back, and ours must answer what libc needs before the others do.
            command.push_group([own.clone(), libc.clone()]);
            command.push_group([own, libc].into_iter().chain(others));
        } else {
            command.arguments.extend([libc].into_iter().chain(others).map(Argument::File));
        }
    }
    if weaver.is_some() && request.uses_gnu_linker {
        // GNU ld 2.40 has no narrower way to keep it from addressing data through gp.
        command.push("--no-relax".into());
        // It would serve libc's own calls from libc, whose version cannot be rewritten.
        command.push("--undefined=memset".into());
    }
    if command.scripts.is_empty() {
        let mut definition = OsString::from("--defsym=__memloom_program_entry=");
        definition.push(command.entry.as_deref().unwrap_or("_start".as_ref()));
        command.push(definition);
    } else if let Some(entry) = command.entry.clone() {
        command.arguments.extend(["-e".into(), entry].map(Argument::Other));
    }
    Ok(())
}

/// Link-time optimisation makes its objects inside the linker, out of the rewriter's reach. So one
/// link makes them, and they replace the bitcode in the real one.
fn compile_bitcode(
    command: &mut LinkCommand,
    inputs: &mut Vec<Input>,
    preparer: &Preparer,
    linker: &Linker,
    mut arguments: Vec<OsString>,
) -> Result<()> {
    let mut unwoven = command.clone();
    preparer.prepare_libraries(&mut unwoven.arguments, &[])?;
    let directory = tempfile::tempdir_in(linker.scratch)?.keep();
    arguments.push(joined("--lto-obj-path=", &directory.join("lto.o")));
    linker.link(&unwoven, &arguments)?;
    // The compiler's warnings come only this once.
    linker.show_messages();
    let mut objects: Vec<PathBuf> =
        std::fs::read_dir(&directory)?.flatten().map(|entry| entry.path()).collect();
    objects.retain(|object| object.metadata().is_ok_and(|facts| facts.len() > 0));
    objects.sort_by_key(|object| (object.as_os_str().len(), object.clone()));
    preparer.replace_bitcode(&mut command.arguments, inputs, objects)
}

fn audit(program: &[u8], name: &Path) -> Result<()> {
    let report = crate::audit(program, name)?;
    let reasons = report.problems.iter().map(|problem| problem.reason.as_str());
    let mut refusals: Vec<&str> =
        reasons.filter_map(|reason| Some(&reason[reason.find("cannot rewrite ")?..])).collect();
    refusals.dedup();
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\nmemloom: error: "));
    } else if !report.passed() {
        bail!(
            "{} would not be fully protected, so it was not written\n{}",
            name.display(),
            report.to_string().trim_end()
        );
    }
    Ok(())
}

/// The output appears whole or not at all.
fn install(contents: &[u8], output: &Path, mode: u32) -> Result<()> {
    let write = || {
        if output == "-" {
            return std::io::stdout().write_all(contents);
        } else if output.metadata().is_ok_and(|facts| !facts.is_file()) {
            return std::fs::write(output, contents);
        }
        let directory = output.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(directory)?;
        file.write_all(contents)?;
        file.persist(output).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", output.display()))
}
