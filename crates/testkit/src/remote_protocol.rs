//! The packets of gdb's remote serial protocol: `$payload#checksum`, each answered by `+`.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};

pub(crate) struct Connection(BufReader<UnixStream>);

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub(crate) fn send(&mut self, payload: &str) -> Result<()> {
        let packet = format!("${payload}#{:02x}", checksum(payload.as_bytes()));
        Ok(self.0.get_mut().write_all(packet.as_bytes())?)
    }

    pub(crate) fn request(&mut self, payload: &str) -> Result<String> {
        self.send(payload)?;
        let reply = self.receive().with_context(|| format!("QEMU did not answer `{payload}`"))?;
        // Data is in lower case, so it cannot be taken for an error number.
        ensure!(!reply.is_empty() && !reply.starts_with('E'), "QEMU refused `{payload}`: {reply}");
        Ok(reply)
    }

    fn receive(&mut self) -> Result<String> {
        self.0.skip_until(b'$')?;
        let mut payload = Vec::new();
        self.0.read_until(b'#', &mut payload)?;
        ensure!(payload.pop() == Some(b'#'), "the connection was closed");
        let mut digits = [0; 2];
        self.0.read_exact(&mut digits)?;
        ensure!(from_hex(str::from_utf8(&digits)?)? == [checksum(&payload)], "wrong checksum");
        // QEMU does not wait for the acknowledgement of its last packet.
        self.0.get_mut().write_all(b"+").ok();
        Ok(String::from_utf8(payload)?)
    }
}

fn checksum(payload: &[u8]) -> u8 {
    payload.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

pub(crate) fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn from_hex(digits: &str) -> Result<Vec<u8>> {
    let byte_at = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let bytes: Option<_> = (0..digits.len()).step_by(2).map(byte_at).collect();
    bytes.with_context(|| format!("`{digits}` is not hexadecimal"))
}
