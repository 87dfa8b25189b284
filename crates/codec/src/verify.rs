//! Tests what a policy claims, on samples. The link tests every word of the image again.

use crate::machine::Machine;
use crate::{Error, Settings};
use memloom_riscv::{Memory, Op};

const SAMPLE_COUNT: usize = 4096;
/// Changes when code woven by an earlier memloom can no longer be linked.
const CONVENTION_VERSION: u8 = 1;

pub fn round_trip(machine: &mut Machine, value: u64, address: u32) -> Result<[u64; 2], Error> {
    let cells = machine.encode(value, address)?;
    let outcome = match machine.decode(cells, address) {
        Ok(decoded) if decoded == value => return Ok(cells),
        Ok(decoded) => format!("which decodes to {decoded:#010x}"),
        Err(mishap) => format!("on which ml_decode {mishap}"),
    };
    Err(Error::NotUndone { value, address, cells, outcome })
}

pub fn round_trips(machine: &mut Machine) -> Result<(), Error> {
    machine
        .samples(SAMPLE_COUNT)
        .try_for_each(|(value, address)| round_trip(machine, value, address).map(drop))
}

/// What each value of a byte becomes in the two cells, going by the lowest byte of a word.
fn byte_codes(machine: &mut Machine) -> Result<Vec<[u8; 2]>, Error> {
    let addresses = machine.samples(256).map(|(_, address)| address);
    let code = |(byte, address)| Ok(machine.encode(byte, address)?.map(|cell| cell as u8));
    (0..).zip(addresses).map(code).collect()
}

/// Each byte of a cell depends only on that byte of the value, in the same way everywhere.
pub fn bytewise(machine: &mut Machine) -> Result<(), Error> {
    let (codes, width) = (byte_codes(machine)?, usize::from(machine.word_bytes()));
    for (value, address) in machine.samples(SAMPLE_COUNT) {
        let cells = machine.encode(value, address)?;
        let by_bytes = [0, 1].map(|cell| {
            let coded = value
                .to_le_bytes()
                .into_iter()
                .take(width)
                .map(|byte| codes[usize::from(byte)][cell]);
            coded.rfold(0, |word, byte| word << 8 | u64::from(byte))
        });
        if cells != by_bytes {
            return Err(Error::NotBytewise(format!(
                "at address {address:#010x}, {value:#010x} is encoded as {{{:#010x}, {:#010x}}}, \
                 and its bytes one by one, elsewhere, as {{{:#010x}, {:#010x}}}",
                cells[0], cells[1], by_bytes[0], by_bytes[1]
            )));
        }
    }
    Ok(())
}

/// Whether extending two narrow cells as `load` does gives the cells of the extended value.
pub fn commutes_with_extension(machine: &mut Machine, load: Op) -> Result<bool, Error> {
    let signed = matches!(load.memory(), Some(Memory::Load { signed: true, .. }));
    let filler = |byte: u8| if signed && byte >= 0x80 { 0xff } else { 0 };
    let codes = byte_codes(machine)?;
    Ok((0..=255)
        .zip(&codes)
        .all(|(byte, code)| code.map(filler) == codes[usize::from(filler(byte))]))
}

/// A digest of what the codec does with valid and with damaged cells. Unlike one of its text or
/// its code, it is the same for a copy of a policy, and on every variant of an architecture.
pub fn fingerprint(
    machine: &mut Machine,
    is_bytewise: bool,
    settings: Settings,
) -> Result<String, Error> {
    let mut digest = blake3::Hasher::new();
    let flags = [is_bytewise, settings.plain_constants, settings.checks_everything];
    digest.update(&[CONVENTION_VERSION, machine.word_bytes()]).update(&flags.map(u8::from));
    let bits = 8 * usize::from(machine.word_bytes());
    for ((value, address), bit) in machine.samples(1024).zip((0..2 * bits).cycle()) {
        let mut cells = machine.encode(value, address)?;
        digest.update(cells.map(u64::to_le_bytes).as_flattened());
        cells[bit / bits] ^= 1 << (bit % bits);
        digest.update(&machine.decode(cells, address).map_or(u128::MAX, u128::from).to_le_bytes());
    }
    Ok(digest.finalize().to_hex()[..16].to_owned())
}
