//! All that a program can reach beyond its board.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tempfile::TempDir;

const BAD_HANDLE: i32 = 9;
const DENIED: i32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Console {
    Out,
    Error,
}

/// How a file is opened. To truncate or to append is also to create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    pub reads: bool,
    pub writes: bool,
    pub truncates: bool,
    pub appends: bool,
}

/// The program is told the number of an error of the operating system.
pub trait World {
    fn command_line(&self) -> &str;
    fn seconds_since_1970(&self) -> u32;
    /// What the host's clock shows, given the board's.
    fn read_clock(&mut self, nanoseconds: u64) -> u64 {
        nanoseconds
    }
    /// Tells it the machine's time before anything is asked of it.
    fn note_time(&mut self, _time: u64) {}
    fn read_input(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    fn print(&mut self, console: Console, bytes: &[u8]) -> io::Result<()>;
    fn open(&mut self, handle: u32, name: &str, mode: Mode) -> io::Result<()>;
    fn close(&mut self, handle: u32);
    fn read(&mut self, handle: u32, buffer: &mut [u8]) -> io::Result<usize>;
    fn write(&mut self, handle: u32, bytes: &[u8]) -> io::Result<()>;
    fn seek(&mut self, handle: u32, position: u64) -> io::Result<()>;
    fn length(&mut self, handle: u32) -> io::Result<u64>;
    fn remove(&mut self, name: &str) -> io::Result<()>;
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;
    fn temporary_name(&mut self, tag: u8) -> io::Result<String>;
}

/// The files that a program may reach: each of some paths, and all that lies below it.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// Without links or dots, and with whether it may be changed.
    paths: Vec<(PathBuf, bool)>,
}

/// The entry that a path names in its directory, which must exist.
fn entry(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match path.parent().zip(path.file_name()) {
        Some((directory, name)) => Ok(directory.canonicalize()?.join(name)),
        None => path.canonicalize(),
    }
}

/// The file that opening a path reaches or creates. A link that leads nowhere is an error.
fn target(path: &Path) -> io::Result<PathBuf> {
    let entry = entry(path)?;
    if entry.is_symlink() { entry.canonicalize() } else { Ok(entry) }
}

impl Allowed {
    /// The file need not exist yet, but its directory must.
    pub fn add(&mut self, path: &Path, may_change: bool) -> io::Result<()> {
        self.paths.push((target(path)?, may_change));
        Ok(())
    }

    fn covers(&self, path: &Path, changes: bool) -> bool {
        self.paths
            .iter()
            .any(|(top, may_change)| path.starts_with(top) && (*may_change || !changes))
    }

    /// `resolved` is what became of `name`. An error must not tell what exists elsewhere.
    fn check(
        &self,
        name: &str,
        resolved: io::Result<PathBuf>,
        changes: bool,
    ) -> io::Result<PathBuf> {
        let is_covered = match &resolved {
            Ok(path) => self.covers(path, changes),
            Err(_) => (std::path::absolute(name)?.ancestors())
                .find_map(|above| above.canonicalize().ok())
                .is_some_and(|above| self.covers(&above, changes)),
        };
        if is_covered { resolved } else { Err(io::Error::from_raw_os_error(DENIED)) }
    }

    /// The file to open for a name, if that is allowed.
    pub fn file(&self, name: &str, changes: bool) -> io::Result<PathBuf> {
        self.check(name, target(name.as_ref()), changes)
    }

    /// The entry to remove or rename for a name, if that is allowed.
    pub fn entry(&self, name: &str) -> io::Result<PathBuf> {
        self.check(name, entry(name.as_ref()), true)
    }
}

/// The caller's streams, and those of the host's files that are allowed.
pub struct RealWorld<'a> {
    command_line: String,
    stdin: &'a mut dyn Read,
    stdout: &'a mut dyn Write,
    stderr: &'a mut dyn Write,
    allowed: Allowed,
    files: HashMap<u32, File>,
    temporary: Option<TempDir>,
    console_error: Option<io::Error>,
    /// The names that the program asked for and was not allowed.
    pub refused: Vec<String>,
}

impl<'a> RealWorld<'a> {
    pub fn new(
        command_line: String,
        allowed: Allowed,
        stdin: &'a mut dyn Read,
        stdout: &'a mut dyn Write,
        stderr: &'a mut dyn Write,
    ) -> Self {
        Self {
            command_line,
            stdin,
            stdout,
            stderr,
            allowed,
            files: HashMap::new(),
            temporary: None,
            console_error: None,
            refused: Vec::new(),
        }
    }

    /// Also fails if output has been lost before, since few programs check.
    pub fn flush(&mut self) -> io::Result<()> {
        self.console_error.take().map_or_else(|| self.stdout.flush(), Err)
    }

    fn noting_refusal(&mut self, name: &str, path: io::Result<PathBuf>) -> io::Result<PathBuf> {
        if path.as_ref().is_err_and(|error| error.raw_os_error() == Some(DENIED)) {
            self.refused.push(name.to_owned());
        }
        path
    }

    fn file(&mut self, handle: u32) -> io::Result<&mut File> {
        self.files.get_mut(&handle).ok_or(io::Error::from_raw_os_error(BAD_HANDLE))
    }
}

impl World for RealWorld<'_> {
    fn command_line(&self) -> &str {
        &self.command_line
    }

    fn seconds_since_1970(&self) -> u32 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as u32)
    }

    fn read_input(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stdout.flush().and_then(|()| self.stdin.read(buffer))
    }

    fn print(&mut self, console: Console, bytes: &[u8]) -> io::Result<()> {
        let printed = match console {
            Console::Out => self.stdout.write_all(bytes),
            Console::Error => self.stdout.flush().and_then(|()| self.stderr.write_all(bytes)),
        };
        printed.map_err(|error| self.console_error.insert(error).kind().into())
    }

    fn open(&mut self, handle: u32, name: &str, mode: Mode) -> io::Result<()> {
        let path = self.noting_refusal(name, self.allowed.file(name, mode.writes))?;
        let mut options = File::options();
        options.read(mode.reads).write(mode.writes).create(mode.truncates || mode.appends);
        let file = options.truncate(mode.truncates).append(mode.appends).open(path)?;
        self.files.insert(handle, file);
        Ok(())
    }

    fn close(&mut self, handle: u32) {
        self.files.remove(&handle);
    }

    fn read(&mut self, handle: u32, buffer: &mut [u8]) -> io::Result<usize> {
        self.file(handle)?.read(buffer)
    }

    fn write(&mut self, handle: u32, bytes: &[u8]) -> io::Result<()> {
        self.file(handle)?.write_all(bytes)
    }

    fn seek(&mut self, handle: u32, position: u64) -> io::Result<()> {
        self.file(handle)?.seek(SeekFrom::Start(position)).map(drop)
    }

    fn length(&mut self, handle: u32) -> io::Result<u64> {
        Ok(self.file(handle)?.metadata()?.len())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        fs::remove_file(self.noting_refusal(name, self.allowed.entry(name))?)
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let from = self.noting_refusal(from, self.allowed.entry(from))?;
        fs::rename(from, self.noting_refusal(to, self.allowed.entry(to))?)
    }

    /// In a directory of the program's own, which goes when the run ends.
    fn temporary_name(&mut self, tag: u8) -> io::Result<String> {
        let directory = match self.temporary.take() {
            Some(directory) => directory,
            None => {
                TempDir::new().and_then(|new| self.allowed.add(new.path(), true).map(|()| new))?
            }
        };
        Ok(self.temporary.insert(directory).path().join(tag.to_string()).display().to_string())
    }
}
