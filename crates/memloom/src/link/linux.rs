//! A link for Linux: lld, with the policies added.

use super::{stamps, windows};
use crate::plan::Prepared;
use crate::tools::{self, joined};
use anyhow::Result;
use object::{Object, ObjectSymbol, SymbolKind, SymbolScope};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

pub fn link(prepared: &Prepared, arguments: Vec<OsString>) -> Result<()> {
    let mut arguments = crate::arguments::expand(arguments)?;
    let stamp = prepared.plan()?.stamp;
    let is_object =
        |path: &&Path| path.extension().is_some_and(|kind| kind == "o") && path.is_file();
    let mut output = Path::new("a.out").to_owned();
    for pair in arguments.windows(2) {
        if pair[0] == "-o" {
            output = pair[1].clone().into();
        } else if let Some(path) = Some(Path::new(&pair[1])).filter(is_object) {
            stamps::check(stamp.as_ref(), &crate::read(path)?, &path.display())?;
        }
    }
    let mut shared = Vec::new();
    let is_relocatable = arguments.iter().any(|it| it == "-r" || it == "--relocatable");
    if !is_relocatable {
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
    // An older output stays until the new one has passed the checks.
    let scratch = tempfile::tempdir()?;
    let linked = scratch.path().join(output.file_name().unwrap_or("a.out".as_ref()));
    arguments.extend(["-o".into(), linked.clone().into()]);
    tools::run_with(&mut tools::LLD.command()?, &arguments)?;
    if !linked.is_file() {
        return Ok(());
    }
    // Only the output shows which members of archives were taken.
    let program = crate::read(&linked)?;
    stamps::check(stamp.as_ref(), &program, &output.display())
        .and_then(|()| windows::check(&program))
        .and_then(|()| super::variables::check(&program))?;
    if arguments.iter().any(|argument| argument == "-shared") {
        warn_of_hidden_state(&program, &output, &shared)?;
    }
    super::install(&program, &output, if is_relocatable { 0o666 } else { 0o777 })
}

/// A version script overrides the options that export the policies' variables.
fn warn_of_hidden_state(library: &[u8], path: &Path, variables: &[String]) -> Result<()> {
    let library = object::File::parse(library)?;
    let exported: HashSet<_> = library.dynamic_symbols().filter_map(|it| it.name().ok()).collect();
    if let Some(name) = variables.iter().find(|name| !exported.contains(name.as_str())) {
        eprintln!(
            "memloom: warning: {} hides `{name}`, so it has its own copy of a policy's state; list `__ml_*`, `__memloom_*` and the policy's own global names as global in the version script",
            path.display()
        );
    }
    Ok(())
}
