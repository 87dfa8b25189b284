//! The host's side of Arm's semihosting interface, which RISC-V adopted.
//!
//! A call has a number and one parameter, usually the address of a block of words. The calls
//! that run a shell command or guess where the heap lies are not served.

use crate::bits::{saturate, sign_extend};
use crate::log::Access;
use crate::ram::Ram;
use crate::world::{Console, Mode, World};
use memloom_riscv::Xlen;
use std::io::{self, Cursor, Read};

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

/// As many as Linux gives a process by default.
const MOST_STREAMS: usize = 1024;

/// Why a call failed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Errno(u32);

impl Errno {
    const INPUT_OUTPUT: Self = Self(5);
    const TOO_LONG: Self = Self(7);
    const BAD_HANDLE: Self = Self(9);
    const DENIED: Self = Self(13);
    const BAD_ADDRESS: Self = Self(14);
    const INVALID: Self = Self(22);
    const TOO_MANY_FILES: Self = Self(24);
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

#[derive(Clone, PartialEq, Eq)]
enum Stream {
    Stdin,
    Console(Console),
    Features(Cursor<&'static [u8]>),
    /// The world knows it by its handle.
    File,
}

/// The program's memory and clock, as the host reaches them.
pub(crate) struct Guest<'a> {
    pub ram: &'a mut Ram,
    pub xlen: Xlen,
    pub nanoseconds: u64,
    pub accesses: &'a mut Vec<Access>,
}

impl Guest<'_> {
    fn get(&mut self, address: u32, length: u32) -> Result<&[u8], Errno> {
        let bytes = self.ram.bytes(address, length).ok_or(Errno::BAD_ADDRESS)?;
        self.accesses.push(Access::by_host(address, length, false));
        Ok(bytes)
    }

    fn put(&mut self, address: u32, bytes: &[u8]) -> Result<(), Errno> {
        self.ram.write(address, bytes).ok_or(Errno::BAD_ADDRESS)?;
        self.accesses.push(Access::by_host(address, bytes.len() as u32, true));
        Ok(())
    }

    fn word(&mut self, block: u32, index: usize) -> Result<u64, Errno> {
        let bytes = u32::from(self.xlen.bytes());
        let word = self.get(block.wrapping_add(bytes * index as u32), bytes)?;
        Ok(word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Addresses, lengths and handles, none of which is valid beyond 32 bits.
    fn words<const COUNT: usize>(&mut self, block: u32) -> Result<[u32; COUNT], Errno> {
        let mut words = [0; COUNT];
        for (index, place) in words.iter_mut().enumerate() {
            *place = saturate(self.word(block, index)?);
        }
        Ok(words)
    }

    fn string(&mut self, address: u32) -> Result<&[u8], Errno> {
        let rest = self.ram.bytes_from(address).ok_or(Errno::BAD_ADDRESS)?;
        let length = rest.iter().position(|&byte| byte == 0).ok_or(Errno::BAD_ADDRESS)?;
        Ok(&self.get(address, length as u32 + 1)?[..length])
    }

    fn path(&mut self, address: u32) -> Result<String, Errno> {
        String::from_utf8(self.string(address)?.to_vec()).map_err(|_| Errno::INVALID)
    }

    fn put_string(&mut self, address: u32, room: u32, text: &str) -> Result<(), Errno> {
        if text.len() >= room as usize {
            return Err(Errno::TOO_LONG);
        }
        self.put(address, &[text.as_bytes(), &[0]].concat())
    }
}

/// What the host remembers between calls.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Host {
    /// A handle is an index plus one, since zero is not a valid handle.
    streams: Vec<Option<Stream>>,
    errno: Errno,
}

impl Host {
    /// Fails only where the interface has no way to tell the program.
    pub fn serve(
        &mut self,
        guest: &mut Guest,
        world: &mut dyn World,
        number: u32,
        parameter: u32,
    ) -> io::Result<Reply> {
        match number {
            WRITE_CHARACTER => world.print(Console::Out, guest.get(parameter, 1).unwrap_or(&[]))?,
            WRITE_STRING => world.print(Console::Out, guest.string(parameter).unwrap_or(&[]))?,
            _ => {
                return Ok(self.try_serve(guest, world, number, parameter).unwrap_or_else(
                    |errno| {
                        self.errno = errno;
                        Reply::Value(u64::MAX)
                    },
                ));
            }
        }
        // The result of these two is unspecified, and this is the one that QEMU gives.
        Ok(Reply::Value(0xdead_beef))
    }

    fn slot(&mut self, handle: u32) -> Result<&mut Option<Stream>, Errno> {
        self.streams.get_mut(handle.wrapping_sub(1) as usize).ok_or(Errno::BAD_HANDLE)
    }

    fn stream(&mut self, handle: u32) -> Result<&mut Stream, Errno> {
        self.slot(handle)?.as_mut().ok_or(Errno::BAD_HANDLE)
    }

