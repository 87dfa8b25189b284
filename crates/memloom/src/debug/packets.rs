//! The framing of gdb's remote protocol. Pipes and TCP lose nothing, so nothing is sent twice.

use std::io::{self, BufRead, Write};

pub const ACKNOWLEDGEMENT: &[u8] = b"+";
pub const INTERRUPT: u8 = 3;

pub enum Message {
    /// With its escapes and repeats as they came.
    Packet(Vec<u8>),
    Interrupt,
}

/// Fails with [`io::ErrorKind::UnexpectedEof`] when the other side has gone.
pub fn receive(input: &mut impl BufRead) -> io::Result<Message> {
    let mut first = [0];
    while first != *b"$" {
        input.read_exact(&mut first)?;
        if first == [INTERRUPT] {
            return Ok(Message::Interrupt);
        }
    }
    let (mut payload, mut checksum) = (Vec::new(), [0; 2]);
    input.read_until(b'#', &mut payload)?;
    input.read_exact(&mut checksum)?;
    payload.pop();
    Ok(Message::Packet(payload))
}

pub fn send(mut output: impl Write, payload: &[u8]) -> io::Result<()> {
    let checksum = payload.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    output.write_all(&[b"$", payload, format!("#{checksum:02x}").as_bytes()].concat())?;
    output.flush()
}

/// Writes out the repeats of a reply.
pub fn expand(reply: &[u8]) -> Vec<u8> {
    const COUNT_OF_ZERO: u8 = 29;
    let (mut expanded, mut bytes) = (Vec::new(), reply.iter());
    while let Some(&byte) = bytes.next() {
        match expanded.last().copied().filter(|_| byte == b'*') {
            Some(last) => {
                let count = bytes.next().map_or(0, |count| count.saturating_sub(COUNT_OF_ZERO));
                expanded.extend(std::iter::repeat_n(last, count.into()));
            }
            None => expanded.push(byte),
        }
    }
    expanded
}

/// Hexadecimal numbers with commas between them.
pub fn numbers<const COUNT: usize>(text: &str) -> Option<[u32; COUNT]> {
    let numbers = text.split(',').map(|digits| u32::from_str_radix(digits, 16).ok());
    numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn repeats_are_those_of_gdbs_manual() {
        assert_eq!(super::expand(b"0* 1"), b"00001");
    }
}
