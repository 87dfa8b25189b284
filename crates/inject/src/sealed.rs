//! A world that is the same in every run, and that no run can change.
//!
//! Files are read from the host once. What a program writes stays in memory, where it is a part of
//! the run's result. The host's clock shows what it showed the golden run, reading by reading.

use memloom_sim::{Allowed, Console, Mode, World};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

const LARGEST_FILE: usize = 256 << 20;
/// Of lines and of readings of the clock.
const MOST_TIMES: usize = 1 << 22;
/// No directory of the host's can have this name.
const TEMPORARY: &str = "/dev/null/temporary";
const NO_SUCH_FILE: i32 = 2;
const BAD_HANDLE: i32 = 9;
const TOO_LARGE: i32 = 27;

type Contents = Arc<Vec<u8>>;
/// Standard output and standard error.
pub(crate) type Printed = [Vec<u8>; 2];

#[derive(Default)]
pub struct Inputs {
    command_line: String,
    stdin: Vec<u8>,
    allowed: Allowed,
    files_read: Mutex<BTreeMap<PathBuf, Contents>>,
    refused: Mutex<BTreeSet<String>>,
}

impl Inputs {
    pub fn new(command_line: String, stdin: Vec<u8>, allowed: Allowed) -> Self {
        Self { command_line, stdin, allowed, ..Self::default() }
    }

    /// The names that runs so far have asked for and were not allowed.
    pub fn refused(&self) -> BTreeSet<String> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Of all that runs so far have been given.
    pub(crate) fn digest(&self, hasher: &mut blake3::Hasher) {
        let files = self.files_read.lock().unwrap_or_else(PoisonError::into_inner);
        let mut parts = vec![self.command_line.as_bytes(), &self.stdin];
        parts.extend(files.values().map(|contents| &contents[..]));
        for part in parts {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
    }

    fn path(&self, name: &str, changes: bool) -> io::Result<PathBuf> {
        if name.starts_with(TEMPORARY) {
            return Ok(name.into());
        }
        self.allowed.file(name, changes).inspect_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied {
                self.refused.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
            }
        })
    }

    /// A pipe or a device would not give the same twice, so it counts as absent.
    fn read(&self, path: &Path) -> io::Result<Option<Contents>> {
        let mut files = self.files_read.lock().unwrap_or_else(PoisonError::into_inner);
        if !files.contains_key(path) && path.is_file() {
            if path.metadata()?.len() > LARGEST_FILE as u64 {
                return Err(io::Error::from_raw_os_error(TOO_LARGE));
            }
            files.insert(path.to_owned(), Arc::new(std::fs::read(path)?));
        }
        Ok(files.get(path).cloned())
    }
}

#[derive(Clone, PartialEq, Eq)]
struct OpenFile {
    /// An index into [`Outside::contents`].
    file: usize,
    position: usize,
    mode: Mode,
}

/// What a run has printed, and what it was told of the time.
#[derive(Default)]
pub(crate) struct Transcript {
    pub printed: Printed,
    /// When each line was ended.
    line_times: Vec<u64>,
    clock_readings: Vec<u64>,
}

impl Transcript {
    /// Otherwise later readings are the board's time.
    pub fn has_all_clock_readings(&self) -> bool {
        self.clock_readings.len() < MOST_TIMES
    }
}

/// What a run has done to the world.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Outside {
    input_read: usize,
    clock_readings: usize,
    printed: [usize; 2],
    lines: usize,
    /// Each path that the run has used, and the file that it names now.
    paths: BTreeMap<PathBuf, Option<usize>>,
    contents: Vec<Contents>,
    open: BTreeMap<u32, OpenFile>,
}

pub(crate) struct Sealed<'a> {
    inputs: &'a Inputs,
    /// `None` in the golden run.
    expected: Option<&'a Transcript>,
    pub transcript: Option<Transcript>,
    pub has_printed_wrongly: bool,
    /// How much later than the golden run this one has ended its last line.
    pub delay: Option<i64>,
    time: u64,
    pub outside: Outside,
}

impl<'a> Sealed<'a> {
    pub fn new(inputs: &'a Inputs, expected: Option<&'a Transcript>) -> Self {
        let (transcript, outside) = (expected.is_none().then(Default::default), Outside::default());
        let (has_printed_wrongly, delay, time) = Default::default();
        Self { inputs, expected, transcript, has_printed_wrongly, delay, time, outside }
    }

    /// For a run without a fault.
    pub fn printed_so_far(&self) -> Transcript {
        let start = |all: &Transcript| {
            [0, 1].map(|stream| all.printed[stream][..self.outside.printed[stream]].to_vec())
        };
        Transcript { printed: self.expected.map(start).unwrap_or_default(), ..Default::default() }
    }

    /// Whether the same calls from now on would get the same answers, and earn the same verdict.
    /// Once the output is wrong, its length no longer matters.
    pub fn is_like(&self, other: &Outside) -> bool {
        let Outside { input_read, clock_readings, printed, lines: _, paths, contents, open } =
            other;
        let own = &self.outside;
        (self.has_printed_wrongly || own.printed == *printed)
            && (own.input_read, own.clock_readings) == (*input_read, *clock_readings)
            && (&own.paths, &own.contents, &own.open) == (paths, contents, open)
    }

    fn end_line(&mut self) {
        match (self.expected, &mut self.transcript) {
            (Some(expected), _) => {
                let then = expected.line_times.get(self.outside.lines);
                self.delay = then.map(|then| self.time.wrapping_sub(*then) as i64);
            }
            (None, Some(own)) if own.line_times.len() < MOST_TIMES => {
                own.line_times.push(self.time)
            }
            _ => {}
        }
        self.outside.lines += 1;
    }

