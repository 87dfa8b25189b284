//! The calls that are under way, by the program's unwind rules.

use super::memory::View;
use gimli::{BaseAddresses, CfaRule, DebugFrame, EhFrame, LittleEndian, RegisterRule};
use gimli::{EndianSlice, UnwindContext, UnwindSection, UnwindTableRow};
use memloom_inject::Program;
use memloom_riscv::Register;
use object::{Object, ObjectSection};

const DEPTH_LIMIT: usize = 10_000;

#[derive(Clone, Default)]
pub struct Frame {
    /// Within the access, or within the call that the frame waits for.
    pub pc: u32,
    pub registers: [Option<u64>; 32],
    /// The stack pointer before the call that made the frame.
    pub top: Option<u64>,
}

impl Frame {
    pub fn register(&self, register: gimli::Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }

    pub fn holds(&self, address: u32) -> bool {
        let bounds = self.registers[Register::SP.index()].zip(self.top);
        bounds.is_some_and(|(bottom, top)| (bottom..top).contains(&address.into()))
    }
}

/// Innermost first. It ends at `main`, or where rules are missing or a return address is damaged.
pub fn unwind(program: &Program, innermost: &Frame, view: Option<&mut View>) -> Vec<Frame> {
    let mut frames = vec![innermost.clone()];
    let (Some(view), Ok(file)) = (view, object::File::parse(program.elf)) else { return frames };
    while frames.len() < DEPTH_LIMIT
        && let Some(frame) = frames.last_mut()
        && let Some(caller) = rules(&file, frame.pc).and_then(|row| caller(frame, &row, view))
        && program.is_code(caller.pc)
        && program.function(frame.pc) != "main"
    {
        frames.push(caller);
    }
    frames
}

fn rules(file: &object::File, pc: u32) -> Option<UnwindTableRow<usize>> {
    let address_size = if file.is_64() { 8 } else { 4 };
    let for_debuggers = file.section_by_name(".debug_frame").and_then(|section| {
        let mut rules = DebugFrame::new(section.data().ok()?, LittleEndian);
        rules.set_address_size(address_size);
        row_at(&rules, &BaseAddresses::default(), pc)
    });
    for_debuggers.or_else(|| {
        let section = file.section_by_name(".eh_frame")?;
        let mut rules = EhFrame::new(section.data().ok()?, LittleEndian);
        rules.set_address_size(address_size);
        row_at(&rules, &BaseAddresses::default().set_eh_frame(section.address()), pc)
    })
}

fn row_at<'a, Rules: UnwindSection<EndianSlice<'a, LittleEndian>>>(
    rules: &Rules,
    bases: &BaseAddresses,
    pc: u32,
) -> Option<UnwindTableRow<usize>> {
    let mut context = UnwindContext::new();
    rules
        .unwind_info_for_address(bases, &mut context, pc.into(), Rules::cie_from_offset)
        .ok()
        .cloned()
}

/// It also finds the frame's own top.
fn caller(frame: &mut Frame, row: &UnwindTableRow<usize>, view: &mut View) -> Option<Frame> {
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let top = frame.register(register)?.checked_add_signed(offset)?;
    frame.top = Some(top);
    let mut registers = frame.registers;
    for (register, rule) in row.registers() {
        let Some(value) = registers.get_mut(usize::from(register.0)) else { continue };
        *value = match *rule {
            RegisterRule::SameValue => *value,
            RegisterRule::Register(other) => frame.register(other),
            RegisterRule::Offset(offset) => view.read_word(top.wrapping_add_signed(offset) as u32),
            _ => None,
        };
    }
    registers[Register::SP.index()] = Some(top);
    let link = registers[Register::RA.index()].take()?;
    Some(Frame { pc: u32::try_from(link).ok()?.checked_sub(1)?, registers, top: None })
}
