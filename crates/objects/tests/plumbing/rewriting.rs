//! The rewriter under a small codec, judged by what linkers make of its output. That rewritten
//! programs run right is tested with the whole toolchain.

use std::path::Path;

use memloom_objects::archive::{self, Member};
use memloom_objects::elf::{Object, Relocation};
use memloom_objects::rewrite::{Options, Owner, Weaving, rewrite};
use memloom_objects::{Error, PlainUses, plain_uses};
use memloom_records::{Claim, Layout, Origin, Record, SITES_SECTION, symbols};
use memloom_riscv::Op;
use memloom_riscv::target::RiscV;
use memloom_weaver::{Codec, Instruction, PlainMemory, RegisterSet, Role, Sequence, Value};
use rayon::prelude::*;

use crate::tools::{CLANG, CLANG_64, GCC, GCC_64, LLD, Scratch, libraries};

/// Duplicates words, and leaves all other accesses to the runtime.
fn codec(target: &RiscV) -> Codec<Op> {
    use Value::{Base, Data, SecondBase, Temporary};
    let [load, store] = target.word_ops();
    let step =
        |role, op, result, sources| (role, Instruction { op, result, sources, immediate: 0 });
    let loads = vec![
        step(Role::Locate, load, Some(Temporary(0)), [Some(SecondBase), None]),
        step(Role::Locate, load, Some(Temporary(1)), [Some(Base), None]),
        step(Role::Check, Op::Bne, None, [Some(Temporary(0)), Some(Temporary(1))]),
    ];
    let stores =
        [Base, SecondBase].map(|at| step(Role::Locate, store, None, [Some(at), Some(Data)]));
    let sequences =
        [(load, loads, Some(1)), (store, stores.to_vec(), None)].map(|(op, code, result)| {
            (
                op,
                Sequence {
                    code,
                    result,
                    suits_plain_objects: false,
                    needs_indivisibility: false,
                    is_repeatable: false,
                },
            )
        });
    Codec::new(sequences.to_vec(), PlainMemory::Objects)
}

#[derive(Clone, Copy, Default)]
struct Choices {
    is_library: bool,
    boot_at: Option<&'static str>,
    drops_optional_checks: bool,
}

const LIBRARY: Choices = Choices { is_library: true, boot_at: None, drops_optional_checks: false };

fn rewritten(bytes: &[u8], name: &str, choices: Choices) -> Result<Object, Error> {
    let mut object = Object::parse(bytes)?;
    let target = &RiscV { isa: object.isa(), layout: Layout::Split };
    let Choices { is_library, boot_at, drops_optional_checks } = choices;
    let codec = codec(target);
    let codec = &if drops_optional_checks { codec.without_optional_checks() } else { codec };
    let reserved = RegisterSet::NONE;
    let weaving = Weaving::Codec { codec, drops_optional_checks };
    let owner = if is_library { Owner::Library } else { Owner::Program };
    let options = Options { target, weaving, custom: &[], name, owner, reserved, boot_at };
    rewrite(&mut object, &options)?;
    Ok(object)
}

fn claims(object: &Object) -> Vec<Claim> {
    let Some(section) = object.section_named(SITES_SECTION) else { return Vec::new() };
    let records = Record::parse_all(&object.sections[section].data).unwrap();
    records.into_iter().map(|(_, record)| record.claim).collect()
}

fn refusals(object: &Object) -> Vec<String> {
    let reason = |claim| if let Claim::Refused { reason } = claim { Some(reason) } else { None };
    claims(object).into_iter().filter_map(reason).collect()
}

fn link(scratch: &Scratch, input: &str) {
    let leniency = "--unresolved-symbols=ignore-all --allow-multiple-definition -e 0";
    let runtime = format!("--defsym={}=0x800", symbols::BOOT);
    scratch.run(&format!(
        "{LLD} {leniency} {runtime} -X -N -Ttext=0x1000 --image-base=0 {input} -o linked"
    ));
}

