//! Runs lld or GNU ld, as often as it takes to settle the map. Only the last run's warnings show.

use super::command::LinkCommand;
use crate::dependencies;
use crate::tools::{self, joined};
use anyhow::{Context, Result};
use memloom_objects::elf::Object;
use memloom_records::SITES_SECTION;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

/// GNU ld either discards the records or keeps all the code that they name, unless it takes them for
/// debug information. So they go by this name on their way through it.
const RECORDS_IN_DISGUISE: &str = ".debug_memloom_sites";

/// Returns whether anything changed.
pub fn disguise_records(object: &mut Object) -> bool {
    let records = object.sections.iter_mut().filter(|section| section.name == SITES_SECTION);
    records.map(|section| section.name = RECORDS_IN_DISGUISE.to_owned()).count() > 0
}

/// The line of a script that gives the records their name back.
pub fn records_statement() -> String {
    format!("{SITES_SECTION} 0 : {{ *({SITES_SECTION} {RECORDS_IN_DISGUISE}) }}")
}

pub struct Linker<'a> {
    pub is_gnu: bool,
    pub scratch: &'a Path,
    messages: RefCell<String>,
    files_read: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> Linker<'a> {
    pub fn new(is_gnu: bool, scratch: &'a Path) -> Self {
        Self { is_gnu, scratch, messages: RefCell::default(), files_read: RefCell::default() }
    }

    /// For a command that links nothing.
    pub fn ask(&self, command: &LinkCommand) -> Result<()> {
        tools::run_with(&mut tools::linker(self.is_gnu).command()?, &command.to_arguments())
    }

    /// Returns the linked file.
    pub fn link(&self, command: &LinkCommand, more: &[OsString]) -> Result<Vec<u8>> {
        self.link_with(command, [command.to_arguments(), more.to_vec()].concat())
    }

    /// An older output must stay until the new one has passed the checks.
    fn provisional_output(&self, command: &LinkCommand) -> PathBuf {
        self.scratch.join("output").join(command.output.file_name().unwrap_or("a.out".as_ref()))
    }

    /// As [`Self::link`], with other arguments than the command's.
    pub fn link_with(
        &self,
        command: &LinkCommand,
        mut arguments: Vec<OsString>,
    ) -> Result<Vec<u8>> {
        let (output, log) = (self.provisional_output(command), self.scratch.join("messages"));
        let rule = command.dependency_file.as_ref().map(|_| self.scratch.join("dependencies"));
        output.parent().map(std::fs::create_dir_all).transpose()?;
        arguments.extend(rule.iter().map(|rule| joined("--dependency-file=", rule)));
        arguments.extend(["-o".into(), output.clone().into()]);
        let mut linker = tools::linker(self.is_gnu).command()?;
        linker.stderr(std::fs::File::create(&log).context("cannot make a temporary file")?);
        let outcome = tools::run_with(&mut linker, &arguments);
        let messages = String::from_utf8_lossy(&crate::read(&log)?).into_owned();
        // LLVM says this, wrongly, when it scans the file-scope assembly of hard-float bitcode.
        let lines = messages.split_inclusive('\n');
        let messages: String =
            lines.filter(|it| !it.ends_with("(ignoring target-abi)\n")).collect();
        self.messages.replace(
            messages.replace(&*output.to_string_lossy(), &command.output.to_string_lossy()),
        );
        if let Some(Ok(rule)) = rule.map(std::fs::read) {
            self.files_read.borrow_mut().extend(dependencies::prerequisites(&rule));
        }
        match outcome {
            Err(error) if self.is_gnu && !error.is::<crate::Reported>() => Err(error.context(
                "GNU ld cannot read clang's DWARF 5; if you compile with -g, add -gdwarf-4",
            )),
            outcome => outcome.and_then(|()| crate::read(&output)),
        }
    }

    /// By all runs so far, if the command asks for a dependency file.
    pub fn files_read(&self) -> BTreeSet<PathBuf> {
        self.files_read.borrow().clone()
    }

    /// What the linker has put beside its output, as for `--save-temps`.
    pub fn by_products(&self, command: &LinkCommand) -> impl Iterator<Item = PathBuf> {
        let output = self.provisional_output(command);
        let entries = std::fs::read_dir(output.with_file_name("")).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(move |path| *path != output && path.is_file())
    }

    /// Writes a file for the link to read.
    pub fn provide(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        crate::write(&path, contents)?;
        Ok(path)
    }

    pub fn take_messages(&self) -> String {
        self.messages.take()
    }

    pub fn show_messages(&self) {
        // With nowhere to write them, the link's outcome still stands.
        let _ = std::io::stderr().write_all(self.take_messages().as_bytes());
    }
}
