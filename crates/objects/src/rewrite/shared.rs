//! The routines that accesses call in place of having their own code.
//!
//! Each starts as one plain access and a return, and is woven like any other code. Each has a section,
//! so that the linker keeps only those that are called.

use super::records::Writer;
use super::{Options, Owner, Weaving, rewrite};
use crate::Error;
use crate::elf::{Object, Section, Symbol};
use memloom_records::{Claim, Origin, symbols};
use memloom_riscv::target::{RiscV, shared_routine};
use memloom_riscv::{Format, Instruction, Op, Register, compress};
use memloom_weaver::{Codec, Immediate, RegisterSet, Target};
use object::elf;

/// One name for all, which keeps them together and in order under any script.
const SECTION: &str = ".text.memloom.shared";

/// `flags` are those of the ELF header, as the architecture's other objects have them.
pub fn shared_routines(target: &RiscV, codec: &Codec<Op>, flags: u32) -> Result<Object, Error> {
    let (xlen, zero) = (target.isa.xlen, Register::ZERO);
    let (sections, symbols) = (vec![Section::default()], vec![Symbol::default()]);
    let mut object = Object { xlen, flags, sections, symbols };
    let is_compressed = flags & elf::EF_RISCV_RVC.0 != 0;
    let add = |object: &mut Object, name: &str, data: Vec<u8>| {
        let size = data.len() as u32;
        let kind = elf::STT_FUNC;
        let section = object.add_section(Section {
            flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            align: if is_compressed { 2 } else { 4 },
            data,
            ..Section::unloaded(SECTION)
        });
        object.add_symbol(Symbol { section: Some(section), size, kind, ..Symbol::undefined(name) });
        section
    };
    let [link, address, scratch @ ..] =
        &target.routine_registers()[..codec.routine_register_count(target)]
    else {
        unreachable!("a routine has a link and an address")
    };
    let back = Instruction::new(Op::Jalr, zero, (*link).into(), zero, 0);
    let back = match compress(back, xlen).filter(|_| is_compressed) {
        Some(half) => half.to_le_bytes().to_vec(),
        None => back.to_word(xlen).unwrap_or_default().to_le_bytes().to_vec(),
    };
    let dead = scratch.iter().copied().collect::<RegisterSet>().0;

    let (mut records, mut routines) = (Writer::new(&mut object), Vec::new());
    // A linker may fold equal sections, so each bound has code that nothing else has.
    let bound = |object: &mut Object, index: usize| {
        let mark = Instruction::new(Op::Addi, zero, zero, zero, 0x6d0 + index as i32);
        let code = [mark, Instruction::new(Op::Unimp, zero, zero, zero, 0)];
        let code =
            code.iter().flat_map(|each| each.to_word(xlen).unwrap_or_default().to_le_bytes());
        add(object, symbols::SHARED_BOUNDS[index], code.collect())
    };
    routines.push(bound(&mut object, 0));
    for &op in codec.operations() {
        for data in Register::all() {
            let (rd, rs2) = if op.format() == Format::Store { (zero, data) } else { (data, zero) };
            let access = Instruction::new(op, rd, (*address).into(), rs2, 0);
            let call = target.call_routine(&access.symbolic(Immediate::Number(0)));
            let Some(Immediate::Routine(word)) = call.map(|call| call.immediate) else { continue };
            let code = [&word.to_le_bytes()[..], &back].concat();
            let section = add(&mut object, &shared_routine(word), code);
            let range = [0, 4].map(|offset| object.add_label(section, offset));
            let note = Claim::Noted { dead, flags: Claim::NO_DEVICE | Claim::DIVISIBLE };
            records.add(&mut object, note, Origin::Outlined, range);
            routines.push(section);
        }
    }
    routines.push(bound(&mut object, 1));

    let options = Options {
        target,
        weaving: Weaving::Codec { codec, drops_optional_checks: false },
        custom: &[],
        name: "the shared routines",
        owner: Owner::Program,
        reserved: RegisterSet::NONE,
        boot_at: None,
    };
    rewrite(&mut object, &options)?;
    for section in routines {
        records.add_whole(&mut object, Claim::Woven, Origin::Outlined, section);
    }
    Ok(object)
}
