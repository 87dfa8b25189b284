//! What a link gets besides the user's own inputs.

use super::Request;
use super::command::{Argument, LinkCommand};
use crate::architecture::Libraries;
use crate::{codec, runtime, tools};
use anyhow::{Result, bail};
use memloom_riscv::Xlen;
use std::ffi::OsString;
use std::path::Path;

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

/// Adds the runtime, the start-up file and the libraries, as far as they are wanted. `weaver` names
/// the feature for which code is rewritten.
pub fn complete(
    command: &mut LinkCommand,
    request: &Request,
    support: &Path,
    weaver: Option<&str>,
) -> Result<()> {
    let Libraries { picolibc, gcc, .. } = &request.libraries;
    if let Some((weaver, option)) = weaver.zip(command.unsupported_with_policy.as_ref()) {
        bail!("{weaver} does not support the linker option {option} yet");
    }
    // A script that was not written for it may lose its vector table.
    let collects = command.scripts.is_empty();
    let mut first = Vec::from_iter(collects.then(|| Argument::Other("--gc-sections".into())));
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
    let root = tools::picolibc()?;
    let is_placeholder = |path: &Path| {
        path.starts_with(root) && ["libm.a", "libg.a"].iter().any(|name| path.ends_with(name))
    };
    for argument in &mut command.arguments {
        if matches!(argument, Argument::File(path) if is_placeholder(path)) {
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
