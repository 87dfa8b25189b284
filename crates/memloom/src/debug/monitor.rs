//! `monitor memloom ...`, on which the commands of `memloom.gdb` stand.

use super::memory::{Physical, View, Word, is_encoded};
use super::stub::Stub;
use crate::link::memories::parse_number;
use anyhow::{Context, Result, bail, ensure};
use memloom_inject::Program;

const WORDS_SHOWN: u32 = 256;

pub enum Order {
    Cells { address: u32, length: u32 },
    Flip { address: u32, bit: u32, is_second: bool },
    Raw(bool),
}

impl Order {
    pub fn parse(line: &str) -> Result<Self> {
        let number = |word: &str| {
            let number = parse_number(word).and_then(|number| u32::try_from(number).ok());
            number.with_context(|| format!("`{word}` is not a number of 32 bits"))
        };
        Ok(match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["cells", address, length] => {
                Self::Cells { address: number(address)?, length: number(length)? }
            }
            ["flip", address, bit, cell @ ("1" | "2")] => {
                Self::Flip { address: number(address)?, bit: number(bit)?, is_second: cell == "2" }
            }
            ["raw", switch @ ("on" | "off")] => Self::Raw(switch == "on"),
            _ => bail!("expected `cells ADDRESS LENGTH`, `flip ADDRESS BIT 1|2` or `raw on|off`"),
        })
    }

    /// Returns what to print.
    pub fn obey(self, program: &Program, stub: &mut Stub, is_raw: &mut bool) -> Result<String> {
        let cells_at = |address| program.cells.as_ref().filter(|cells| is_encoded(cells, address));
        match self {
            Self::Raw(is_on) => *is_raw = is_on,
            Self::Flip { address, bit, is_second } => {
                let address = address.saturating_add(bit / 8);
                let place = match cells_at(address) {
                    Some(cells) => cells.of(address)[usize::from(is_second)],
                    None if is_second => bail!("{address:#010x} is plain, and has no second cell"),
                    None => address,
                };
                let has_flipped = stub
                    .read(place, 1)
                    .is_some_and(|old| stub.write(place, &[old[0] ^ 1 << (bit % 8)]));
                ensure!(has_flipped, "cannot change the byte at {place:#010x}");
            }
            Self::Cells { address, length } => {
                let view = cells_at(address).and_then(|_| View::new(program, stub));
                return describe(
                    view.with_context(|| format!("{address:#010x} is plain"))?,
                    address,
                    length,
                );
            }
        }
        Ok(String::new())
    }
}

fn describe(mut view: View, address: u32, length: u32) -> Result<String> {
    let (bytes, mut text) = (view.word_bytes, String::new());
    let number = |number: u64| format!("{number:#0width$x}", width = 2 + 2 * bytes as usize);
    let mut words =
        (address - address % bytes..address.saturating_add(length)).step_by(bytes as usize);
    for word in words.by_ref().take(WORDS_SHOWN as usize) {
        let found = view.stored(word).zip(view.decode(word));
        let ([first, second], verdict) =
            found.with_context(|| format!("cannot read {word:#010x}"))?;
        let verdict = match verdict {
            Word::Sound(value) => format!("value {}", number(value)),
            Word::Repairable(value) => format!("damaged, but repairable to {}", number(value)),
            Word::Damaged => "damaged".to_owned(),
        };
        let ([at, other], first, second) = (view.cells.of(word), number(first), number(second));
        text +=
            &format!("{word:#010x}: {first} at {at:#010x}, {second} at {other:#010x}: {verdict}\n");
    }
    Ok(text + words.next().map_or("", |_| "...\n"))
}
