//! Decides which field of an encoding each parameter of its function stands for.

use anyhow::{Context, Result, anyhow, bail, ensure};
use memloom_plan::instructions::{Instruction, Meaning, Type};
use memloom_plan::{Declaration, Field};
use memloom_records::instructions::{Declared, Memory, Operand, RegisterField};
use memloom_riscv::Isa;
use memloom_riscv::opcodes::{self, Line};

const FIRST_NUMBER: usize = 3;

pub fn join(declaration: &Declaration, meaning: Meaning, isa: Isa) -> Result<Instruction> {
    let function = declaration.text(0).unwrap_or_default().to_owned();
    let place = declaration.place.clone();
    let declared = line_of(declaration, &function)
        .and_then(|line| describe(line, &function, &meaning))
        .with_context(|| format!("{place}: instruction `{function}`"))?;
    Ok(Instruction { declared, function, place, meaning, isa })
}

fn line_of(declaration: &Declaration, function: &str) -> Result<Line> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    ensure!(function.chars().all(is_plain), "name a function, in ASCII letters and digits");
    let text = declaration.text(2).context("its encoding is neither a form nor a constant text")?;
    let mut text = text.to_owned();
    for field in declaration.fields.iter().skip(FIRST_NUMBER) {
        let Field::Number(number) = field else { bail!("its encoding is more than one text") };
        text = text.replacen('%', &format!("{number:#x}"), 1);
    }
    opcodes::find(&text, function).map_err(|complaint| anyhow!(complaint))
}

fn describe(line: Line, function: &str, meaning: &Meaning) -> Result<Declared> {
    let has_rd = line.registers.contains(&RegisterField::Rd);
    let has_result = meaning.result.is_some();
    ensure!(has_rd || !has_result, "the function returns a value, but the encoding has no rd");
    let sources = line.registers.iter().filter(|&&field| field != RegisterField::Rd);
    let immediates = line.immediates.iter().cloned().map(Operand::Immediate);
    let mut operands: Vec<_> = sources.copied().map(Operand::Register).chain(immediates).collect();
    let (fields, count) = (operands.len(), meaning.parameters.len());

    let pointer = meaning.parameters.iter().position(|&each| each == Type::Pointer);
    if let Some(offset) = line.immediates.iter().find(|field| opcodes::is_offset(field))
        && operands[0] == Operand::Register(RegisterField::Rs1)
        && pointer.is_some_and(|at| at <= has_rd.into() && count - at == fields - 1)
    {
        operands.retain(|operand| *operand != Operand::Immediate(offset.clone()));
        operands[0] = Operand::Address(offset.clone());
    }
    if has_rd && count == operands.len() + 1 {
        operands.insert(0, Operand::Register(RegisterField::Rd));
    }
    ensure!(
        count == operands.len(),
        "the encoding has {fields} source operands, but the function takes {count}"
    );
    for (index, (operand, parameter)) in operands.iter().zip(&meaning.parameters).enumerate() {
        let Operand::Immediate(field) = operand else { continue };
        ensure!(
            matches!(*parameter, Type::Integer { bits, .. } if bits >= field.width()),
            "parameter {} is an immediate, and must be an integer of at least {} bits",
            index + 1,
            field.width()
        );
    }
    let name = line.name.unwrap_or_else(|| function.to_owned());
    let Meaning { memory, has_state, .. } = *meaning;
    let (mask, bits) = (line.mask, line.bits);
    let mut declared = Declared { name, mask, bits, has_result, operands, memory, has_state };
    if memory != Memory::None && declared.base() != pointer {
        declared.memory = Memory::Elsewhere;
    }
    Ok(declared)
}
