//! The host's side of Arm's semihosting interface, which RISC-V adopted.
//!
//! A call has a number and one parameter, usually the address of a block of words. The calls
//! that run a shell command or guess where the heap lies are not served.

use crate::bits::{saturate, sign_extend};
use crate::{Bus, Memory};
use memloom_riscv::Xlen;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::time::{Instant, SystemTime};

const OPEN: u32 = 0x01;
const CLOSE: u32 = 0x02;
const WRITE_CHARACTER: u32 = 0x03;
const WRITE_STRING: u32 = 0x04;
const WRITE: u32 = 0x05;
const READ: u32 = 0x06;
const READ_CHARACTER: u32 = 0x07;
const IS_ERROR: u32 = 0x08;
const IS_TERMINAL: u32 = 0x09;
const SEEK: u32 = 0x0a;
const FILE_LENGTH: u32 = 0x0c;
const TEMPORARY_NAME: u32 = 0x0d;
const REMOVE: u32 = 0x0e;
const RENAME: u32 = 0x0f;
const CLOCK: u32 = 0x10;
const TIME: u32 = 0x11;
const ERRNO: u32 = 0x13;
const COMMAND_LINE: u32 = 0x15;
const EXIT: u32 = 0x18;
const EXIT_EXTENDED: u32 = 0x20;
const ELAPSED: u32 = 0x30;
const TICK_FREQUENCY: u32 = 0x31;

/// The reason that a program gives for ending normally.
const APPLICATION_EXIT: u32 = 0x20026;
/// A magic number, then one bit for the extended exit and one for a separate `stderr`.
const FEATURES: &[u8] = b"SHFB\x03";

/// Why a call failed.
#[derive(Clone, Copy)]
struct Errno(u32);

impl Errno {
    const INPUT_OUTPUT: Self = Self(5);
    const TOO_LONG: Self = Self(7);
    const BAD_HANDLE: Self = Self(9);
    const DENIED: Self = Self(13);
    const BAD_ADDRESS: Self = Self(14);
    const INVALID: Self = Self(22);
    const CANNOT_SEEK: Self = Self(29);
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::INPUT_OUTPUT, |number| Self(number as u32))
    }
}

pub(crate) enum Reply {
    Value(u64),
    Exit(i32),
    Unsupported,
}

enum Stream {
    Stdin,
    Stdout,
    Stderr,
    Features(Cursor<&'static [u8]>),
    File(File),
}

pub(crate) struct Host<'a> {
    command_line: String,
    stdin: &'a mut dyn Read,
    pub stdout: &'a mut dyn Write,
    stderr: &'a mut dyn Write,
    /// A handle is an index plus one, since zero is not a valid handle.
    streams: Vec<Option<Stream>>,
    errno: Errno,
    started: Instant,
}

fn word(memory: &mut Memory, block: u32, index: usize) -> Result<u64, Errno> {
    let bytes = memory.isa().xlen.bytes();
    let address = block.wrapping_add(u32::from(bytes) * index as u32);
    memory.load(address, bytes).ok_or(Errno::BAD_ADDRESS)
}

/// Addresses, lengths and handles, none of which is valid beyond 32 bits.
fn words<const COUNT: usize>(memory: &mut Memory, block: u32) -> Result<[u32; COUNT], Errno> {
    let mut words = [0; COUNT];
    for (index, place) in words.iter_mut().enumerate() {
        *place = saturate(word(memory, block, index)?);
    }
    Ok(words)
}

fn string(memory: &Memory, address: u32) -> Result<&[u8], Errno> {
    let mut length = 0;
    while memory.bytes(address.wrapping_add(length), 1).ok_or(Errno::BAD_ADDRESS)? != [0] {
        length += 1;
    }
    memory.bytes(address, length).ok_or(Errno::BAD_ADDRESS)
}

fn path(memory: &Memory, address: u32) -> Result<&str, Errno> {
    str::from_utf8(string(memory, address)?).map_err(|_| Errno::INVALID)
}

fn put(memory: &mut Memory, address: u32, bytes: &[u8]) -> Result<(), Errno> {
    memory.bytes_mut(address, bytes.len() as u32).ok_or(Errno::BAD_ADDRESS)?.copy_from_slice(bytes);
    Ok(())
}

