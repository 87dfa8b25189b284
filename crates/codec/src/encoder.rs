//! Encodes the constants and initial data of a program.

use crate::machine::Machine;
use crate::{Error, verify};
use memloom_records::Layout;
use memloom_sim::Bus;

const STATE: &str = "__memloom_state";

pub struct Encoder {
    machine: Machine,
    initial_data: Vec<u8>,
}

impl Encoder {
    /// `probe` is the runtime linked by itself. The seed is the first value of `ml_state`.
    pub fn new(probe: &[u8], seed: u64) -> Result<Self, Error> {
        // Encoding a word does not involve the layout.
        let mut encoder =
            Self { machine: Machine::new(probe, Layout::default())?, initial_data: Vec::new() };
        encoder.initial_data = encoder.data().to_vec();
        let machine = &mut encoder.machine;
        machine.memory.store(machine.address(STATE)?, machine.word_bytes(), seed);
        Ok(encoder)
    }

    fn data(&self) -> &[u8] {
        let data = &self.machine.data;
        self.machine.memory.bytes(data.start, data.len() as u32).unwrap_or_default()
    }

    /// The cells of each word, every one of which is checked to decode again.
    pub fn encode(&mut self, address: u32, plain: &[u8]) -> Result<Vec<[u64; 2]>, Error> {
        let bytes = usize::from(self.machine.word_bytes());
        let words = plain
            .chunks(bytes)
            .map(|word| word.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)));
        let addresses = (address..).step_by(bytes);
        words
            .zip(addresses)
            .map(|(value, address)| verify::round_trip(&mut self.machine, value, address))
            .collect()
    }

    /// How the codec's state has changed, by offset in the runtime's data. The program must start
    /// from there, or it would use the same masks and counts again.
    pub fn state_changes(&self) -> Vec<(u32, u8)> {
        let Machine { data, stack, .. } = &self.machine;
        let bytes = (0..).zip(self.data().iter().zip(&self.initial_data));
        let changed = bytes.filter(|(offset, (now, before))| {
            now != before && !stack.contains(&(data.start + offset))
        });
        changed.map(|(offset, (&now, _))| (offset, now)).collect()
    }
}

/// A program's image is encoded by the probe, not by the program's own copy of the codec. The two
/// arguments are probes at different addresses.
pub fn check_ignores_own_address(probe: &[u8], moved: &[u8]) -> Result<(), Error> {
    let behaviour = |probe| {
        let mut encoder = Encoder::new(probe, 0)?;
        let cells = encoder.encode(0x8000_0000, &Vec::from_iter(0..=255))?;
        Ok::<_, Error>((cells, encoder.state_changes()))
    };
    if behaviour(probe)? == behaviour(moved)? { Ok(()) } else { Err(Error::UsesOwnAddress) }
}