    /// Whether the output and the files are those of a run that ended so.
    pub fn has_result_of(&self, other: &Outside) -> bool {
        let contents = |outside: &Outside, path: &PathBuf| match outside.paths.get(path) {
            Some(file) => file.map(|file| Arc::clone(&outside.contents[file])),
            None => self.inputs.read(path).ok().flatten(),
        };
        let mut paths = self.outside.paths.keys().chain(other.paths.keys());
        !self.has_printed_wrongly
            && self.outside.printed == other.printed
            && paths.all(|path| contents(&self.outside, path) == contents(other, path))
    }

    /// The file that a name leads to, if there is one.
    fn entry(&mut self, name: &str, changes: bool) -> io::Result<&mut Option<usize>> {
        let (path, Outside { paths, contents, .. }) =
            (self.inputs.path(name, changes)?, &mut self.outside);
        let on_host = if paths.contains_key(&path) { None } else { self.inputs.read(&path)? };
        let file = on_host.is_some().then_some(contents.len());
        contents.extend(on_host);
        Ok(paths.entry(path).or_insert(file))
    }

    fn file(
        &mut self,
        handle: u32,
        suits: fn(Mode) -> bool,
    ) -> io::Result<(&mut OpenFile, &mut Contents)> {
        let open = self.outside.open.get_mut(&handle).filter(|open| suits(open.mode));
        let open = open.ok_or(io::Error::from_raw_os_error(BAD_HANDLE))?;
        let contents = &mut self.outside.contents[open.file];
        Ok((open, contents))
    }
}

fn absent() -> io::Error {
    io::Error::from_raw_os_error(NO_SUCH_FILE)
}

fn read_on(source: &[u8], position: &mut usize, buffer: &mut [u8]) -> io::Result<usize> {
    source.get(*position..).unwrap_or_default().read(buffer).inspect(|count| *position += count)
}

impl World for Sealed<'_> {
    fn command_line(&self) -> &str {
        &self.inputs.command_line
    }

    fn seconds_since_1970(&self) -> u32 {
        0
    }

    fn read_clock(&mut self, nanoseconds: u64) -> u64 {
        let number = self.outside.clock_readings;
        self.outside.clock_readings += 1;
        let Some(Transcript { clock_readings: all, .. }) = self.expected else {
            let own = self.transcript.as_mut().filter(|own| own.has_all_clock_readings());
            own.into_iter().for_each(|own| own.clock_readings.push(nanoseconds));
            return nanoseconds;
        };
        all.get(number).copied().unwrap_or(nanoseconds.max(all.last().copied().unwrap_or(0)))
    }

    fn note_time(&mut self, time: u64) {
        self.time = time;
    }

    fn read_input(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_on(&self.inputs.stdin, &mut self.outside.input_read, buffer)
    }

    fn print(&mut self, console: Console, bytes: &[u8]) -> io::Result<()> {
        let (stream, position) = (console as usize, &mut self.outside.printed[console as usize]);
        if let Some(expected) = self.expected {
            let rest = expected.printed[stream].get(*position..).unwrap_or_default();
            self.has_printed_wrongly |= !rest.starts_with(bytes);
        }
        *position += bytes.len();
        if let Some(transcript) = &mut self.transcript {
            if *position > LARGEST_FILE {
                return Err(io::Error::from_raw_os_error(TOO_LARGE));
            }
            transcript.printed[stream].extend(bytes);
        }
        bytes.iter().filter(|&&byte| byte == b'\n').for_each(|_| self.end_line());
        Ok(())
    }

    fn open(&mut self, handle: u32, name: &str, mode: Mode) -> io::Result<()> {
        let file = match *self.entry(name, mode.writes)? {
            Some(file) => file,
            None if mode.truncates || mode.appends => {
                let file = self.outside.contents.len();
                self.outside.contents.push(Contents::default());
                *self.entry(name, true)?.insert(file)
            }
            None => return Err(absent()),
        };
        if mode.truncates {
            self.outside.contents[file] = Contents::default();
        }
        self.outside.open.insert(handle, OpenFile { file, position: 0, mode });
        Ok(())
    }

    fn close(&mut self, handle: u32) {
        self.outside.open.remove(&handle);
    }

    fn read(&mut self, handle: u32, buffer: &mut [u8]) -> io::Result<usize> {
        let (open, contents) = self.file(handle, |mode| mode.reads)?;
        read_on(contents, &mut open.position, buffer)
    }

    fn write(&mut self, handle: u32, bytes: &[u8]) -> io::Result<()> {
        let (open, contents) = self.file(handle, |mode| mode.writes)?;
        let start = if open.mode.appends { contents.len() } else { open.position };
        let end = start.saturating_add(bytes.len());
        if end > LARGEST_FILE {
            return Err(io::Error::from_raw_os_error(TOO_LARGE));
        }
        let contents = Arc::make_mut(contents);
        contents.resize(contents.len().max(end), 0);
        contents[start..end].copy_from_slice(bytes);
        open.position = end;
        Ok(())
    }

    fn seek(&mut self, handle: u32, position: u64) -> io::Result<()> {
        self.file(handle, |_| true).map(|(open, _)| open.position = position as usize)
    }

    fn length(&mut self, handle: u32) -> io::Result<u64> {
        self.file(handle, |_| true).map(|(_, contents)| contents.len() as u64)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.entry(name, true)?.take().map(drop).ok_or_else(absent)
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.entry(to, true)?;
        let file = self.entry(from, true)?.take().ok_or_else(absent)?;
        self.entry(to, true).map(|entry| *entry = Some(file))
    }

    fn temporary_name(&mut self, tag: u8) -> io::Result<String> {
        Ok(format!("{TEMPORARY}{tag}"))
    }
}
