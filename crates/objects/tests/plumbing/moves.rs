//! Pads code, links it with relaxation, and compares what is said about it with the unpadded link.

use std::path::Path;

use memloom_objects::archive::{self, Member};
use memloom_objects::elf::Object;
use memloom_objects::moves::{Moves, follow_moves};

use crate::describe::describe;
use crate::pad::{Padding, pad};
use crate::tools::{CLANG, CLANG_64, GCC, GCC_64, GNU_LD, GNU_LD_64, LLD, Scratch, libraries};

/// Data comes first, so that its addresses do not depend on the padding.
const SCRIPT: &str = "SECTIONS {
    .data 0x10000 : { *(.data* .sdata* .rodata* .srodata* .bss* .sbss*) *(COMMON) }
    .tdata : { *(.tdata* .tbss*) }
    .code_pointers : { *(.code_pointers) }
    .gcc_except_table : { *(.gcc_except_table*) }
    .text 0x100000 : { *(.text*) }
    .eh_frame : { *(.eh_frame) }
}";

fn write_padded(scratch: &Scratch, objects: &[&[u8]], mut padding: impl FnMut() -> Padding) {
    let members = objects.iter().enumerate().map(|(file, bytes)| {
        let mut object = Object::parse(bytes).unwrap();
        pad(&mut object, file, &mut padding).unwrap();
        Member { name: format!("{file}.o"), data: object.write().unwrap().into() }
    });
    scratch.write("padded.a", archive::write(&members.collect::<Vec<_>>()).unwrap());
}

fn link(scratch: &Scratch, linker: &str) -> Vec<String> {
    scratch.write("script.ld", SCRIPT);
    let leniency = "--unresolved-symbols=ignore-all --allow-multiple-definition -e 0";
    scratch.run(&format!("{linker} {leniency} -X -T script.ld --whole-archive padded.a -o linked"));
    describe(&scratch.read("linked"))
}

/// `topics` are the kinds of line that the description must have for the comparison to mean much.
fn check(case: &str, objects: &[&[u8]], rarity: u32, linkers: &[&str], topics: &[&str]) {
    let scratch = Scratch::new();
    write_padded(&scratch, objects, Padding::default);
    let expected = link(&scratch, &format!("{LLD} --no-relax"));
    for topic in topics {
        let is_covered = expected.iter().any(|line| line.starts_with(&format!("{topic} @")));
        assert!(is_covered, "{case}: nothing is said about {topic}");
    }
    let mut random = fastrand::Rng::with_seed(case.bytes().map(u64::from).sum());
    write_padded(&scratch, objects, || Padding::random(&mut random, rarity));
    for linker in linkers {
        let found = link(&scratch, linker);
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found, expected, "{case}, linked by {linker}");
        }
        assert_eq!(found.len(), expected.len(), "{case}, linked by {linker}");
        // LLVM 22's verifier never finishes on what GCC 12 compiles, padded or not, and it rejects
        // the way GNU ld merges strings.
        if *linker == LLD && (case.starts_with("clang") || case.ends_with(".s")) {
            scratch.run("llvm-dwarfdump-22 --verify linked");
        }
    }
}

fn check_input(compiler: &str, input: &str, linkers: &[&str], topics: &[&str]) {
    let object = Scratch::new().compile(compiler, input);
    check(&format!("{compiler} {input}"), &[&object], 30, linkers, topics);
}

fn check_configurations(compiler: &str, extras: &[&str]) {
    let topics = ["line", "range", "location", "unwind"];
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        for relaxation in ["-mrelax", "-mno-relax"] {
            for sections in ["", "-ffunction-sections -fasynchronous-unwind-tables"] {
                let compiler = format!("{compiler} -O2 {version} {relaxation} {sections}");
                check_input(&compiler, "program.c", &[LLD, GNU_LD], &topics);
            }
        }
    }
    for extra in extras {
        check_input(&format!("{compiler} -O2 {extra}"), "program.c", &[LLD], &topics);
    }
}

#[test]
fn follows_clang() {
    check_configurations(
        CLANG,
        &["-gdwarf-2", "-g -gz", "-g -gdwarf-aranges -gpubnames -mno-relax"],
    );
}

