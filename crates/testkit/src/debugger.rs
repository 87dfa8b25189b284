//! Stops a program on QEMU and changes its memory from outside, as a particle would.

use std::io::ErrorKind;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::qemu::escape_option_value;
use crate::remote_protocol::{Connection, from_hex, to_hex};
use crate::tool::Running;
use crate::{Output, Tool};

/// QEMU's packets hold 4096 characters, two for each byte.
const BYTES_PER_PACKET: usize = 1024;

/// On RV64, their lower halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub x: [u32; 32],
    pub pc: u32,
}

impl Registers {
    pub fn sp(&self) -> u32 {
        self.x[2]
    }

    /// `a0` to `a7`.
    pub fn argument(&self, index: usize) -> u32 {
        self.x[10..18][index]
    }
}

/// A stopped machine, from [`Qemu::debug`](crate::Qemu::debug). Its reads and writes are raw:
/// they reach one cell and go through no codec.
pub struct Debugger {
    qemu: Running,
    connection: Connection,
}

impl Debugger {
    pub(crate) fn start(qemu: Tool) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let socket = directory.path().join("gdb");
        let listener = UnixListener::bind(&socket)?;
        let path = escape_option_value(&socket.to_string_lossy());
        let device = format!("socket,id=gdb,path={path}");
        let mut qemu = qemu.args(["-S", "-chardev", &device, "-gdb", "chardev:gdb"]).start()?;
        let stream = accept(&listener, &mut qemu)?;
        stream.set_read_timeout(Some(qemu.timeout))?;
        Ok(Self { qemu, connection: Connection::new(stream) })
    }

    /// Runs at least one instruction, and stops before the one at `address`.
    pub fn run_to(&mut self, address: u32) -> Result<Registers> {
        self.run_to_nth(address, 1)
    }

    /// Like [`Self::run_to`], `count` times over.
    pub fn run_to_nth(&mut self, address: u32, count: u32) -> Result<Registers> {
        self.connection.request(&format!("Z0,{address:x},2"))?;
        for hit in 1..=count {
            // A step passes the breakpoint that the machine may be standing on.
            if self.step()?.pc != address {
                self.resume("c").with_context(|| format!("no visit {hit} to {address:#x}"))?;
            }
        }
        self.connection.request(&format!("z0,{address:x},2"))?;
        self.registers()
    }

    /// Runs one instruction.
    pub fn step(&mut self) -> Result<Registers> {
        self.resume("s")?;
        self.registers()
    }

    pub fn registers(&mut self) -> Result<Registers> {
        let bytes = from_hex(&self.connection.request("g")?)?;
        // The integer registers and the pc, of either width.
        let width = bytes.len() / 33;
        ensure!(width == 4 || width == 8, "QEMU sent {} bytes of registers", bytes.len());
        let register = |number: usize| u32::from_le_bytes(bytes.as_chunks().0[number * width / 4]);
        Ok(Registers { x: std::array::from_fn(register), pc: register(32) })
    }

    pub fn read(&mut self, address: u32, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let start = address as usize + bytes.len();
            let count = BYTES_PER_PACKET.min(length - bytes.len());
            bytes.extend(from_hex(&self.connection.request(&format!("m{start:x},{count:x}"))?)?);
        }
        Ok(bytes)
    }

    pub fn read_word(&mut self, address: u32) -> Result<u32> {
        Ok(u32::from_le_bytes(self.read(address, 4)?.as_slice().try_into()?))
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        for (index, chunk) in bytes.chunks(BYTES_PER_PACKET).enumerate() {
            let start = address as usize + index * BYTES_PER_PACKET;
            self.connection.request(&format!("M{start:x},{:x}:{}", chunk.len(), to_hex(chunk)))?;
        }
        Ok(())
    }

    /// Flips bit number `bit` of the little-endian datum at `address`.
    pub fn flip_bit(&mut self, address: u32, bit: u32) -> Result<()> {
        let address = address + bit / 8;
        let byte = self.read(address, 1)?[0];
        self.write(address, &[byte ^ (1 << (bit % 8))])
    }

    /// Lets the program run to its end.
    pub fn finish(mut self) -> Result<Output> {
        self.connection.send("c")?;
        self.qemu.finish()
    }

    fn resume(&mut self, command: &str) -> Result<()> {
        let reply = self.connection.request(command)?;
        if !reply.starts_with(['S', 'T']) {
            bail!("the program ended: {}", self.qemu.finish()?);
        }
        Ok(())
    }
}

/// Waits for QEMU to connect, but not for one that has refused to start.
fn accept(listener: &UnixListener, qemu: &mut Running) -> Result<UnixStream> {
    listener.set_nonblocking(true)?;
    let deadline = Instant::now() + qemu.timeout;
    loop {
        match listener.accept() {
            Ok((stream, _)) => return Ok(stream),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        if qemu.has_ended()? || Instant::now() > deadline {
            bail!("QEMU did not connect: {}", qemu.finish()?);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
