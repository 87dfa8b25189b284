//! From chunks to batches of accesses.

use crate::bits::Bits;
use crate::chunks::{Chunk, Chunks, Kind};
use crate::lane::{Lane, Sites};
use crate::{Access, Batch, Error, Site};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::fmt;
use std::io::Read;
use std::ops::Range;

/// Few enough to stay in the cache while each consumer goes over them.
const BATCH_ACCESSES: usize = 2048;

/// What a trace says about itself before its first access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording {
    /// The name under which the program was started, without directories.
    pub program: String,
    /// Zero on bare metal.
    pub process: u64,
    pub has_values: bool,
    pub address_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// This many accesses were made by handlers of exceptions within the recorder.
    Lost(u64),
    /// The recorder never came to its end.
    Unfinished,
    /// The recorder could not write, with this errno, and the program went on.
    WriteFailed(u64),
    /// The file ends before what the recorder wrote, or meant to.
    Truncated,
}

impl Ending {
    pub fn is_cut_short(self) -> bool {
        !matches!(self, Self::Whole | Self::Lost(_))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Whole => out.write_str("the trace is whole"),
            Self::Lost(count) => write!(
                out,
                "the trace lacks {count} accesses, which were made while the recorder was busy"
            ),
            Self::Unfinished => out.write_str(
                "the trace was cut short: the program crashed, ended without `exit`, or still runs",
            ),
            Self::WriteFailed(errno) => write!(
                out,
                "the trace was cut short: the program could not write more: {}",
                std::io::Error::from_raw_os_error(errno as i32)
            ),
            Self::Truncated => out.write_str("the trace was cut short: the file lacks its end"),
        }
    }
}

/// A chunk whose records are being read.
struct Open {
    chunk: Chunk,
    lane: u32,
    thread: u32,
    unread: Range<usize>,
}

pub struct Reader<R> {
    chunks: Chunks<R>,
    recording: Recording,
    sites: Sites,
    /// Each with the number of its bits that have been read.
    lanes: FxHashMap<u32, (Lane, u64)>,
    /// They come early in the file, but hold each lane's last records.
    buffers: VecDeque<Chunk>,
    has_read_file: bool,
    open: Option<Open>,
    accesses: Vec<Access>,
    count: u64,
    ending: Ending,
}

impl<R: Read> Reader<R> {
    /// It reads whole chunks at a time, so the input needs no buffer.
    pub fn new(input: R) -> Result<Self, Error> {
        let mut chunks = Chunks::new(input)?;
        let start = chunks.next()?.ok_or(Error::NoHeader)?;
        let word = |at| start.field(at).map(u32::from_le_bytes);
        if start.kind != Kind::Start || word(16)? > 1 || !matches!(word(20)?, 4 | 8) {
            return Err(start.damage("it does not start a trace"));
        }
        let name = start.field::<64>(24)?;
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        let recording = Recording {
            program: String::from_utf8_lossy(name).into_owned(),
            process: u64::from_le_bytes(start.field(0)?),
            has_values: word(16)? == 1,
            address_bits: 8 * word(20)?,
        };
        Ok(Self {
            chunks,
            recording,
            sites: Sites::default(),
            lanes: FxHashMap::default(),
            buffers: VecDeque::new(),
            has_read_file: false,
            open: None,
            accesses: Vec::with_capacity(BATCH_ACCESSES),
            count: 0,
            ending: Ending::Unfinished,
        })
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites.all
    }

    /// Final once [`Self::next_batch`] has given `None`.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Each thread's accesses come in the order in which it made them. After an error, call it no
    /// more.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>, Error> {
        self.accesses.clear();
        loop {
            let open = match self.open.take() {
                Some(open) => Some(open),
                None => self.open_next()?,
            };
            let Some(mut open) = open else { return Ok(None) };
            self.decode(&mut open).map_err(|cause| open.chunk.damage(cause))?;
            let (first, thread) = (self.count, open.thread);
            self.open = Some(open).filter(|open| !open.unread.is_empty());
            self.count += self.accesses.len() as u64;
            if !self.accesses.is_empty() {
                let (accesses, sites) = (&self.accesses, &self.sites.all);
                return Ok(Some(Batch { first, thread, accesses, sites }));
            }
        }
    }

    fn decode(&mut self, open: &mut Open) -> Result<(), &'static str> {
        let (lane, position) = self.lanes.entry(open.lane).or_default();
        let mut bits = Bits { bytes: open.chunk.words(), position: open.unread.start };
        while bits.position < open.unread.end && self.accesses.len() < BATCH_ACCESSES {
            if let Some(access) = lane.record(&mut bits, &self.recording, &mut self.sites)? {
                self.accesses.push(access);
            }
        }
        if bits.position > open.unread.end {
            return Err("its last record is incomplete");
        }
        *position += (bits.position - open.unread.start) as u64;
        open.unread.start = bits.position;
        Ok(())
    }

    fn open_next(&mut self) -> Result<Option<Open>, Error> {
        while let Some(chunk) = self.next_with_records()? {
            let span = chunk.span()?;
            let position = self.lanes.get(&span.lane).map_or(0, |(_, position)| *position);
            let (read, is_buffer) = (position.checked_sub(span.position), self.has_read_file);
            if span.error != 0 {
                self.ending = Ending::WriteFailed(span.error);
            }
            match (read, span.length) {
                (Some(read), Some(length)) if read < length.into() && (is_buffer || read < 64) => {
                    let unread = read as usize..length as usize;
                    return Ok(Some(Open { chunk, lane: span.lane, thread: span.thread, unread }));
                }
                _ if !is_buffer => return Err(chunk.damage("it does not follow on the one before")),
                // The buffer is ahead of its lane, so chunks are missing from the end.
                (None, Some(_)) => self.note_truncation(),
                _ => {}
            }
        }
        Ok(None)
    }

    fn note_truncation(&mut self) {
        if !matches!(self.ending, Ending::WriteFailed(_)) {
            self.ending = Ending::Truncated;
        }
    }

    fn next_with_records(&mut self) -> Result<Option<Chunk>, Error> {
        while !self.has_read_file {
            let Some(chunk) = self.chunks.next()? else {
                self.has_read_file = true;
                if self.chunks.is_torn {
                    self.note_truncation();
                }
                break;
            };
            self.ending = Ending::Unfinished;
            match chunk.kind {
                Kind::Records => return Ok(Some(chunk)),
                Kind::Buffer => self.buffers.push_back(chunk),
                Kind::Start => return Err(chunk.damage("it starts a second trace")),
                Kind::Resume => {}
                Kind::End => {
                    let lost = u64::from_le_bytes(chunk.field(0)?);
                    self.ending = if lost == 0 { Ending::Whole } else { Ending::Lost(lost) };
                }
            }
        }
        Ok(self.buffers.pop_front())
    }
}
