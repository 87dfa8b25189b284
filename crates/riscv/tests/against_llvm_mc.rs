//! The table against LLVM's assembler and disassembler.

use memloom_riscv::{Instruction, Op, Register, compress, decode};
use std::fmt::Write;
use std::process::Command;

fn llvm_mc(arguments: &[&str], input: &str) -> (String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new("llvm-mc-22");
    let output = command.arg("--triple=riscv32").args(arguments).arg(file.path()).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn assemble(features: &str, instructions: &[Instruction]) -> Vec<Vec<u8>> {
    let source: String = instructions.iter().map(|each| format!("{each}\n")).collect();
    let (listing, errors) = llvm_mc(&[features, "--show-encoding"], &source);
    assert_eq!(errors, "");
    let bytes = |list: &str| {
        let bytes = list.trim_end_matches(']').split(',');
        bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect()
    };
    let encodings: Vec<_> =
        listing.lines().filter_map(|line| Some(bytes(line.split_once("encoding: [")?.1))).collect();
    assert_eq!(encodings.len(), instructions.len());
    encodings
}

#[test]
fn random_words_print_as_what_assembles_to_them() {
    let mut random = fastrand::Rng::with_seed(1);
    let zero = Register::ZERO;
    let mut words = Vec::new();
    for &op in Op::ALL {
        let pattern = Instruction::new(op, zero, zero, zero, 0).to_word().unwrap();
        let is_operand = |bit: &u32| {
            Instruction::from_word(pattern ^ bit).is_some_and(|other| other.op == op)
                && (op != Op::Fence || *bit < 1 << 28)
        };
        let operands: u32 = (0..32).map(|bit| 1 << bit).filter(is_operand).sum();
        words.extend((0..200).map(|_| pattern | random.u32(..) & operands));
    }
    let decoded: Vec<_> = words.iter().map(|&word| Instruction::from_word(word).unwrap()).collect();
    for ((word, instruction), bytes) in
        words.iter().zip(&decoded).zip(assemble("--mattr=+m,+a", &decoded))
    {
        assert_eq!(bytes, word.to_le_bytes(), "{instruction}");
        assert_eq!(instruction.to_word(), Some(*word), "{instruction}");
    }
}

#[test]
fn every_compressed_instruction_matches() {
    let halves: Vec<u16> = (0..=u16::MAX).filter(|half| half & 3 != 3).collect();
    let mut input = String::new();
    for [low, high] in halves.iter().map(|half| half.to_le_bytes()) {
        writeln!(input, "[{low:#x} {high:#x}]").unwrap();
    }
    let (_, warnings) = llvm_mc(&["--mattr=+c", "--disassemble"], &input);
    let line_number = |line: &str| line.split(':').nth(1).unwrap().parse::<usize>().unwrap();
    let invalid: std::collections::HashSet<u16> = (warnings.lines())
        .filter(|line| line.contains("invalid instruction encoding"))
        .map(|line| halves[line_number(line) - 1])
        .collect();
    let mut compressible = Vec::new();
    for half in halves {
        let decoded = decode(&half.to_le_bytes());
        assert_eq!(decoded.is_none(), invalid.contains(&half), "{half:#06x}");
        compressible.extend(decoded.map(|(each, _)| each).filter(|&each| compress(each).is_some()));
    }
    assert!(compressible.len() > 25_000);
    for (instruction, bytes) in compressible.iter().zip(assemble("--mattr=+c", &compressible)) {
        assert_eq!(decode(&bytes), Some((*instruction, 2)), "{instruction}");
    }
}

#[test]
fn an_immediate_that_does_not_fit_has_no_encoding() {
    let with =
        |op, imm| Instruction::new(op, Register::A0, Register::A0, Register::A1, imm).to_word();
    assert!(with(Op::Addi, 2047).is_some() && with(Op::Beq, -4096).is_some());
    let misfits = [(Op::Addi, 2048), (Op::Beq, 4096), (Op::Beq, 1), (Op::Slli, 32), (Op::Lui, 1)];
    assert_eq!(misfits.map(|(op, imm)| with(op, imm)), [None; 5]);
}
