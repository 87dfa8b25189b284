//! Writes what a link has made, once it has passed every check.

use super::command::LinkCommand;
use super::linker::Linker;
use super::user_script;
use crate::dependencies;
use crate::plan::Prepared;
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// `command` is as the user gave it.
pub fn deliver(
    linked: &[u8],
    command: &LinkCommand,
    linker: &Linker,
    prepared: Option<&Prepared>,
    cache: &Path,
) -> Result<()> {
    let output = &command.output;
    if let Some(file) = &command.dependency_file {
        // The linker was given copies of some inputs, and a cache entry may go at any time.
        let mut inputs: BTreeSet<PathBuf> = linker.files_read();
        inputs.extend(command.files().cloned().chain(user_script::files(command)));
        inputs.extend(prepared.iter().flat_map(|it| &it.policy_files).cloned());
        inputs
            .retain(|it| it.exists() && !it.starts_with(linker.scratch) && !it.starts_with(cache));
        crate::write(file, dependencies::rule(output, &inputs))?;
    }
    install(linked, output, if command.is_relocatable { 0o666 } else { 0o777 })?;
    for file in linker.by_products(command).filter(|_| output.is_file()) {
        let beside = output.with_file_name(file.file_name().unwrap_or_default());
        crate::write(&beside, crate::read(&file)?)?;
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
