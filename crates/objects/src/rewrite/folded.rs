//! Without linker relaxation, the assembler itself works out the distances within a section, and
//! leaves no relocation. This gives each `auipc` and its users theirs back.

use super::Refusal;
use super::decode::{Code, Kind, Unit};
use crate::elf::{Object, Relocation};
use memloom_riscv::{Format, Instruction, Op};
use object::elf;

pub fn relocate_distances(object: &mut Object, code: &mut Code) -> Result<(), Refusal> {
    let (mut added, mut calls) = (Vec::new(), Vec::new());
    for (index, unit) in code.units.iter().enumerate() {
        let Some(high) = unit.instruction().filter(|each| each.op == Op::Auipc) else { continue };
        if code.relocation(object, unit).is_some() {
            continue;
        }
        let mut users = Vec::new();
        for later in code.units[index + 1..].iter().take(64) {
            let Some(instruction) = later.instruction() else { break };
            if instruction.reads().any(|register| register == high.rd) {
                users.push((later, instruction));
            }
            if instruction.writes() == Some(high.rd) || later.link().is_some() {
                break;
            }
        }
        let takes_low = |(user, low): &(&Unit, Instruction)| {
            let has_offset =
                low.op == Op::Addi || matches!(low.op.format(), Format::Indexed | Format::Store);
            has_offset
                && low.rs1 == high.rd
                && user.length == 4
                && low.imm == users[0].1.imm
                && code.relocation(object, user).is_none()
        };
        let adds_offset = users.iter().any(|(_, low)| low.imm != 0);
        if high.imm == 0 && !adds_offset {
            // It only reads the pc, which stays right.
            continue;
        }
        let target = users
            .first()
            .map(|(_, low)| unit.offset.wrapping_add_signed(high.imm.wrapping_add(low.imm)));
        let size = object.sections[code.section].data.len() as u32;
        let Some(target) = target.filter(|&target| target <= size && users.iter().all(takes_low))
        else {
            let reason = "it computes an address from the pc and a constant that has no relocation"
                .to_owned();
            return Err(Refusal { offset: unit.offset, reason });
        };
        let mut add = |offset, kind, target| {
            added.push(Relocation {
                offset,
                kind,
                symbol: object.add_label(code.section, target),
                addend: 0,
            });
        };
        if let [(user, low)] = users[..]
            && low.op == Op::Jalr
            && user.offset == unit.offset + 4
        {
            add(unit.offset, elf::R_RISCV_CALL_PLT, target);
            calls.push((unit.offset, Kind::Pair { scratch: high.rd, link: low.rd }));
            continue;
        }
        add(unit.offset, elf::R_RISCV_PCREL_HI20, target);
        for (user, low) in users {
            let is_store = low.op.format() == Format::Store;
            add(
                user.offset,
                if is_store { elf::R_RISCV_PCREL_LO12_S } else { elf::R_RISCV_PCREL_LO12_I },
                unit.offset,
            );
        }
    }
    let mut calls = calls.into_iter().peekable();
    code.units.dedup_by(|_, high| {
        let call = calls.next_if(|&(offset, _)| offset == high.offset);
        call.inspect(|&(_, pair)| (high.kind, high.length) = (pair, 8)).is_some()
    });
    if !added.is_empty() {
        object.sections[code.section].relocations.extend(added);
        code.index_relocations(object);
    }
    Ok(())
}
