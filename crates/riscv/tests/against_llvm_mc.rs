//! The table against LLVM's assembler and disassembler.

use memloom_riscv::{Format, Instruction, Isa, Op, Register, Xlen, compress, decode};
use std::collections::HashSet;
use std::process::Command;

const WIDTHS: [Xlen; 2] = [Xlen::Rv32, Xlen::Rv64];
const UNCOMPRESSED: &str = "+m,+a,+f,+d,+zba,+zbb,+zbs";

/// The encodings that LLVM lists, each with its text, and LLVM's complaints.
fn llvm_mc(xlen: Xlen, arguments: &[&str], input: &str) -> (Vec<(String, Vec<u8>)>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new("llvm-mc-22");
    command.arg(format!("--triple=riscv{}", 8 * xlen.bytes())).arg("--show-encoding");
    let output = command.args(arguments).arg(file.path()).output().unwrap();
    let entry = |line: &str| {
        let (text, list) = line.split_once("# encoding: [")?;
        let bytes = list.trim_end_matches(']').split(',');
        let bytes = bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect();
        Some((text.trim().replace('\t', " "), bytes))
    };
    let listing = String::from_utf8(output.stdout).unwrap().lines().filter_map(entry).collect();
    (listing, String::from_utf8(output.stderr).unwrap())
}

fn assemble(xlen: Xlen, features: &str, lines: &[impl ToString]) -> Vec<Vec<u8>> {
    let source: String = lines.iter().map(|line| line.to_string() + "\n").collect();
    let (listing, errors) = llvm_mc(xlen, &[&format!("--mattr={features}")], &source);
    assert_eq!((errors.as_str(), listing.len()), ("", lines.len()));
    listing.into_iter().map(|(_, bytes)| bytes).collect()
}

/// The text of each encoding, if it is valid.
fn disassemble(xlen: Xlen, features: &str, encodings: &[Vec<u8>]) -> Vec<Option<String>> {
    let input: String = encodings.iter().map(|bytes| format!("{bytes:?}\n")).collect();
    let arguments = [&format!("--mattr={features}"), "--disassemble"];
    let (listing, warnings) = llvm_mc(xlen, &arguments, &input);
    let invalid: HashSet<usize> = (warnings.lines())
        .filter(|line| line.contains("invalid instruction encoding"))
        .map(|line| line.split(':').nth(1).unwrap().parse().unwrap())
        .collect();
    assert_eq!(listing.len() + invalid.len(), encodings.len());
    let mut texts = listing.into_iter().map(|(text, _)| text);
    (1..=encodings.len())
        .map(|line| if invalid.contains(&line) { None } else { texts.next() })
        .collect()
}

fn pattern(op: Op, xlen: Xlen) -> Option<u32> {
    Instruction::new(op, Register::ZERO, Register::ZERO, Register::ZERO, 0).to_word(xlen)
}

#[test]
fn random_words_print_as_what_assembles_to_them() {
    let mut random = fastrand::Rng::with_seed(1);
    for xlen in WIDTHS {
        let mut words = Vec::new();
        for &op in Op::ALL {
            let has_word =
                op.exists_on(xlen) && !matches!(op.format(), Format::Stack | Format::Pair);
            assert_eq!(pattern(op, xlen).is_some(), has_word, "{op:?}");
            let Some(pattern) = pattern(op, xlen) else { continue };
            let is_same =
                |word: &u32| Instruction::from_word(*word, xlen).is_some_and(|it| it.op == op);
            let is_operand =
                |bit: &u32| is_same(&(pattern ^ bit)) && (op != Op::Fence || *bit < 1 << 28);
            let operands: u32 = (0..32).map(|bit| 1 << bit).filter(is_operand).sum();
            assert!(is_same(&pattern), "{op:?}");
            words.extend((0..100).map(|_| pattern | random.u32(..) & operands).filter(is_same));
        }
        let decoded: Vec<_> =
            words.iter().map(|&word| Instruction::from_word(word, xlen).unwrap()).collect();
        let assembled = assemble(xlen, UNCOMPRESSED, &decoded);
        for ((word, instruction), bytes) in words.iter().zip(&decoded).zip(assembled) {
            assert_eq!(bytes, word.to_le_bytes(), "{instruction}");
            assert_eq!(instruction.to_word(xlen), Some(*word), "{instruction}");
        }
    }
}