    fn try_serve(
        &mut self,
        guest: &mut Guest,
        world: &mut dyn World,
        number: u32,
        block: u32,
    ) -> Result<Reply, Errno> {
        let word_bytes = guest.xlen.bytes();
        let value = match number {
            OPEN => {
                let [name, mode] = guest.words(block)?;
                self.open(world, &guest.path(name)?, mode)?
            }
            CLOSE => {
                let [handle] = guest.words(block)?;
                if self.slot(handle)?.take().ok_or(Errno::BAD_HANDLE)? == Stream::File {
                    world.close(handle);
                }
                0
            }
            READ | WRITE => {
                let [handle, address, length] = guest.words(block)?;
                let moved = match number {
                    READ => self.read(guest, world, handle, address, length),
                    _ => guest.get(address, length).and_then(|it| self.write(world, handle, it)),
                };
                // The result is what is left over, also after a failure.
                length - moved.inspect_err(|&errno| self.errno = errno).unwrap_or(0) as u32
            }
            READ_CHARACTER => {
                let mut byte = [0];
                if world.read_input(&mut byte)? == 0 {
                    return Err(Errno::INPUT_OUTPUT);
                }
                byte[0].into()
            }
            IS_ERROR => (sign_extend(guest.word(block, 0)?, word_bytes) < 0).into(),
            // The streams are the world's, so a run does not depend on where they lead.
            IS_TERMINAL => self.stream(guest.words::<1>(block)?[0]).map(|_| 0)?,
            SEEK => {
                let ([handle], position) = (guest.words(block)?, guest.word(block, 1)?);
                match self.stream(handle)? {
                    Stream::Features(cursor) => cursor.set_position(position),
                    Stream::File => world.seek(handle, position)?,
                    _ => return Err(Errno::CANNOT_SEEK),
                }
                0
            }
            FILE_LENGTH => {
                let [handle] = guest.words(block)?;
                match self.stream(handle)? {
                    Stream::Features(_) => FEATURES.len() as u32,
                    Stream::File => world.length(handle)? as u32,
                    _ => 0,
                }
            }
            TEMPORARY_NAME => {
                let [address, tag, room] = guest.words(block)?;
                guest.put_string(address, room, &world.temporary_name(tag as u8)?).map(|()| 0)?
            }
            REMOVE => {
                let [name] = guest.words(block)?;
                world.remove(&guest.path(name)?).map(|()| 0)?
            }
            RENAME => {
                let [from, _, to] = guest.words(block)?;
                world.rename(&guest.path(from)?, &guest.path(to)?).map(|()| 0)?
            }
            CLOCK => (world.read_clock(guest.nanoseconds) / 10_000_000) as u32,
            TIME => world.seconds_since_1970(),
            ERRNO => self.errno.0,
            COMMAND_LINE => {
                let [address, room] = guest.words(block)?;
                guest.put_string(address, room, world.command_line())?;
                let length = (world.command_line().len() as u64).to_le_bytes();
                let place = block.wrapping_add(word_bytes.into());
                guest.put(place, &length[..word_bytes.into()]).map(|()| 0)?
            }
            EXIT if guest.xlen == Xlen::Rv32 => {
                return Ok(Reply::Exit((block != APPLICATION_EXIT).into()));
            }
            EXIT | EXIT_EXTENDED => {
                let ([reason], status) = (guest.words(block)?, guest.word(block, 1)?);
                return Ok(Reply::Exit(if reason == APPLICATION_EXIT { status as i32 } else { 1 }));
            }
            ELAPSED => {
                let nanoseconds = world.read_clock(guest.nanoseconds);
                guest.put(block, &nanoseconds.to_le_bytes()).map(|()| 0)?
            }
            TICK_FREQUENCY => 1_000_000_000,
            _ => return Ok(Reply::Unsupported),
        };
        Ok(Reply::Value(value.into()))
    }

    /// `mode` counts through `fopen`'s r, rb, r+, r+b, w, wb, w+, w+b, a, ab, a+ and a+b.
    fn open(&mut self, world: &mut dyn World, name: &str, mode: u32) -> Result<u32, Errno> {
        let index = self.streams.iter().position(Option::is_none).unwrap_or(self.streams.len());
        let handle = index as u32 + 1;
        let stream = match (name, mode) {
            (_, 12..) => return Err(Errno::INVALID),
            _ if index == MOST_STREAMS => return Err(Errno::TOO_MANY_FILES),
            (":tt", ..4) => Stream::Stdin,
            (":tt", 4..8) => Stream::Console(Console::Out),
            (":tt", _) => Stream::Console(Console::Error),
            (":semihosting-features", ..2) => Stream::Features(Cursor::new(FEATURES)),
            (":semihosting-features", _) => return Err(Errno::DENIED),
            _ => {
                let (reading, updating) = (mode < 4, mode & 2 != 0);
                let mode = Mode {
                    reads: reading || updating,
                    writes: !reading || updating,
                    truncates: mode / 4 == 1,
                    appends: mode / 4 == 2,
                };
                world.open(handle, name, mode).map(|()| Stream::File)?
            }
        };
        self.streams.resize(self.streams.len().max(index + 1), None);
        self.streams[index] = Some(stream);
        Ok(handle)
    }

    fn read(
        &mut self,
        guest: &mut Guest,
        world: &mut dyn World,
        handle: u32,
        address: u32,
        length: u32,
    ) -> Result<usize, Errno> {
        guest.ram.bytes(address, length).ok_or(Errno::BAD_ADDRESS)?;
        let mut buffer = vec![0; length as usize];
        let count = match self.stream(handle)? {
            Stream::Stdin => world.read_input(&mut buffer)?,
            Stream::Features(cursor) => cursor.read(&mut buffer)?,
            Stream::File => world.read(handle, &mut buffer)?,
            Stream::Console(_) => return Err(Errno::BAD_HANDLE),
        };
        guest.put(address, &buffer[..count]).map(|()| count)
    }

    fn write(&mut self, world: &mut dyn World, handle: u32, bytes: &[u8]) -> Result<usize, Errno> {
        match self.stream(handle)? {
            Stream::Console(console) => world.print(*console, bytes)?,
            Stream::File => world.write(handle, bytes)?,
            Stream::Stdin | Stream::Features(_) => return Err(Errno::BAD_HANDLE),
        }
        Ok(bytes.len())
    }
}
