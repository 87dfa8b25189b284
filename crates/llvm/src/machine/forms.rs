//! Checks an instruction's operands against what its opcode takes.
//!
//! A released LLVM has no assertions. It reads a missing operand from beyond the list, takes a number
//! for a register, and cuts an immediate to its field. These rules run before it can. Where the
//! target's description allows several kinds of operand, they err towards accepting.

use super::{Function, Instruction, Register, RegisterClass};
use crate::Position;
use crate::ffi::{self, Handle, OperandFacts, Sink, Text};

#[repr(C)]
#[derive(Clone, Copy)]
struct Form {
    opcode: u32,
    operand_count: u32,
    wanted_count: u32,
    result_count: u32,
    is_variadic: bool,
    is_pseudo: bool,
    is_of_target: bool,
    is_call: bool,
    is_direct_branch: bool,
}

#[repr(C)]
struct OperandForm {
    registers: Handle,
    is_of_target_type: bool,
    is_optional: bool,
    is_tied: bool,
    is_part: bool,
    is_label: bool,
}

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_instruction_form(instruction: Handle) -> Form;
    fn ml_operand_form(function: Handle, instruction: Handle, index: u32) -> OperandForm;
    fn ml_instruction_suits_target(function: Handle, instruction: Handle, why: &mut Text) -> bool;
    fn ml_function_verify(function: Handle, sink: Handle, complain: Sink<u8>);
}

/// Of the opcodes that all targets share, those whose operands a pass can give. The others refer to
/// tables of LLVM's own.
const BUILDABLE: [&str; 13] = [
    "ANNOTATION_LABEL",
    "COPY",
    "EH_LABEL",
    "FAKE_USE",
    "GC_LABEL",
    "IMPLICIT_DEF",
    "INLINEASM",
    "INSERT_SUBREG",
    "KILL",
    "MEMBARRIER",
    "PHI",
    "REG_SEQUENCE",
    "SUBREG_TO_REG",
];

impl Function {
    /// What LLVM's machine verifier finds wrong, without its listing of the function.
    pub(super) fn verify(&self) -> Result<(), String> {
        // SAFETY: the function is alive.
        let outcome =
            ffi::outcome(|sink, add| unsafe { ml_function_verify(self.raw(), sink, add) });
        outcome.map_err(|all| all[all.find("*** Bad").unwrap_or(0)..].trim_end().to_owned())
    }
}