/// Every function code of every major opcode, which finds what the table lacks or has in excess.
#[test]
fn the_same_words_are_valid() {
    // The fences and the system instructions include some that the table leaves out on purpose.
    let opcodes =
        (3..128).step_by(4).filter(|opcode| opcode & 31 != 31 && ![0x0f, 0x73].contains(opcode));
    let words = opcodes.flat_map(|opcode: u32| {
        let selectors: &[u32] =
            if matches!(opcode, 0x13 | 0x1b | 0x53) { &[0, 1, 2, 3, 4, 5, 7, 24] } else { &[0] };
        (0..1024).flat_map(move |code| {
            selectors.iter().map(move |rs2| code >> 3 << 25 | rs2 << 20 | (code & 7) << 12 | opcode)
        })
    });
    let encodings: Vec<_> = words.map(|word| word.to_le_bytes().to_vec()).collect();
    for xlen in WIDTHS {
        for (bytes, text) in encodings.iter().zip(disassemble(xlen, UNCOMPRESSED, &encodings)) {
            let decoded = decode(bytes, Isa::of(xlen, None));
            assert_eq!(decoded.is_some(), text.is_some(), "{xlen:?} {bytes:x?} {text:?}");
        }
    }
}

/// LLVM's disassembler accepts double moves that the specification reserves.
fn is_reserved_move(text: &str, isa: Isa) -> bool {
    let [name, first, "", second] = text.split([' ', ',']).collect::<Vec<_>>()[..] else {
        return false;
    };
    name == "cm.mvsa01" && first == second
        || name.starts_with("cm.mv") && isa.is_embedded && first.max(second) > "s1"
}

fn check_every_compressed_encoding(xlen: Xlen, architecture: &str, features: &str) {
    let isa = Isa::of(xlen, Some(architecture));
    let halves = (0..=u16::MAX).filter(|half| half & 3 != 3);
    let encodings: Vec<_> = halves.map(|half| half.to_le_bytes().to_vec()).collect();
    let texts = disassemble(xlen, &format!("{UNCOMPRESSED},{features}"), &encodings);
    let (mut words, mut lines) = (Vec::new(), Vec::new());
    for (bytes, text) in encodings.iter().zip(texts) {
        let text = text.filter(|text| !is_reserved_move(text, isa));
        let decoded = decode(bytes, isa).map(|(instruction, _)| instruction);
        assert_eq!(decoded.is_some(), text.is_some(), "{isa:?} {bytes:x?} {text:?}");
        let (Some(instruction), Some(text)) = (decoded, text) else { continue };
        match instruction.to_word(xlen) {
            None => assert_eq!(instruction.to_string(), text),
            // LLVM spells out everything but the hints, which change no register.
            Some(_) if text.starts_with("c.") => {
                let changes_nothing = instruction.rd == instruction.rs1 && instruction.imm == 0;
                assert!(instruction.writes().is_none() || changes_nothing, "{text}");
            }
            // `c.mv` abbreviates an `add`, and the `mv` that LLVM shows for it is an `addi`.
            Some(_) if instruction.op == Op::Add && instruction.rs1 == Register::ZERO => {
                assert_eq!(format!("mv {}, {}", instruction.rd, instruction.rs2), text);
            }
            Some(word) => {
                words.push(word);
                lines.push(text);
            }
        }
    }
    assert!(lines.len() > 20_000);
    for ((word, line), bytes) in words.iter().zip(&lines).zip(assemble(xlen, UNCOMPRESSED, &lines))
    {
        assert_eq!(bytes, word.to_le_bytes(), "{isa:?} {line}");
    }
}

#[test]
fn every_compressed_encoding_matches_with_zcd() {
    check_every_compressed_encoding(Xlen::Rv32, "rv32i2p1_c2p0_zcb1p0", "+c,+zcb");
    check_every_compressed_encoding(Xlen::Rv64, "rv64i2p1_c2p0_zcb1p0", "+c,+zcb");
}

#[test]
fn every_compressed_encoding_matches_with_zcmp() {
    check_every_compressed_encoding(Xlen::Rv32, "rv32i2p1_zcmp1p0", "+zcf,+zcb,+zcmp");
    check_every_compressed_encoding(Xlen::Rv64, "rv64i2p1_zcmp1p0", "+zcb,+zcmp");
}

#[test]
fn every_compressed_encoding_matches_with_sixteen_registers() {
    check_every_compressed_encoding(Xlen::Rv32, "rv32e2p0_zcmp1p0", "+e,+zcf,+zcb,+zcmp");
}

