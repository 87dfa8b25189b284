//! A link for Linux: lld, with the policies added.

use super::command::LinkCommand;
use super::linker::Linker;
use super::{checks, output, stamps};
use crate::plan::Prepared;
use crate::tools::{self, joined};
use anyhow::Result;
use memloom_objects::archive;
use object::{Object, ObjectSymbol, SymbolKind, SymbolScope};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The arguments reach lld as they are, but for those that name its outputs.
pub fn link(
    prepared: &Prepared,
    cache: &Path,
    arguments: Vec<OsString>,
    scratch: &Path,
) -> Result<()> {
    let mut arguments = crate::arguments::expand(arguments)?;
    let (command, linker) = (LinkCommand::parse(arguments.clone())?, Linker::new(false, scratch));
    if command.only_asks {
        return linker.ask(&command);
    }
    let stamp = prepared.plan()?.stamp;
    for path in command.files().filter(|path| path.extension().is_some_and(|kind| kind == "o")) {
        stamps::check(stamp.as_ref(), &crate::read(path)?, &path.display())?;
    }
    let mut shared = Vec::new();
    if !command.is_relocatable {
        let mut added: Vec<OsString> = prepared.for_linker.iter().map(OsString::from).collect();
        for path in &prepared.objects {
            added.push(path.into());
            // A library that is loaded later must find the executable's copy of the state.
            let contents = crate::read(path)?;
            let object = object::File::parse(&*contents)?;
            for symbol in object.symbols().filter(|it| it.is_global() && !it.is_undefined()) {
                added.push(format!("--export-dynamic-symbol={}", symbol.name()?).into());
                let is_state = matches!(symbol.kind(), SymbolKind::Data | SymbolKind::Tls);
                if is_state && symbol.scope() == SymbolScope::Dynamic {
                    shared.push(symbol.name()?.to_owned());
                }
            }
        }
        // Before the C library and the files that end the lists of constructors and of frames.
        let end = arguments.iter().position(|argument| argument == "-lc");
        let end = end.unwrap_or(arguments.len());
        arguments.splice(end..end, added);
    }
    arguments.push(joined("--load-pass-plugin=", &tools::plugin()?));
    let has = |start: &str| arguments.iter().any(|it| it.to_string_lossy().starts_with(start));
    let is_shared = has("-shared");
    let may_hide_state = is_shared || has("--version-script") && !has("-static");
    // The loader would bind the policies' state to the library's own copy too. With a dynamic list
    // the link binds all else as that option does, and the loader is not told.
    for argument in arguments.iter_mut().filter(|it| is_shared && *it == "-Bsymbolic") {
        *argument = joined("--dynamic-list=", &linker.provide("dynamic", "{ __ml_*; };")?);
    }
    let outcome = linker.link_with(&command, arguments);
    linker.show_messages();
    let linked = outcome?;
    // Only the output shows which members of archives were taken.
    stamps::check(stamp.as_ref(), &linked, &command.output.display())?;
    checks::check(&linked, &command.output, false)?;
    if may_hide_state {
        warn_of_hidden_state(&linked, &command.output, &shared)?;
    }
    output::deliver(&linked, &command, &linker, Some(prepared), cache)
}

/// Bitcode gets its hooks in the link, and clang's own link would leave them out without a word.
pub fn check_plain_link(for_clang: &[OsString]) -> Result<()> {
    let Ok(mut command) = LinkCommand::parse(for_clang.to_vec()) else { return Ok(()) };
    command.find_libraries(&[]);
    let is_compiled = |path: &&PathBuf| {
        path.extension().is_some_and(|kind| ["o", "a", "bc"].map(OsStr::new).contains(&kind))
    };
    for path in command.files().filter(is_compiled) {
        let contents = crate::read(path)?;
        let members = archive::read(&contents, path).unwrap_or_default();
        let units = members.iter().map(|member| &*member.data).chain([&*contents]);
        for bitcode in units.filter(|unit| stamps::is_bitcode(unit)) {
            stamps::check(None, bitcode, &path.display())?;
        }
    }
    Ok(())
}

/// A version script overrides the options that export the policies' variables.
fn warn_of_hidden_state(linked: &[u8], path: &Path, variables: &[String]) -> Result<()> {
    let linked = object::File::parse(linked)?;
    let exported: HashSet<_> = linked.dynamic_symbols().filter_map(|it| it.name().ok()).collect();
    if let Some(name) = variables.iter().find(|name| !exported.contains(name.as_str())) {
        eprintln!(
            "memloom: warning: {} hides `{name}`, so it has its own copy of a policy's state; list `__ml_*`, `__memloom_*` and the policy's own global names as global in the version script",
            path.display()
        );
    }
    Ok(())
}