#[test]
fn follows_gcc() {
    let views = "-g -gvariable-location-views -ginline-points";
    check_configurations(GCC, &["-gdwarf-2", "-g3 -gz", views, "-g -fno-dwarf2-cfi-asm"]);
}

#[test]
fn follows_64_bit_objects() {
    for compiler in [CLANG_64, GCC_64] {
        for flags in
            ["-gdwarf-4 -mno-relax", "-gdwarf-5 -mno-relax", "-gdwarf-5 -ffunction-sections"]
        {
            let compiler = format!("{compiler} -O2 {flags}");
            let linkers = [LLD, GNU_LD_64];
            check_input(&compiler, "program.c", &linkers, &["line", "range", "location", "unwind"]);
            check_input(&compiler, "handwritten.s", &linkers, &["line", "arange", "unwind"]);
            check_input(&compiler, "exceptions.cpp", &[LLD], &["call", "unwind"]);
        }
    }
}

#[test]
fn follows_what_assemblers_describe() {
    for assembler in [CLANG, GCC] {
        for flags in ["-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -mno-relax"] {
            let topics = ["line", "range", "arange", "unwind", "pointer"];
            check_input(&format!("{assembler} {flags}"), "handwritten.s", &[LLD, GNU_LD], &topics);
        }
    }
}

#[test]
fn follows_exception_tables() {
    for compiler in [CLANG, GCC] {
        for flags in ["-mrelax", "-mno-relax"] {
            let compiler = format!("{compiler} -O1 -g -fdebug-types-section {flags}");
            check_input(&compiler, "exceptions.cpp", &[LLD], &["call", "unwind"]);
        }
    }
}

#[test]
fn follows_the_prebuilt_libraries() {
    for path in [GCC, GCC_64].map(libraries).as_flattened() {
        let bytes = std::fs::read(path).unwrap();
        let members = archive::read(&bytes, Path::new(path)).unwrap();
        let objects: Vec<&[u8]> = members.iter().map(|member| &*member.data).collect();
        check(path, &objects, 2000, &[LLD], &["line", "range", "arange", "location", "unwind"]);
    }
}

fn refusal(bytes: &[u8], nops: usize) -> Option<String> {
    let outcome = pad(&mut Object::parse(bytes).unwrap(), 0, || Padding { nops, calls: 0 });
    outcome.err().map(|error| error.to_string())
}

#[test]
fn refuses_split_dwarf() {
    for version in [4, 5] {
        let compiler = format!("{CLANG} -mno-relax -gsplit-dwarf -gdwarf-{version}");
        let message = refusal(&Scratch::new().compile(&compiler, "program.c"), 1).unwrap();
        assert!(message.starts_with("moving code that was built with -gsplit-dwarf"), "{message}");
    }
}

#[test]
fn refuses_a_table_entry_only_once_it_overflows() {
    let object = Scratch::new().assemble("1: call far\n2: ret\n.data\n.byte 0, 2b - 1b\n");
    assert_eq!(refusal(&object, 59), None);
    assert_eq!(
        refusal(&object, 60).unwrap(),
        "a distance in code that outgrows its field (at .data+0x1) is not supported"
    );
}

#[test]
fn code_keeps_its_targets_and_a_weak_symbol_stays_replaceable() {
    let scratch = Scratch::new();
    let text =
        ".weak soft\n.globl hard\nhard: soft: lui a0, %hi(hard + 4)\nlui a1, %hi(soft + 4)\n";
    let mut object = Object::parse(&scratch.assemble(text)).unwrap();
    let moves = Moves::new(vec![(0, 0), (4, 0x20), (8, 0x24)]);
    let moved = [(object.section_named(".text").unwrap(), moves)].into();
    follow_moves(&mut object, &moved).unwrap();
    scratch.write("moved.o", object.write().unwrap());
    let listed = scratch.run("llvm-readelf-22 --relocations moved.o");
    assert!(listed.contains("00000020   .L0  + 0") && listed.contains("soft + 20"), "{listed}");
}
