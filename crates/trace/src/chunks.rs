//! The outer layer of the format: a header, and then chunks with checksums.

use crate::Error;
use std::io::Read;

const MAGIC: &[u8] = b"\x89MLTRACE";
pub const VERSION: u64 = 1;
const HEAD_BYTES: usize = 16;
const LONGEST_CHUNK: u32 = 1 << 20;
const SPAN_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Start,
    Records,
    Buffer,
    End,
    Resume,
}

pub struct Chunk {
    pub kind: Kind,
    /// Of its first byte in the file.
    pub offset: u64,
    pub body: Vec<u8>,
}

/// Which of a lane's bits a chunk of records, or a buffer, holds.
pub struct Span {
    pub lane: u32,
    pub thread: u32,
    /// Of its first bit, within the lane.
    pub position: u64,
    /// In bits. `None` if the recorder was stopped while it moved the span on.
    pub length: Option<u32>,
    /// The errno that ended the recording, or zero.
    pub error: u64,
}

impl Chunk {
    pub fn damage(&self, cause: &'static str) -> Error {
        Error::Damaged { offset: self.offset, cause }
    }

    pub fn field<const BYTES: usize>(&self, at: usize) -> Result<[u8; BYTES], Error> {
        let field = self.body.get(at..).and_then(<[u8]>::first_chunk);
        field.copied().ok_or_else(|| self.damage("it is too short"))
    }

    pub fn span(&self) -> Result<Span, Error> {
        let word = |at| self.field(at).map(u32::from_le_bytes);
        let (length, seal) = (word(16)?, crc32fast::hash(&self.field::<16>(0)?));
        let span = Span {
            lane: word(0)?,
            thread: word(4)?,
            position: u64::from_le_bytes(self.field(8)?),
            length: (word(20)? == length ^ seal).then_some(length),
            error: u64::from_le_bytes(self.field(24)?),
        };
        if span.length.is_some_and(|length| length as usize > 8 * self.words().len()) {
            return Err(self.damage("it has fewer records than it says"));
        }
        Ok(span)
    }

    /// What follows the span.
    pub fn words(&self) -> &[u8] {
        self.body.get(SPAN_BYTES..).unwrap_or_default()
    }
}

pub struct Chunks<R> {
    input: R,
    offset: u64,
    /// The file has ended within a chunk.
    pub is_torn: bool,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let mut chunks = Self { input, offset: 0, is_torn: false };
        let header = chunks.read(HEAD_BYTES)?;
        if !header.starts_with(MAGIC) && !MAGIC.starts_with(&header) {
            return Err(Error::NotATrace);
        }
        match header.as_chunks().0.get(1).map(|version| u64::from_le_bytes(*version)) {
            None => Err(Error::NoHeader),
            Some(VERSION) => Ok(chunks),
            Some(other) => Err(Error::Version(other)),
        }
    }

    /// Gives fewer bytes only at the end of the file.
    fn read(&mut self, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(length);
        self.offset += (&mut self.input).take(length as u64).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }

    pub fn next(&mut self) -> Result<Option<Chunk>, Error> {
        let offset = self.offset;
        let damage = |cause| Err(Error::Damaged { offset, cause });
        let head = self.read(HEAD_BYTES)?;
        let &[kind, length, checksum, own_checksum] = head.as_chunks().0 else {
            self.is_torn = !head.is_empty();
            return Ok(None);
        };
        if crc32fast::hash(&head[..12]).to_le_bytes() != own_checksum {
            return damage("its head does not match its checksum");
        }
        let kind = match u32::from_le_bytes(kind) {
            1 => Kind::Start,
            2 => Kind::Records,
            3 => Kind::Buffer,
            4 => Kind::End,
            5 => Kind::Resume,
            _ => return damage("its kind is unknown"),
        };
        let length = u32::from_le_bytes(length);
        if length > LONGEST_CHUNK {
            return damage("it is longer than 1 MiB");
        }
        let body = self.read(length as usize)?;
        if body.len() < length as usize {
            self.is_torn = true;
            return Ok(None);
        }
        // The program writes to a buffer in place.
        if kind != Kind::Buffer && crc32fast::hash(&body).to_le_bytes() != checksum {
            return damage("its contents do not match their checksum");
        }
        Ok(Some(Chunk { kind, offset, body }))
    }
}
