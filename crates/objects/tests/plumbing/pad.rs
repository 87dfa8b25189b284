//! A stand-in for the rewriter. The code that it makes links, but does not run.

use std::collections::BTreeMap;

use memloom_objects::Error;
use memloom_objects::elf::{Object, Relocation, Section, Symbol};
use memloom_objects::moves::{Moves, follow_moves};
use object::elf::{R_RISCV_CALL, R_RISCV_CALL_PLT, R_RISCV_RELAX};

const SHORT_NOP: [u8; 2] = [0x01, 0x00];
/// `auipc ra, 0` and `jalr ra`.
const CALL: [u8; 8] = [0x97, 0, 0, 0, 0xe7, 0x80, 0, 0];

/// What to put after an instruction.
#[derive(Default)]
pub struct Padding {
    pub nops: usize,
    /// The linker shortens these again.
    pub calls: usize,
}

impl Padding {
    /// Outgrows each width of field now and then, and 16 bits once in `rarity` instructions.
    pub fn random(random: &mut fastrand::Rng, rarity: u32) -> Padding {
        let nops = match random.u32(..20) {
            _ if random.u32(..rarity) == 0 => random.usize(32_700..33_000),
            0 => random.usize(..200),
            1..8 => random.usize(..8),
            _ => 0,
        };
        Padding { nops, calls: usize::from(random.u32(..5) == 0) }
    }
}

/// Pads all code. Each instruction, and each section's end, gets a symbol that is named after where
/// it was, and is placed without the help of `Moves`.
pub fn pad(
    object: &mut Object,
    file: usize,
    mut padding: impl FnMut() -> Padding,
) -> Result<(), Error> {
    let mut padded = BTreeMap::new();
    for (index, section) in object.sections.iter().enumerate() {
        if section.is_code() && !section.data.is_empty() {
            padded.insert(index, pad_section(section, &mut padding));
        }
    }
    let moved = padded.iter().map(|(&index, code)| (index, Moves::new(code.points.clone())));
    let moved: BTreeMap<_, _> = moved.collect();
    // The baseline must not depend on what is being tested.
    if padded.values().flat_map(|code| &code.points).any(|(old, new)| old != new) {
        follow_moves(object, &moved)?;
    }

    for (index, PaddedCode { data, points, calls }) in padded {
        for (old, new) in points {
            let name = format!("@{file}.{index}+{old:#x}");
            object.add_symbol(Symbol {
                name,
                section: Some(index),
                value: new,
                ..Symbol::default()
            });
        }
        // Branches would be out of range now, so only calls keep a relocation.
        let symbol = object.add_label(index, 0);
        let relocations = calls.into_iter().flat_map(|offset| {
            [(R_RISCV_CALL_PLT, symbol), (R_RISCV_RELAX, 0)].map(|(kind, symbol)| Relocation {
                offset,
                kind,
                symbol,
                addend: 0,
            })
        });
        object.sections[index].relocations = relocations.collect();
        object.sections[index].data = data;
    }
    Ok(())
}

#[derive(Default)]
struct PaddedCode {
    data: Vec<u8>,
    points: Vec<(u32, u32)>,
    calls: Vec<u32>,
}

fn pad_section(section: &Section, padding: &mut impl FnMut() -> Padding) -> PaddedCode {
    let calls = section.relocations.iter();
    let calls = calls.filter(|next| matches!(next.kind, R_RISCV_CALL | R_RISCV_CALL_PLT));
    let calls: Vec<usize> = calls.map(|call| call.offset as usize).collect();
    let mut code = PaddedCode::default();
    let mut old = 0;
    while old < section.data.len() {
        code.points.push((old as u32, code.data.len() as u32));
        let size = if calls.contains(&old) {
            code.calls.push(code.data.len() as u32);
            CALL.len()
        } else if section.data[old] & 3 == 3 {
            4
        } else {
            2
        };
        code.data.extend(&section.data[old..old + size]);
        old += size;
        let Padding { nops, calls } = padding();
        code.data.extend(SHORT_NOP.repeat(nops));
        for _ in 0..calls {
            code.calls.push(code.data.len() as u32);
            code.data.extend(CALL);
        }
    }
    code.points.push((old as u32, code.data.len() as u32));
    // Keeps this section's end apart from the next one's start.
    code.data.extend(SHORT_NOP);
    code
}
