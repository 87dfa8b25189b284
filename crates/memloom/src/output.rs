//! Where a command's result goes. A file appears whole or not at all.

use anyhow::{Context, Result, ensure};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

pub struct Output {
    writer: BufWriter<File>,
    name: String,
    /// The file being written, and the one that it will replace.
    draft: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Without a path it is the standard output. It replaces none of the inputs, which are `what`.
    pub fn create(path: Option<&Path>, inputs: &[PathBuf], what: &str) -> Result<Self> {
        let name = path.map_or("the standard output".into(), |path| path.display().to_string());
        let open = || -> Result<_> {
            let Some(path) = path else {
                return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
            };
            if let Ok(existing) = path.metadata() {
                let identity = |file: &Metadata| (file.dev(), file.ino());
                let mut inputs = inputs.iter().filter_map(|input| input.metadata().ok());
                ensure!(
                    inputs.all(|it| identity(&it) != identity(&existing)),
                    "it is {what} itself"
                );
                if !existing.is_file() {
                    return Ok((File::create(path)?, None));
                }
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let mut builder = tempfile::Builder::new();
            builder.prefix(".memloom").permissions(Permissions::from_mode(0o666));
            let draft = builder.tempfile_in(path.parent().unwrap_or(&path));
            // Its own message would name the draft.
            let (file, draft) = draft.map_err(|error| io::Error::from(error.kind()))?.into_parts();
            Ok((file, Some((draft, path))))
        };
        let (file, draft) = open().with_context(|| format!("cannot write {name}"))?;
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, file), name, draft })
    }

    /// Through a pipe, it may.
    pub fn may_reach_terminal(&self) -> bool {
        !self.writer.get_ref().metadata().is_ok_and(|facts| facts.is_file())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let Some((draft, path)) = self.draft else { return Ok(()) };
        draft.persist(path).with_context(|| format!("cannot write {}", self.name))
    }

    /// Keeps the kind, by which a closed pipe ends the command quietly.
    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", self.name))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes).map_err(|error| self.explain(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.explain(error))
    }
}
