//! Objects, archives and images as files.

use std::collections::BTreeMap;
use std::path::Path;

use memloom_objects::archive::{self, Member};
use memloom_objects::elf::{Object, Relocation, Symbol};
use memloom_objects::moves::{Moves, follow_moves};

use crate::tools::{CLANG, CLANG_64, GCC, GCC_64, GNU_LD, LLD, Scratch};

fn assert_links_alike_after_a_round_trip(scratch: &Scratch, original: &[u8]) {
    let link = |object: &[u8]| {
        scratch.write("input.o", object);
        // Twice, so that groups have to be discarded whole.
        let flags = "-z muldefs --unresolved-symbols=ignore-all -e 0";
        scratch.run(&format!("{LLD} {flags} input.o input.o -o linked"));
        scratch.read("linked")
    };
    assert!(link(original) == link(&Object::parse(original).unwrap().write().unwrap()));
}

#[test]
fn a_rewritten_object_links_to_the_same_bytes() {
    let scratch = Scratch::new();
    // That flag makes sections with `SHF_LINK_ORDER`.
    for compiler in [&format!("{CLANG} -fpatchable-function-entry=1"), GCC, CLANG_64, GCC_64] {
        for input in ["program.c", "exceptions.cpp"] {
            let flags = "-O1 -g -gz -ffunction-sections";
            let object = scratch.compile(&format!("{compiler} {flags}"), input);
            assert_links_alike_after_a_round_trip(&scratch, &object);
        }
    }
}

#[test]
fn more_sections_than_a_symbol_can_name_survive() {
    let scratch = Scratch::new();
    let sections =
        (0..66_000).map(|n| format!(".section .data.{n},\"aw\"\nat{n}: .byte {}\n", n % 251));
    let text = sections.collect::<String>() + ".word at65999\n.globl fixed\n.set fixed, 77\n";
    assert_links_alike_after_a_round_trip(&scratch, &scratch.assemble(&text));
}

#[test]
fn constants_and_addends_keep_all_64_bits() {
    let scratch = Scratch::new();
    let text = ".globl wide\n.set wide, 0x123456789a\n.data\nhere: .quad here + (5 << 40)\n";
    assert_links_alike_after_a_round_trip(&scratch, &scratch.assemble_with(CLANG_64, text));
}

#[test]
fn a_new_relocation_section_joins_its_group() {
    let scratch = Scratch::new();
    let text = ".section .data.one,\"awG\",@progbits,one,comdat\n.globl one\none: .word 0\n";
    let mut object = Object::parse(&scratch.assemble(text)).unwrap();
    let section = object.section_named(".data.one").unwrap();
    let global = object.add_symbol(Symbol::undefined("elsewhere"));
    let relocations = [global, object.add_label(section, 4)].map(|symbol| Relocation {
        offset: 0,
        kind: object::elf::R_RISCV_32,
        symbol,
        addend: 0,
    });
    object.sections[section].relocations.extend(relocations);
    scratch.write("new.o", object.write().unwrap());
    assert!(scratch.run("llvm-readelf-22 --section-groups new.o").contains(".rela.data.one"));
    let listed = scratch.run("llvm-readelf-22 --relocations new.o");
    assert!(listed.contains("00000000   elsewhere + 0") && listed.contains("00000004   .L0  + 0"));
}

#[test]
fn reads_the_architecture() {
    let scratch = Scratch::new();
    let object = Object::parse(&scratch.compile(GCC, "program.c")).unwrap();
    let expected = format!("Value: {}\n", object.architecture().unwrap());
    assert!(scratch.run("llvm-readelf-22 --arch-specific compiled.o").contains(&expected));
}

#[test]
fn names_what_is_foreign_about_an_object() {
    for (target, expected) in [
        ("i386", "ELF for machine 3, which is not RISC-V, is not supported"),
        ("riscv32 -flto", "a file that is not ELF is not supported"),
    ] {
        let bytes = Scratch::new().compile(&format!("clang-22 --target={target}"), "program.c");
        assert_eq!(Object::parse(&bytes).unwrap_err().to_string(), expected);
    }
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    for (compiler, flags, input) in [
        (CLANG, "-O2 -g -mno-relax", "program.c"),
        (CLANG, "-O2 -gdwarf-4", "exceptions.cpp"),
        (GCC, "-g", "handwritten.s"),
        (GCC_64, "-O2 -g", "program.c"),
    ] {
        let intact = scratch.compile(&format!("{compiler} {flags}"), input);
        let refusals = (0..5000).filter(|_| {
            let mut bytes = intact.clone();
            for _ in 0..random.u32(1..6) {
                let value = [0, 0xff, random.u8(..), random.u8(..32)][random.usize(..4)];
                bytes[random.usize(..intact.len())] = value;
            }
            let outcome = Object::parse(&bytes).and_then(|mut object| {
                object.architecture();
                let code = (0..object.sections.len()).filter(|&at| object.sections[at].is_code());
                let moves = Moves::new(vec![(0, 0), (4, 300), (40, 70_000)]);
                let moved: BTreeMap<_, _> = code.map(|index| (index, moves.clone())).collect();
                follow_moves(&mut object, &moved)?;
                object.write()
            });
            outcome.is_err()
        });
        assert!((100..4900).contains(&refusals.count()));
    }
}

#[test]
fn reads_each_kind_of_archive() {
    let scratch = Scratch::new();
    let files = [("short", "odd"), ("a_name_that_is_too_long_for_a_header", "even")];
    files.iter().for_each(|(name, text)| scratch.write(name, text));
    let expected =
        files.map(|(name, text)| Member { name: name.into(), data: text.as_bytes().into() });
    for (name, flag) in [("gnu", "--format=gnu"), ("bsd", "--format=bsd"), ("thin", "--thin")] {
        scratch.run(&format!("llvm-ar-22 {flag} rc {name} {} {}", files[0].0, files[1].0));
        assert_eq!(archive::read(&scratch.read(name), &scratch.path(name)).unwrap(), expected);
    }
    let error = archive::read(&scratch.read("thin"), &scratch.path("moved/thin")).unwrap_err();
    assert!(error.to_string().contains("moved/short"), "{error}");
    assert!(archive::read(&scratch.read("gnu")[..100], Path::new("gnu")).is_err());
}

#[test]
fn linkers_find_symbols_in_a_written_archive() {
    let scratch = Scratch::new();
    let members = [
        ("bitcode.o", scratch.compile(&format!("{CLANG} -flto"), "program.c")),
        ("directory/unused.o", scratch.assemble(".globl unused\nunused: call missing\n")),
        ("wanted.o", scratch.assemble(".globl wanted\nwanted: ret\n")),
    ];
    let members = members.map(|(name, data)| Member { name: name.into(), data: data.into() });
    scratch.write("library.a", archive::write(&members).unwrap());
    assert_eq!(scratch.run("llvm-ar-22 t library.a"), "bitcode.o\ndirectory/unused.o\nwanted.o\n");
    for (linker, callee) in [(GNU_LD, "wanted"), (LLD, "leaf")] {
        scratch.assemble(&format!(".globl _start\n_start: call {callee}\n"));
        scratch.run(&format!("{linker} --gc-sections assembled.o library.a"));
    }
}