impl Instruction<'_> {
    fn form(self) -> Form {
        // SAFETY: the instruction is alive.
        unsafe { ml_instruction_form(self.1) }
    }

    fn described_operands(self) -> Vec<(OperandFacts, OperandForm)> {
        // SAFETY: the instruction is this function's, and the index is in range.
        let describe = |index| unsafe {
            let facts = ffi::ml_instruction_operand(self.1, index);
            (facts, ml_operand_form(self.0.raw(), self.1, index))
        };
        (0..self.form().operand_count).map(describe).collect()
    }

    /// Whether an operand from that one on must have the same register as another.
    pub(super) fn has_tie_from(self, index: usize) -> bool {
        self.described_operands().iter().skip(index).any(|(_, form)| form.is_tied)
    }

    /// Whether a pass may make an instruction with this opcode here.
    pub(super) fn check_opcode(self) -> Result<(), String> {
        let (form, position) = (self.form(), self.0.position);
        let name = self.0.opcode_name(form.opcode);
        let is_in_time = match name {
            _ if form.is_of_target => true,
            _ if !BUILDABLE.contains(&name) => return Err(format!("a pass cannot build `{name}`")),
            "PHI" | "INSERT_SUBREG" | "REG_SEQUENCE" => position.is_in_ssa_form(),
            "COPY" | "SUBREG_TO_REG" => position < Position::AfterLayout,
            _ => true,
        };
        is_in_time.then_some(()).ok_or_else(|| format!("{position:?} is too late for `{name}`"))
    }

    /// The instruction must be in a block.
    pub(super) fn check_operands(self) -> Result<(), String> {
        let (form, operands) = (self.form(), self.described_operands());
        let name = self.0.opcode_name(form.opcode);
        let outcome = match name {
            _ if form.is_of_target => self.check_form(form, &operands),
            "INLINEASM" | "INLINEASM_BR" => check_assembly(&operands),
            "ANNOTATION_LABEL" | "EH_LABEL" | "GC_LABEL" => {
                let is_label = matches!(&operands[..], [(_, only)] if only.is_label);
                is_label.then_some(()).ok_or_else(|| "takes one label".to_owned())
            }
            "COPY" | "IMPLICIT_DEF" | "KILL"
                if operands.iter().any(|(facts, _)| facts.kind != ffi::REGISTER) =>
            {
                Err("takes only registers".to_owned())
            }
            _ => self.check_form(form, &operands),
        };
        outcome.map_err(|problem| format!("`{name}` {problem}"))
    }

    fn check_form(self, form: Form, all: &[(OperandFacts, OperandForm)]) -> Result<(), String> {
        let is_explicit = |facts: &OperandFacts| !facts.is_implicit && facts.kind != ffi::CLOBBERS;
        let count = all.iter().take_while(|(facts, _)| is_explicit(facts)).count();
        let wanted = form.wanted_count as usize;
        if count < wanted || count > wanted && !form.is_variadic {
            let least = if form.is_variadic { "at least " } else { "" };
            return Err(format!("takes {least}{wanted} operands, not {count}"));
        }
        for (index, (facts, operand)) in all[..wanted].iter().enumerate() {
            self.check_operand(form, index as u32, facts, operand)
                .map_err(|wanted| format!("takes {wanted} as operand {index}"))?;
        }
        let has_block = all.iter().any(|(facts, _)| facts.kind == ffi::BLOCK);
        let is_analysed = self.0.position != Position::BeforeEmission;
        if form.is_direct_branch && !form.is_call && is_analysed && !has_block {
            return Err("takes a block to go to".to_owned());
        }
        // Targets know only the kinds of symbol that they make themselves.
        let is_plain = |facts: &OperandFacts| matches!(facts.kind, ffi::REGISTER | ffi::NUMBER);
        let mut why = Text::from("");
        if form.is_of_target && all[..wanted].iter().all(|(facts, _)| is_plain(facts)) {
            // SAFETY: the instruction is in a block and has its operands, and the text is static.
            unsafe {
                if !ml_instruction_suits_target(self.0.raw(), self.1, &mut why) {
                    return Err(format!("is refused by the target: {}", why.as_str()));
                }
            }
        }
        Ok(())
    }

    /// The error is what the operand should have been.
    fn check_operand(
        self,
        form: Form,
        index: u32,
        facts: &OperandFacts,
        operand: &OperandForm,
    ) -> Result<(), String> {
        let (function, class) = (self.0, RegisterClass::new(operand.registers));
        let (is_register, is_result) = (facts.kind == ffi::REGISTER, index < form.result_count);
        let register = Register(facts.number as u32);
        let is_member = |class| match function.class_of(register) {
            Some(own) => operand.is_part || function.class_includes(class, own),
            None => {
                register.0 == 0 || register.is_virtual() || function.is_in_class(register, class)
            }
        };
        let wanted = match class {
            _ if operand.is_optional => return Ok(()),
            _ if is_result && !facts.is_definition => "a definition",
            _ if !is_result && facts.is_definition => "no definition",
            Some(class) => {
                let is_allowed = match facts.kind {
                    ffi::REGISTER => is_member(class),
                    ffi::SLOT => true,
                    _ => operand.is_of_target_type,
                };
                let wanted = || format!("a register of the class {}", function.class_name(class));
                return is_allowed.then_some(()).ok_or_else(wanted);
            }
            None if is_register && form.is_of_target && !form.is_pseudo => "no register",
            None if form.is_of_target && form.is_pseudo && form.is_call => {
                if index != form.result_count || facts.kind != ffi::NUMBER {
                    return Ok(());
                }
                "a symbol"
            }
            None => return Ok(()),
        };
        Err(wanted.to_owned())
    }
}

/// Behind the text and its flags come groups of operands, each with a number that describes it.
fn check_assembly(operands: &[(OperandFacts, OperandForm)]) -> Result<(), String> {
    const LAST_KIND_OF_REGISTERS: i64 = 4;
    let mut rest = match operands {
        [(text, form), (flags, _), rest @ ..]
            if text.kind == ffi::NAME && !form.is_label && flags.kind == ffi::NUMBER =>
        {
            rest
        }
        _ => return Err("takes a symbol for its text, and then a number".to_owned()),
    };
    while let [(head, _), behind @ ..] = rest
        && head.kind == ffi::NUMBER
    {
        let (kind, count) = (head.number & 7, head.number as usize >> 3 & 0x1fff);
        let is_register = |(facts, _): &(OperandFacts, _)| facts.kind == ffi::REGISTER;
        let fits = |group: &[_]| kind > LAST_KIND_OF_REGISTERS || group.iter().all(is_register);
        let split = behind.split_at_checked(count).filter(|(group, _)| fits(group));
        rest = split.ok_or("lacks the operands that one of its numbers announces")?.1;
    }
    Ok(())
}
