//! Refuses a program whose own trap handler would take the traps of emulated instructions.

use anyhow::{Result, bail};
use memloom_audit::Line;
use memloom_records::instructions::{ASSEMBLY_TRAP_ENTRY, EMULATOR, TRAP_FILTER, TRAP_RESTORE};
use memloom_riscv::Op;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use std::path::Path;

const MRET: [u8; 4] = 0x3020_0073u32.to_le_bytes();
const IN_THE_EMULATOR: usize = 2;

/// The compiler has seen to a function that calls the emulator's routines. Any other that returns
/// from a trap is in assembly or from another compiler, and needs the program's word.
pub fn check(program: &[u8], name: &Path) -> Result<()> {
    // With `--oformat=binary` there is nothing to go by.
    let Ok(elf) = object::File::parse(program) else { return Ok(()) };
    let address = |name| elf.symbol_by_name(name).map(|symbol| symbol.address());
    let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
    let words = code.flat_map(|section| section.data().unwrap_or_default().windows(4).step_by(2));
    if address(EMULATOR).is_none()
        || address(ASSEMBLY_TRAP_ENTRY).is_some()
        || words.filter(|&word| word == MRET).count() <= IN_THE_EMULATOR
    {
        return Ok(());
    }
    let listing = crate::audit(program, name)?.listing;
    let function_of = |line: &Line| {
        let function = listing.function_at(line.address)?;
        (line.address < function.address.saturating_add(function.size)).then_some(function)
    };
    let routines = [TRAP_FILTER, TRAP_RESTORE].map(address);
    let callers = listing.lines.array_windows().filter(|[previous, line]| {
        target(previous, line).is_some_and(|target| routines.contains(&Some(target.into())))
    });
    let prepared: Vec<_> = callers.filter_map(|[_, line]| function_of(line)).collect();
    for line in
        listing.lines.iter().filter(|it| it.instruction().is_some_and(|it| it.op == Op::Mret))
    {
        let place = match function_of(line) {
            Some(function) if function.name == TRAP_FILTER || prepared.contains(&function) => {
                continue;
            }
            Some(function) => format!("`{}`", function.name),
            None => format!("the code at {:#010x}", line.address),
        };
        bail!(
            "{place} is a trap handler that memloom did not compile, so it would take the traps that emulate instructions: start it with ML_TRAP_ENTRY from <memloom/instructions.h>, or use --no-emulation if the core has them"
        );
    }
    Ok(())
}

fn target(previous: &Line, line: &Line) -> Option<u32> {
    let jump = line.instruction()?;
    let base = match (jump.op, previous.instruction()) {
        (Op::Jal, _) => line.address,
        (Op::Jalr, Some(upper)) if upper.op == Op::Auipc => {
            previous.address.wrapping_add_signed(upper.imm)
        }
        _ => return None,
    };
    Some(base.wrapping_add_signed(jump.imm))
}
