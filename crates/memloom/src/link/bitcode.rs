//! Link-time optimisation makes its objects inside the linker, out of the rewriter's reach. So one
//! link makes them, and they replace the bitcode in the real one.

use super::command::LinkCommand;
use super::inputs::{Input, Preparer};
use super::linker::Linker;
use crate::tools::joined;
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;

/// `arguments` give the first link its script.
pub fn compile(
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
    // Its output is not used, and its objects' long frames are yet to be mended.
    arguments.push("--strip-debug".into());
    linker.link(&unwoven, &arguments)?;
    // The compiler's warnings come only this once.
    linker.show_messages();
    let mut objects: Vec<PathBuf> =
        std::fs::read_dir(&directory)?.flatten().map(|entry| entry.path()).collect();
    objects.retain(|object| object.metadata().is_ok_and(|facts| facts.len() > 0));
    objects.sort_by_key(|object| (object.as_os_str().len(), object.clone()));
    preparer.replace_bitcode(&mut command.arguments, inputs, objects)
}
