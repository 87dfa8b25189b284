//! Finds code that would no longer be right once its instructions have moved apart.

use super::decode::{Code, Kind, Source, Unit};
use super::graph::SectionGraph;
use super::records::Coverage;
use super::{Refusal, Weaving};
use crate::elf::Object;
use crate::moves::Place;
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_weaver::RegisterSet;
use object::elf;

#[rustfmt::skip]
const ADDITIONS: [Op; 15] = [
    Op::Add, Op::Addi, Op::Sub, Op::Addw, Op::Addiw, Op::Subw, Op::Or, Op::Ori, Op::AddUw,
    Op::Sh1add, Op::Sh2add, Op::Sh3add, Op::Sh1addUw, Op::Sh2addUw, Op::Sh3addUw,
];

pub fn vet(
    object: &Object,
    code: &Code,
    graph: &SectionGraph,
    coverage: &Coverage,
    weaving: Weaving,
) -> Result<(), Refusal> {
    let refuse = |offset, reason: &str| Err(Refusal { offset, reason: reason.to_owned() });
    if let Some(offset) = graph.stray_target {
        return refuse(offset, "a jump leads here, to data or into the middle of an instruction");
    }
    let takes_gp = match weaving {
        Weaving::Codec { .. } => "uses the register gp, which encoded memory needs",
        Weaving::Hooks(_) => "uses the register gp, which --hook-level=machine needs",
    };
    for function in &graph.functions {
        let mut addresses =
            CodeAddresses { exact: Register::RA.into(), computed: RegisterSet::NONE };
        let mut gp = GlobalPointer::default();
        for unit in code.units[function.clone()].iter().filter(|unit| unit.source != Source::Woven)
        {
            if unit.peek().is_some() && matches!(weaving, Weaving::Codec { .. }) {
                return refuse(unit.offset, "a custom instruction cannot access encoded memory");
            }
            let Kind::Single(instruction) = unit.kind else { continue };
            let place = Place { section: code.section, offset: unit.offset };
            let may_compute = unit.source == Source::Foreign && coverage.is_compiled(place);
            let reason = relocation_problem(object, code, unit, instruction)
                .or_else(|| (!gp.allows(object, code, unit, instruction)).then_some(takes_gp))
                .or_else(|| {
                    let problem = addresses.follow(object, code, unit, instruction);
                    problem.filter(|_| !may_compute || has_narrow_distances(object, code))
                });
            if let Some(reason) = reason {
                return refuse(unit.offset, &format!("`{instruction}` {reason}"));
            }
        }
    }
    Ok(())
}

/// Whether a table holds distances in the code in so few bits that they could overflow unnoticed.
fn has_narrow_distances(object: &Object, code: &Code) -> bool {
    let loaded = object.sections.iter().filter(|it| it.is_loaded() && it.name != ".eh_frame");
    loaded.flat_map(|section| &section.relocations).any(|relocation| {
        matches!(relocation.kind, elf::R_RISCV_ADD8 | elf::R_RISCV_ADD16)
            && Place::of(object, relocation).is_some_and(|place| place.section == code.section)
    })
}

fn relocation_problem(
    object: &Object,
    code: &Code,
    unit: &Unit,
    instruction: Instruction,
) -> Option<&'static str> {
    let relocation = code.relocation(object, unit)?;
    let suits = match relocation.kind {
        elf::R_RISCV_BRANCH | elf::R_RISCV_RVC_BRANCH => instruction.op.format() == Format::Branch,
        elf::R_RISCV_JAL | elf::R_RISCV_RVC_JUMP => instruction.op == Op::Jal,
        elf::R_RISCV_LO12_I | elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_TPREL_LO12_I => {
            matches!(instruction.op.format(), Format::Immediate | Format::Indexed)
        }
        elf::R_RISCV_LO12_S | elf::R_RISCV_PCREL_LO12_S | elf::R_RISCV_TPREL_LO12_S => {
            instruction.op.format() == Format::Store
        }
        elf::R_RISCV_HI20
        | elf::R_RISCV_PCREL_HI20
        | elf::R_RISCV_TPREL_HI20
        | elf::R_RISCV_GOT_HI20
        | elf::R_RISCV_TLS_GOT_HI20
        | elf::R_RISCV_TLS_GD_HI20 => instruction.op.format() == Format::Upper,
        elf::R_RISCV_TPREL_ADD => instruction.op == Op::Add,
        _ => false,
    };
    (!suits || relocation.offset != unit.offset)
        .then_some("has a kind of relocation that is not supported")
}