/// The linked instructions, without their comments.
fn listing(scratch: &Scratch, object: &Object) -> Vec<String> {
    scratch.write("rewritten.o", object.write().unwrap());
    link(scratch, "rewritten.o");
    let text = scratch.run("llvm-objdump-22 -d --no-show-raw-insn linked");
    let lines = text.lines().filter(|line| line.starts_with(' '));
    let words = lines.map(|line| line.split_whitespace().take_while(|word| !word.starts_with('<')));
    words.map(|words| words.collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_prebuilt_libraries_are_rewritten_and_link() {
    let others = ["rv32i -mabi=ilp32", "rv32emac -mabi=ilp32e", "rv32imafdc -mabi=ilp32d"];
    let others = others.map(|flags| format!("{GCC} -march={flags}"));
    others.par_iter().map(String::as_str).chain([GCC, GCC_64]).for_each(|gcc| {
        for path in libraries(gcc) {
            let (scratch, bytes) = (Scratch::new(), std::fs::read(&path).unwrap());
            let mut members = archive::read(&bytes, Path::new(&path)).unwrap();
            for Member { name, data } in &mut members {
                let object = rewritten(data, name, LIBRARY).unwrap();
                for reason in refusals(&object) {
                    let is_known = reason.contains("`memset`") && reason.contains("is computed");
                    assert!(is_known, "{path}: {reason}");
                }
                *data = object.write().unwrap().into();
                // Decoding it again refuses any register above x15.
                if object.isa().is_embedded {
                    let again = refusals(&rewritten(data, name, LIBRARY).unwrap());
                    assert!(!again.iter().any(|reason| reason.contains("not an instruction")));
                }
            }
            scratch.write("rewritten.a", archive::write(&members).unwrap());
            link(&scratch, "--whole-archive rewritten.a");
        }
    });
}

#[test]
fn refusals_say_what_to_do() {
    for (architecture, code, expected) in [
        (
            "rv32imacv",
            "vle8.v v0, (a0)",
            "+0x0: 0x02050007 is a vector instruction; compile without `v` in -march",
        ),
        ("rv32imac", ".insn 4, 0x0b", "+0x0: 0x0000000b is not an instruction that memloom knows"),
        (
            "rv32imac",
            ".insn 2, 0xb852",
            "+0x0: 0xb852 belongs to D or to Zcmp; name the one that is meant in -march",
        ),
        (
            "rv32imac",
            "lw gp, 0(a0); sw gp, 0(a1)",
            "+0x4: `sw gp, 0(a1)` uses the register gp, which encoded memory needs",
        ),
        (
            "rv32imac",
            "lw a0, 0(a0); xor a0, a0, gp",
            "+0x2: `xor a0, a0, gp` uses the register gp, which encoded memory needs",
        ),
        (
            "rv32imac_zba",
            "la t0, 1f; sh2add t0, a0, t0; jr t0; 1: lw a0, 0(a0)",
            "+0xc: `jalr zero, 0(t0)` jumps to an address that is computed from the sizes of instructions",
        ),
    ] {
        let assembler = format!("{CLANG} -march={architecture}");
        let bytes = Scratch::new().assemble_with(&assembler, &format!("f: {code}\nret\n"));
        let object = rewritten(&bytes, "f.o", Choices::default()).unwrap();
        assert_eq!(refusals(&object), [format!("cannot rewrite f.o, `f`{expected}")]);
    }
}

#[test]
fn a_push_and_a_pop_are_woven_as_their_parts() {
    let scratch = Scratch::new();
    let woven = |push: &str, pop: &str| {
        let text =
            format!(".file 1 \"f.c\"\n.loc 1 1\n{push}\n.loc 1 2\ncall far\n.loc 1 3\n{pop}\n");
        let bytes = scratch.assemble_with(&format!("{CLANG} -march=rv32imac_zcmp"), &text);
        let code = listing(&scratch, &rewritten(&bytes, "f.o", LIBRARY).unwrap());
        let lines = scratch.run("llvm-dwarfdump-22 --debug-line linked");
        (code, lines.lines().filter(|line| line.starts_with("0x")).collect::<String>())
    };
    assert_eq!(
        woven("cm.push {ra, s0}, -32; cm.mvsa01 s0, s1", "cm.popretz {ra, s0}, 32"),
        woven(
            "addi sp, sp, -32; sw s0, 28(sp); sw ra, 24(sp); \
             .option push; .option norvc; mv s0, a0; mv s1, a1; .option pop",
            "lw s0, 28(sp); lw ra, 24(sp); li a0, 0; addi sp, sp, 32; ret"
        )
    );
}

#[test]
fn only_a_caller_that_needs_t3_to_t6_gets_the_careful_prologue() {
    let scratch = Scratch::new();
    for (body, expected) in
        [("mv a0, a1", "__memloom_roomy__riscv_save_0"), ("mv a0, t4", "__riscv_save_0")]
    {
        let bytes = scratch.assemble(&format!("call t0, __riscv_save_0\n{body}\nret\n"));
        let object = rewritten(&bytes, "f.o", LIBRARY).unwrap();
        let call = object.sections[object.section_named(".text").unwrap()].relocations[0];
        assert_eq!(object.symbols[call.symbol].name, expected);
    }

    let [_, libgcc] = libraries(GCC);
    scratch.run(&format!("llvm-ar-22 x {libgcc} save-restore.o"));
    let object = rewritten(&scratch.read("save-restore.o"), "f.o", LIBRARY).unwrap();
    let spills = |name: &str| {
        let routine = object.symbols.iter().find(|symbol| symbol.name == name).unwrap();
        let relocations = &object.sections[routine.section.unwrap()].relocations;
        relocations.iter().any(|each| object.symbols[each.symbol].name == symbols::SPILL)
    };
    assert!(spills("__riscv_save_12") && !spills("__memloom_roomy__riscv_save_12"));
}

#[test]
fn the_entry_point_boots_first() {
    let scratch = Scratch::new();
    let choices = Choices { boot_at: Some("_start"), ..Choices::default() };
    let booting = |code: &str| {
        let bytes = scratch.assemble(&format!(".globl _start\n.option norvc\n{code}\n"));
        rewritten(&bytes, "start.o", choices).map(|object| listing(&scratch, &object))
    };
    assert_eq!(
        booting("j _start; _start: 1: lla sp, 2f; bnez a0, 1b; 2: mret").unwrap(),
        [
            "1000: j 0x1004",
            "1004: jal t0, 0x800",
            "1008: auipc sp, 0x0",
            "100c: addi sp, sp, 0xa",
            "1010: bnez a0, 0x1008",
            "1012: mret"
        ]
    );
    assert_eq!(
        booting("_start: j 1f; j 2f; 1: wfi; 2: mret").unwrap(),
        [
            "1000: j 0x1010",
            "1004: j 0x100c",
            "1008: wfi",
            "100c: mret",
            "1010: jal t0, 0x800",
            "1014: j 0x1008"
        ]
    );
    assert_eq!(
        booting(".data; _start: .word 0").unwrap_err().to_string(),
        "the entry point `_start`, which is no instruction, is not supported"
    );
}

/// Has the rewriter take its own output for the compiler's.
fn as_if_compiled(mut object: Object) -> Vec<u8> {
    let [text, sites] = [".text", SITES_SECTION].map(|name| object.section_named(name).unwrap());
    let (size, at) = (object.sections[text].data.len(), object.sections[sites].data.len());
    let record = Record { start: 0, end: 0, origin: Origin::Program, claim: Claim::Woven };
    object.sections[sites].data.extend(record.to_bytes());
    for (field, offset) in [(Record::START_OFFSET, 0), (Record::END_OFFSET, size as u32)] {
        let (symbol, kind) = (object.add_label(text, offset), object::elf::R_RISCV_32);
        let relocation = Relocation { offset: at as u32 + field, kind, symbol, addend: 0 };
        object.sections[sites].relocations.push(relocation);
    }
    object.write().unwrap()
}

#[test]
fn dropping_optional_checks_gives_the_code_that_never_had_them() {
    let scratch = Scratch::new();
    let dropping = Choices { drops_optional_checks: true, ..LIBRARY };
    for (assembler, load, store) in [(CLANG, "lw", "sw"), (CLANG_64, "ld", "sd")] {
        // So far from the out-of-line code that the store's branch takes its long form.
        let text = format!(
            "{store} a1, %lo(far)(a2)\n.rept 3000\nmul a1, a1, a2\n.endr\n{load} a0, 8(a0)\nret\n"
        );
        let bytes = scratch.assemble_with(assembler, &text);
        let checked = rewritten(&bytes, "f.o", LIBRARY).unwrap();
        let expected = rewritten(&bytes, "f.o", dropping).unwrap();
        assert_ne!(claims(&checked), claims(&expected));
        let dropped = rewritten(&as_if_compiled(checked), "f.o", dropping).unwrap();
        assert_eq!(claims(&dropped), [claims(&expected), vec![Claim::Woven]].concat());
        assert_eq!(listing(&scratch, &dropped), listing(&scratch, &expected));
    }
}

#[test]
fn an_address_escapes_unless_the_compiler_vouches_for_it() {
    let uses = |contained: &str, code: &str| {
        let text = format!(
            "start: {code}\n.ifndef end\n.text\nend:\n.endif\n\
             .section .memloom.sites\n.word 0x301, start, end, 0\n\
             .section .memloom.plain.data,\"aw\"\n.globl shared\nshared: own: .word 0\n\
             .section .memloom.contained\n.asciz \"{contained}\"\n.section .debug_info\n.word own\n"
        );
        plain_uses(&Object::parse(&Scratch::new().assemble(&text)).unwrap())
    };
    let quiet = PlainUses { defined: vec!["shared".to_owned()], ..PlainUses::default() };
    assert_eq!(uses("own", "lla a0, own"), quiet);
    assert_eq!(uses("far", "lla a0, far"), quiet);
    assert_eq!(
        uses("own", "lla a0, far; lla a0, soft; .data; .weak soft; soft:").uncontained,
        ["far", "soft"]
    );
    // What follows `end` is assembly that the compiler did not weave.
    for (contained, code) in [
        ("", "lla a0, own"),
        ("own", "nop; end: lla a0, own"),
        ("own", ".data; .word shared"),
        ("*", ""),
        ("", "ret; .word 1"),
    ] {
        assert!(uses(contained, code).escapes, "{code}");
    }
}
