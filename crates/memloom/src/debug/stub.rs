//! The gdb stub of QEMU or of a board, which knows only physical memory.

use super::memory::{Physical, little_endian};
use super::packets::{self, ACKNOWLEDGEMENT, Message};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

pub struct Stub {
    connection: BufReader<File>,
    /// It hands on the program's output, until QEMU ends.
    console: Option<JoinHandle<()>>,
}

impl Stub {
    pub fn connect(address: &str) -> Result<Self> {
        let stream =
            TcpStream::connect(address).with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self { connection: BufReader::new(OwnedFd::from(stream).into()), console: None })
    }

    /// The machine waits before its first instruction.
    pub fn of_qemu(mut qemu: Command) -> Result<Self> {
        let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
        let socket = directory.path().join("gdb");
        let listener = UnixListener::bind(&socket).context("cannot make a socket for QEMU")?;
        listener.set_nonblocking(true)?;
        let device = format!("socket,id=gdb,path={}", socket.to_string_lossy().replace(',', ",,"));
        qemu.args(["-S", "-chardev", &device, "-gdb", "chardev:gdb"]);
        // Standard input and output are gdb's, and it shows what comes on the third stream. That is
        // a socket, which QEMU could not open by name for the UART.
        let (mut output, pipe) = io::pipe()?;
        qemu.stdin(Stdio::null()).stdout(pipe.try_clone()?).stderr(pipe);
        let mut machine = qemu.spawn().context("cannot run QEMU")?;
        drop(qemu);
        let console = std::thread::spawn(move || drop(io::copy(&mut output, &mut io::stderr())));
        let stream = loop {
            match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                accepted => break accepted?.0,
            }
            if machine.try_wait()?.is_some() {
                let _ = console.join();
                bail!("QEMU did not start");
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        Ok(Self {
            connection: BufReader::new(OwnedFd::from(stream).into()),
            console: Some(console),
        })
    }

    /// Whether the machine ends with this process.
    pub fn is_own(&self) -> bool {
        self.console.is_some()
    }

    /// For a thread that interrupts the program.
    pub fn second_handle(&self) -> io::Result<File> {
        self.connection.get_ref().try_clone()
    }

    /// Waits for the last output of a program that has ended.
    pub fn drain(&mut self) {
        self.console.take().map(JoinHandle::join);
    }

    pub fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        packets::send(self.connection.get_ref(), packet)
    }

    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Message::Packet(reply) = packets::receive(&mut self.connection)? {
                // QEMU does not wait for this behind its last word.
                let _ = self.connection.get_ref().write_all(ACKNOWLEDGEMENT);
                return Ok(packets::expand(&reply));
            }
        }
    }

    /// `None` if it has gone, which the next packet of gdb's will show too.
    pub fn ask(&mut self, packet: &str) -> Option<Vec<u8>> {
        self.send(packet.as_bytes()).and_then(|()| self.receive()).ok()
    }

    /// Returns whether it agreed.
    pub fn order(&mut self, packet: &str) -> bool {
        self.ask(packet).is_some_and(|reply| reply == b"OK")
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> bool {
        self.order(&format!("M{address:x},{:x}:{}", bytes.len(), hex::encode(bytes)))
    }

    pub fn register(&mut self, number: usize) -> Option<u32> {
        Some(little_endian(&hex::decode(self.ask(&format!("p{number:x}"))?).ok()?) as u32)
    }
}

impl Physical for Stub {
    fn read(&mut self, address: u32, length: u32) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        // A stub may give less than it is asked for.
        while let rest @ 1.. = length.saturating_sub(bytes.len() as u32) {
            let reply =
                self.ask(&format!("m{:x},{rest:x}", address.checked_add(length - rest)?))?;
            bytes.extend(hex::decode(reply).ok().filter(|more| !more.is_empty())?);
        }
        Some(bytes)
    }
}