#[test]
fn compression_keeps_to_zca() {
    for xlen in WIDTHS {
        let isa = Isa::of(xlen, None);
        let all: Vec<_> =
            (0..=u16::MAX).filter_map(|half| Some(decode(&half.to_le_bytes(), isa)?.0)).collect();
        let assembled = assemble(xlen, &format!("{UNCOMPRESSED},+zca"), &all);
        let mut count = 0;
        for (&instruction, bytes) in all.iter().zip(assembled) {
            let Some(half) = compress(instruction, xlen) else { continue };
            assert_eq!(decode(&bytes, isa), Some((instruction, 2)), "{instruction}");
            assert_eq!(decode(&half.to_le_bytes(), isa), Some((instruction, 2)), "{instruction}");
            count += 1;
        }
        assert!(count > 25_000);
    }
}

fn expansion(xlen: Xlen, lines: &[impl ToString]) -> Vec<String> {
    let isa = Isa { xlen, is_embedded: false, has_zcmp: true };
    let expand = |bytes: Vec<u8>| {
        let parts = decode(&bytes, isa).unwrap().0.expansion(xlen).unwrap();
        parts.iter().map(Instruction::to_string).collect::<Vec<_>>().join("; ")
    };
    assemble(xlen, "+zcmp", lines).into_iter().map(expand).collect()
}

#[test]
fn pushes_and_pops_expand_as_specified() {
    // The specification's lists by their number of `s` registers, with `stack_adj_base` on RV32
    // and on RV64.
    #[rustfmt::skip]
    let lists = [
        (0, 16, 16), (1, 16, 16), (2, 16, 32), (3, 16, 32), (4, 32, 48), (5, 32, 48),
        (6, 32, 64), (7, 32, 64), (8, 48, 80), (9, 48, 80), (10, 48, 96), (12, 64, 112),
    ];
    for (count, narrow, wide) in lists {
        let mut registers: Vec<_> = (0..count).rev().map(|number| format!("s{number}")).collect();
        let list = match count {
            0 => "{ra}".to_owned(),
            1 => "{ra, s0}".to_owned(),
            _ => format!("{{ra, s0-{}}}", registers[0]),
        };
        registers.push("ra".to_owned());
        for (xlen, base, size, bytes) in [(Xlen::Rv32, narrow, 'w', 4), (Xlen::Rv64, wide, 'd', 8)]
        {
            let (mut lines, mut expected) = (Vec::new(), Vec::new());
            for step in [base, base + 16, base + 32, base + 48] {
                let accesses = |kind: char| {
                    let access = |(name, place)| {
                        format!("{kind}{size} {name}, {}(sp)", step - bytes * place)
                    };
                    registers.iter().zip(1..).map(access).collect::<Vec<_>>().join("; ")
                };
                let (loads, release) = (accesses('l'), format!("addi sp, sp, {step}"));
                lines.push(format!("cm.push {list}, -{step}"));
                lines.extend(
                    ["pop", "popret", "popretz"].map(|name| format!("cm.{name} {list}, {step}")),
                );
                expected.extend([
                    format!("addi sp, sp, -{step}; {}", accesses('s')),
                    format!("{loads}; {release}"),
                    format!("{loads}; {release}; jalr zero, 0(ra)"),
                    format!("{loads}; addi a0, zero, 0; {release}; jalr zero, 0(ra)"),
                ]);
            }
            assert_eq!(expansion(xlen, &lines), expected);
        }
    }
}

#[test]
fn double_moves_expand_as_specified() {
    assert_eq!(
        expansion(Xlen::Rv32, &["cm.mvsa01 s7, s0", "cm.mva01s s1, s2"]),
        ["addi s7, a0, 0; addi s0, a1, 0", "addi a0, s1, 0; addi a1, s2, 0"]
    );
}

#[test]
fn an_immediate_that_does_not_fit_has_no_encoding() {
    let with = |op, imm, xlen| {
        Instruction::new(op, Register::A0, Register::A0, Register::A1, imm).to_word(xlen)
    };
    let fitting = [(Op::Addi, 2047), (Op::Beq, -4096), (Op::Slli, 63), (Op::SlliUw, 63)];
    assert!(fitting.iter().all(|&(op, imm)| with(op, imm, Xlen::Rv64).is_some()));
    let misfits = [(Op::Addi, 2048), (Op::Beq, 4096), (Op::Beq, 1), (Op::Slli, 32), (Op::Lui, 1)];
    assert_eq!(misfits.map(|(op, imm)| with(op, imm, Xlen::Rv32)), [None; 5]);
    let misfits = [(Op::Slli, 64), (Op::Slliw, 32), (Op::FaddS, 5)];
    assert_eq!(misfits.map(|(op, imm)| with(op, imm, Xlen::Rv64)), [None; 3]);
}