fn put_string(memory: &mut Memory, address: u32, room: u32, text: &str) -> Result<(), Errno> {
    if text.len() >= room as usize {
        return Err(Errno::TOO_LONG);
    }
    put(memory, address, &[text.as_bytes(), &[0]].concat())
}

fn slot(streams: &mut [Option<Stream>], handle: u32) -> Result<&mut Option<Stream>, Errno> {
    streams.get_mut(handle.wrapping_sub(1) as usize).ok_or(Errno::BAD_HANDLE)
}

fn stream(streams: &mut [Option<Stream>], handle: u32) -> Result<&mut Stream, Errno> {
    slot(streams, handle)?.as_mut().ok_or(Errno::BAD_HANDLE)
}

impl<'a> Host<'a> {
    pub fn new(
        command_line: String,
        stdin: &'a mut dyn Read,
        stdout: &'a mut dyn Write,
        stderr: &'a mut dyn Write,
    ) -> Self {
        let (streams, started) = (Vec::new(), Instant::now());
        Self { command_line, stdin, stdout, stderr, streams, errno: Errno(0), started }
    }

    /// Fails only where the interface has no way to tell the program.
    pub fn serve(&mut self, memory: &mut Memory, number: u32, parameter: u32) -> io::Result<Reply> {
        match number {
            WRITE_CHARACTER => self.stdout.write_all(memory.bytes(parameter, 1).unwrap_or(&[]))?,
            WRITE_STRING => self.stdout.write_all(string(memory, parameter).unwrap_or(&[]))?,
            _ => {
                return Ok(self.try_serve(memory, number, parameter).unwrap_or_else(|errno| {
                    self.errno = errno;
                    Reply::Value(u64::MAX)
                }));
            }
        }
        // The result of these two is unspecified, and this is the one that QEMU gives.
        Ok(Reply::Value(0xdead_beef))
    }

