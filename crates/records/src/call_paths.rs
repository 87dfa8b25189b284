//! The file in which a program under the policy `call-path` notes what its values stand for.

use std::collections::HashMap;
use std::fmt;

pub const DEFAULT_FILE: &str = "memloom.paths";
/// The value of any path for which the program had no room.
pub const UNKNOWN: u64 = 1;

const MAGIC: &[u8] = b"\x89MLPATHS";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("it is not a file of call paths")]
    Foreign,
    #[error("it has format version {0}, which needs a newer memloom")]
    Version(u32),
    #[error("it is damaged at byte {0}")]
    Damaged(usize),
}

/// A call, and the function that it is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: String,
    pub function: String,
    pub line: u32,
    pub column: u16,
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} at {}:{}", self.function, self.file, self.line)
    }
}

/// One call at run time: its own frame, and one for each function that was inlined around it.
#[derive(Default)]
struct Step {
    parent: u64,
    frames: Vec<usize>,
    is_complete: bool,
    /// Two processes have given the value to different paths.
    is_ambiguous: bool,
}

#[derive(Default)]
pub struct CallPaths {
    steps: HashMap<u64, Step>,
    frames: Vec<Frame>,
}

struct Record {
    value: u64,
    parent: u64,
    level: usize,
    is_last: bool,
    frame: Frame,
}

impl Record {
    fn read(rest: &mut &[u8]) -> Option<Self> {
        let mut number = |bytes: usize| {
            let digits = rest.split_off(..bytes)?.iter();
            Some(digits.rfold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        let [value, parent, level, line] = [number(8)?, number(8)?, number(4)?, number(4)?];
        let [column, is_last, file, function] = [number(2)?, number(2)?, number(4)?, number(4)?];
        let mut text = |bytes| Some(String::from_utf8_lossy(rest.split_off(..bytes as usize)?));
        let (file, function) = (text(file)?.into(), text(function)?.into());
        let frame = Frame { file, function, line: line as u32, column: column as u16 };
        Some(Self { value, parent, level: level as usize, is_last: is_last != 0, frame })
    }
}

impl CallPaths {
    /// A last record that is cut short is left out, since the program may have been stopped.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let rest = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (&version, mut rest) = rest.ok_or(Error::Foreign)?;
        if u32::from_le_bytes(version) != VERSION {
            return Err(Error::Version(u32::from_le_bytes(version)));
        }
        let mut paths = Self::default();
        let mut numbers: HashMap<Frame, usize> = HashMap::new();
        loop {
            let offset = bytes.len() - rest.len();
            let Some(record) = Record::read(&mut rest) else { return Ok(paths) };
            let frame = *numbers.entry(record.frame).or_insert_with_key(|frame| {
                paths.frames.push(frame.clone());
                paths.frames.len() - 1
            });
            let new = || Step { parent: record.parent, ..Step::default() };
            let step = paths.steps.entry(record.value).or_insert_with(new);
            if record.value <= UNKNOWN || record.level > step.frames.len() {
                return Err(Error::Damaged(offset));
            }
            step.frames.extend((record.level == step.frames.len()).then_some(frame));
            step.is_ambiguous |= step.parent != record.parent || step.frames[record.level] != frame;
            step.is_complete |= record.is_last;
        }
    }

    /// The calls that led to a value, the innermost first. Zero has none. `None` if the file does
    /// not tell.
    pub fn decode(&self, mut value: u64) -> Option<Vec<&Frame>> {
        let mut frames = Vec::new();
        // Only a damaged file has a cycle.
        for _ in 0..=self.steps.len() {
            if value == 0 {
                return Some(frames);
            }
            let step = self.steps.get(&value).filter(|it| it.is_complete && !it.is_ambiguous)?;
            frames.extend(step.frames.iter().map(|&frame| &self.frames[frame]));
            value = step.parent;
        }
        None
    }
}