/// `gp` holds D. Code may set it up as start-up code does, save it and restore it, all of which
/// then leave it at D. So nothing may depend on a value that was put there.
#[derive(Default)]
struct GlobalPointer {
    /// Going through a function in the order of its text, it has been given a value that it lost.
    was_replaced: bool,
}

impl GlobalPointer {
    fn allows(
        &mut self,
        object: &Object,
        code: &Code,
        unit: &Unit,
        instruction: Instruction,
    ) -> bool {
        let symbol = code.relocation(object, unit).map(|each| &object.symbols[each.symbol]);
        let is_set_up = unit.sets_gp()
            && symbol.is_some_and(|symbol| match instruction.op {
                Op::Addi => instruction.rs1 == Register::GP,
                _ => symbol.name == "__global_pointer$",
            });
        let only_moves = match instruction.op.memory() {
            Some(Memory::Load { bytes, .. } | Memory::Store { bytes }) => {
                bytes == object.xlen.bytes() && instruction.rs1 != Register::GP
            }
            _ => symbol.is_none() && is_move(instruction) && !unit.sets_gp(),
        };
        let is_read = instruction.reads().any(|register| register == Register::GP);
        let is_harmless = is_set_up
            || !is_read && !unit.sets_gp()
            || only_moves && !(is_read && self.was_replaced);
        if unit.sets_gp() {
            self.was_replaced = !is_set_up;
        } else if !unit.falls_through() && !unit.is_short_transfer() {
            self.was_replaced = false;
        }
        is_harmless
    }
}

fn is_move(instruction: Instruction) -> bool {
    match instruction.op {
        Op::Addi => instruction.imm == 0,
        Op::Add => instruction.reads().any(|register| register == Register::ZERO),
        _ => false,
    }
}

/// Which registers hold addresses of code, going through a function in the order of its text.
struct CodeAddresses {
    exact: RegisterSet,
    /// Such an address plus something, which assumes sizes of instructions.
    computed: RegisterSet,
}

impl CodeAddresses {
    fn follow(
        &mut self,
        object: &Object,
        code: &Code,
        unit: &Unit,
        instruction: Instruction,
    ) -> Option<&'static str> {
        let relocation = code.relocation(object, unit);
        let reads: RegisterSet = instruction.reads().collect();
        let [reads_exact, reads_computed] =
            [self.exact, self.computed].map(|set| !(set & reads).is_empty());
        if instruction.op == Op::Jalr
            && (reads_computed || relocation.is_none() && instruction.imm != 0)
        {
            return Some("jumps to an address that is computed from the sizes of instructions");
        }
        let names_code = relocation
            .filter(|each| !matches!(each.kind, elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_GOT_HI20))
            .and_then(|relocation| Place::of(object, relocation))
            .is_some_and(|place| object.sections[place.section].is_code());
        let is_copy = is_move(instruction) || instruction.op == Op::Addi && relocation.is_some();
        let (exact, computed) = match instruction.op {
            Op::Jal | Op::Jalr => (true, false),
            Op::Lui | Op::Auipc => {
                (names_code || instruction.op == Op::Auipc && relocation.is_none(), false)
            }
            _ if is_copy => (reads_exact || names_code, reads_computed),
            op if ADDITIONS.contains(&op) => (false, reads_exact || reads_computed),
            _ => (false, false),
        };
        if let Some(result) = instruction.writes() {
            let set =
                |set: RegisterSet, holds: bool| if holds { set | result } else { set - result };
            (self.exact, self.computed) = (set(self.exact, exact), set(self.computed, computed));
        }
        None
    }
}