    fn try_serve(&mut self, memory: &mut Memory, number: u32, block: u32) -> Result<Reply, Errno> {
        let xlen = memory.isa().xlen;
        let value = match number {
            OPEN => {
                let [name, mode] = words(memory, block)?;
                self.open(path(memory, name)?, mode)?
            }
            CLOSE => {
                let [handle] = words(memory, block)?;
                slot(&mut self.streams, handle)?.take().map(|_| 0).ok_or(Errno::BAD_HANDLE)?
            }
            READ | WRITE => {
                let [handle, address, length] = words(memory, block)?;
                let moved = match memory.bytes_mut(address, length) {
                    Some(buffer) if number == READ => self.read(handle, buffer),
                    Some(buffer) => self.write(handle, buffer),
                    None => Err(Errno::BAD_ADDRESS),
                };
                // The result is what is left over, also after a failure.
                length - moved.inspect_err(|&errno| self.errno = errno).unwrap_or(0) as u32
            }
            READ_CHARACTER => {
                let mut byte = [0];
                self.stdout.flush()?;
                self.stdin.read_exact(&mut byte)?;
                byte[0].into()
            }
            IS_ERROR => (sign_extend(word(memory, block, 0)?, xlen.bytes()) < 0).into(),
            IS_TERMINAL => {
                // The streams are the caller's, so a run does not depend on where they lead.
                let [handle] = words(memory, block)?;
                stream(&mut self.streams, handle).map(|_| 0)?
            }
            SEEK => {
                let [handle] = words(memory, block)?;
                let position = SeekFrom::Start(word(memory, block, 1)?);
                match stream(&mut self.streams, handle)? {
                    Stream::Features(cursor) => cursor.seek(position).map(|_| 0)?,
                    Stream::File(file) => file.seek(position).map(|_| 0)?,
                    _ => return Err(Errno::CANNOT_SEEK),
                }
            }
            FILE_LENGTH => match stream(&mut self.streams, words::<1>(memory, block)?[0])? {
                Stream::Features(_) => FEATURES.len() as u32,
                Stream::File(file) => file.metadata()?.len() as u32,
                _ => 0,
            },
            TEMPORARY_NAME => {
                let [address, tag, room] = words(memory, block)?;
                let name = format!("memloom-{:x}{:02x}", std::process::id(), tag as u8);
                let name = std::env::temp_dir().join(name);
                put_string(memory, address, room, &name.to_string_lossy()).map(|()| 0)?
            }
            REMOVE => {
                let [name] = words(memory, block)?;
                fs::remove_file(path(memory, name)?).map(|()| 0)?
            }
            RENAME => {
                let [from, _, to] = words(memory, block)?;
                fs::rename(path(memory, from)?, path(memory, to)?).map(|()| 0)?
            }
            CLOCK => (self.started.elapsed().as_millis() / 10) as u32,
            TIME => SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as u32),
            ERRNO => self.errno.0,
            COMMAND_LINE => {
                let [address, room] = words(memory, block)?;
                put_string(memory, address, room, &self.command_line)?;
                let length = self.command_line.len() as u64;
                memory
                    .store(block.wrapping_add(xlen.bytes().into()), xlen.bytes(), length)
                    .map(|()| 0)
                    .ok_or(Errno::BAD_ADDRESS)?
            }
            EXIT if xlen == Xlen::Rv32 => {
                return Ok(Reply::Exit((block != APPLICATION_EXIT).into()));
            }
            EXIT | EXIT_EXTENDED => {
                let ([reason], status) = (words(memory, block)?, word(memory, block, 1)?);
                return Ok(Reply::Exit(if reason == APPLICATION_EXIT { status as i32 } else { 1 }));
            }
            ELAPSED => {
                let nanoseconds = self.started.elapsed().as_nanos() as u64;
                put(memory, block, &nanoseconds.to_le_bytes()).map(|()| 0)?
            }
            TICK_FREQUENCY => 1_000_000_000,
            _ => return Ok(Reply::Unsupported),
        };
        Ok(Reply::Value(value.into()))
    }

    /// `mode` counts through `fopen`'s r, rb, r+, r+b, w, wb, w+, w+b, a, ab, a+ and a+b.
    fn open(&mut self, name: &str, mode: u32) -> Result<u32, Errno> {
        let stream = match (name, mode) {
            (_, 12..) => return Err(Errno::INVALID),
            (":tt", ..4) => Stream::Stdin,
            (":tt", 4..8) => Stream::Stdout,
            (":tt", _) => Stream::Stderr,
            (":semihosting-features", ..2) => Stream::Features(Cursor::new(FEATURES)),
            (":semihosting-features", _) => return Err(Errno::DENIED),
            _ => {
                let (reading, updating) = (mode < 4, mode & 2 != 0);
                let mut options = File::options();
                options.read(reading || updating).write(!reading || updating).create(!reading);
                Stream::File(options.truncate(mode / 4 == 1).append(mode / 4 == 2).open(name)?)
            }
        };
        let index = self.streams.iter().position(Option::is_none).unwrap_or_else(|| {
            self.streams.push(None);
            self.streams.len() - 1
        });
        self.streams[index] = Some(stream);
        Ok(index as u32 + 1)
    }

    fn read(&mut self, handle: u32, buffer: &mut [u8]) -> Result<usize, Errno> {
        Ok(match stream(&mut self.streams, handle)? {
            Stream::Stdin => self.stdout.flush().and_then(|()| self.stdin.read(buffer))?,
            Stream::Features(cursor) => cursor.read(buffer)?,
            Stream::File(file) => file.read(buffer)?,
            Stream::Stdout | Stream::Stderr => return Err(Errno::BAD_HANDLE),
        })
    }

    fn write(&mut self, handle: u32, buffer: &[u8]) -> Result<usize, Errno> {
        match stream(&mut self.streams, handle)? {
            Stream::Stdout => self.stdout.write_all(buffer)?,
            Stream::Stderr => self.stdout.flush().and_then(|()| self.stderr.write_all(buffer))?,
            Stream::File(file) => file.write_all(buffer)?,
            Stream::Stdin | Stream::Features(_) => return Err(Errno::BAD_HANDLE),
        }
        Ok(buffer.len())
    }
}
