//! Refuses a program whose own trap handler would take the traps of emulated instructions.

use anyhow::{Result, ensure};
use memloom_audit::{Line, Listing};
use memloom_records::instructions::{ASSEMBLY_TRAP_ENTRY, EMULATOR, TRAP_FILTER, TRAP_RESTORE};
use memloom_riscv::{Op, Register};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind};

const MRET: [u8; 4] = 0x3020_0073u32.to_le_bytes();
const IN_THE_EMULATOR: usize = 2;
const MSTATUS: i32 = 0x300;
const MEPC: i32 = 0x341;

/// The compiler has seen to a function that calls the emulator first. Any other that returns from
/// a trap is in assembly or from another compiler, and needs the program's word.
pub fn check(elf: &object::File, listing: impl FnOnce() -> Result<Listing>) -> Result<()> {
    let address = |name| elf.symbol_by_name(name).map(|symbol| symbol.address() as u32);
    let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
    let words = code.flat_map(|section| section.data().unwrap_or_default().windows(4).step_by(2));
    let is_emulating = elf.kind() != ObjectKind::Relocatable && address(EMULATOR).is_some();
    if !is_emulating || words.filter(|&word| word == MRET).count() <= IN_THE_EMULATOR {
        return Ok(());
    }
    let listing = listing()?;
    let function_of = |line: &Line| {
        let function = listing.function_at(line.address)?;
        (line.address < function.address.saturating_add(function.size)).then_some(function)
    };
    let (filter, restore) = (address(TRAP_FILTER), address(TRAP_RESTORE));
    let callers = listing.lines.array_windows().filter(|[previous, line]| {
        line.target(Some(previous)).is_some_and(|target| [filter, restore].contains(&Some(target)))
    });
    let prepared: Vec<_> = callers.filter_map(|[_, line]| function_of(line)).collect();
    let has_word = address(ASSEMBLY_TRAP_ENTRY).is_some();
    for (index, line) in listing.lines.iter().enumerate() {
        if line.instruction().is_none_or(|instruction| instruction.op != Op::Mret) {
            continue;
        }
        let function = function_of(line);
        let place = match function {
            Some(function) if [EMULATOR, TRAP_FILTER].contains(&&*function.name) => continue,
            Some(function) => format!("`{}`", function.name),
            None => format!("the code at {:#010x}", line.address),
        };
        ensure!(
            has_word || function.is_some_and(|function| prepared.contains(&function)),
            "{place} is a trap handler that memloom did not compile, so it would take the traps that emulate instructions: start it with ML_TRAP_ENTRY from <memloom/instructions.h>, or use --no-emulation if the core has them"
        );
        ensure!(
            !has_word || !relies_on_callee(&listing.lines[..index], [filter, restore]),
            "{place} returns from a trap behind a call, in which an emulated instruction would overwrite mepc and mstatus: put ML_TRAP_RESTORE behind the call"
        );
    }
    Ok(())
}

/// Whether the straight code that ends these lines needs its last call to leave `mepc` and
/// `mstatus` alone. Calls of the emulator's routines do not count, nor do those of a codec.
fn relies_on_callee(lines: &[Line], routines: [Option<u32>; 2]) -> bool {
    let mut needed = vec![MEPC, MSTATUS];
    for [previous, line] in lines.array_windows().rev() {
        let Some(instruction) = line.instruction().filter(|_| line.origin.is_none()) else {
            continue;
        };
        match (instruction.op, instruction.rd) {
            (Op::Jal | Op::Jalr | Op::Mret, Register::ZERO) => break,
            (Op::Jal | Op::Jalr, _) => {
                let is_routine =
                    line.target(Some(previous)).is_some_and(|it| routines.contains(&Some(it)));
                return !is_routine && !needed.is_empty();
            }
            (Op::Csrrw, Register::ZERO) => needed.retain(|&csr| csr != instruction.imm),
            (Op::Csrrs, _) if instruction.imm == MEPC => needed.push(MEPC),
            _ => {}
        }
    }
    false
}
