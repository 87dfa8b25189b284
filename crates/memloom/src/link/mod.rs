//! The linker that clang calls: lld, with the libraries added, and under a policy with the object
//! rewriter before it, and the image encoder and the audit after it.

mod command;
mod inputs;
mod memory_map;

use crate::architecture::Libraries;
use crate::cache::Cache;
use crate::tools::{self, joined};
use crate::{policy, runtime};
use anyhow::{Context, Result, bail};
use command::{Argument, LinkCommand};
use inputs::Preparer;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// What `memloom cc` tells the link, through clang.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub cache: PathBuf,
    pub libraries: Libraries,
    /// The directory of the compiled policy.
    pub policy: Option<PathBuf>,
    pub reserved: u32,
    pub adds_start_file: bool,
    pub adds_libraries: bool,
}

impl Request {
    pub const VARIABLE: &str = "MEMLOOM_LINK";
}

pub fn link(request: &str, arguments: Vec<OsString>) -> Result<()> {
    let request: Request = serde_json::from_str(request).context("unreadable request to link")?;
    let cache = Cache::at(request.cache.clone());
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    let mut command = LinkCommand::parse(arguments, [picolibc, gcc])?;
    if command.only_asks {
        return tools::run_with(&mut tools::LLD.command()?, &command.to_arguments());
    }
    let plan = request.policy.as_deref().map(policy::read_plan).transpose()?;
    let support = match &request.policy {
        Some(directory) => directory.clone(),
        None => runtime::plain(&cache, &request.libraries)?,
    };
    if !command.is_relocatable {
        complete(&mut command, &request, &support)?;
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let weaves = plan.is_some() && !command.is_relocatable;
    let preparer = Preparer {
        request: &request,
        cache: &cache,
        plan: plan.as_ref(),
        weaves,
        support: &support,
        scratch: scratch.path(),
    };
    let has_bitcode = preparer.prepare(&mut command.arguments)?;
    let linked = scratch.path().join("program");
    if has_bitcode && plan.is_some() {
        command.push(joined("--load-pass-plugin=", &tools::plugin()?));
    }
    if has_bitcode && weaves {
        compile_bitcode(&mut command, &preparer, &linked)?;
    }
    lld(&command, &linked, [])?;

    let mut program = crate::read(&linked)?;
    preparer.check_stamps(&program, &command.output.display())?;
    if weaves {
        let code = memory_map::check(&program)?;
        memloom_codec::encode_image(&mut program, &code)?;
        audit(&program, &command.output)?;
    }
    if command.strips {
        crate::write(&linked, &program)?;
        tools::run(tools::STRIP.command()?.arg(&linked))?;
        program = crate::read(&linked)?;
    }
    install(&program, &command.output, if command.is_relocatable { 0o666 } else { 0o777 })
}

/// Adds the start-up file, the libraries and the board's script, as far as they are wanted.
fn complete(command: &mut LinkCommand, request: &Request, support: &Path) -> Result<()> {
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    if request.policy.is_some()
        && let Some(option) = &command.unsupported_with_policy
    {
        bail!("encoded memory does not support the linker option {option} yet");
    }
    let mut first = vec![Argument::Other("--gc-sections".into())];
    first.extend(request.policy.is_some().then(|| Argument::File(support.join(policy::RUNTIME))));
    if request.adds_start_file {
        first.extend([
            Argument::File(picolibc.join("crt0-semihost.o")),
            Argument::Other("--wrap=main".into()),
        ]);
    }
    command.arguments.splice(0..0, first);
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
        command.arguments.extend(libraries.map(Argument::File));
    }
    match command.entry.take() {
        entry if !command.has_script => {
            let mut definition = OsString::from("--defsym=__memloom_program_entry=");
            definition.push(entry.unwrap_or_else(|| "_start".into()));
            command.push(definition);
            command.push(joined("--script=", &support.join(runtime::SCRIPT)));
        }
        entry => command
            .arguments
            .extend(entry.into_iter().flat_map(|entry| ["-e".into(), entry]).map(Argument::Other)),
    }
    Ok(())
}

fn lld(
    command: &LinkCommand,
    output: &Path,
    more: impl IntoIterator<Item = OsString>,
) -> Result<()> {
    let mut arguments = command.to_arguments();
    arguments.extend(more.into_iter().chain(["-o".into(), output.into()]));
    tools::run_with(&mut tools::LLD.command()?, &arguments)
}

/// Link-time optimisation makes its objects inside the linker, out of the rewriter's reach. So one
/// link makes them, and they replace the bitcode in the real one.
fn compile_bitcode(command: &mut LinkCommand, preparer: &Preparer, linked: &Path) -> Result<()> {
    let directory = tempfile::tempdir_in(preparer.scratch)?.keep();
    lld(command, linked, [joined("--lto-obj-path=", &directory.join("lto.o"))])?;
    let mut objects: Vec<PathBuf> =
        std::fs::read_dir(&directory)?.flatten().map(|entry| entry.path()).collect();
    objects.retain(|object| object.metadata().is_ok_and(|facts| facts.len() > 0));
    objects.sort_by_key(|object| (object.as_os_str().len(), object.clone()));
    preparer.replace_bitcode(&mut command.arguments, objects)
}

fn audit(program: &[u8], name: &Path) -> Result<()> {
    let report = crate::audit(program, name)?;
    if !report.passed() {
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
