//! Linked programs, judged by the tools that load them.

use memloom_objects::image::{Symbols, add_loaded_section, read_loaded, unload, write_loaded};

use crate::tools::{CLANG, CLANG_64, GNU_LD, GNU_LD_64, LLD, Scratch};

#[test]
fn images_are_read_and_written_by_physical_address() {
    let scratch = Scratch::new();
    scratch.assemble(".word 0x11223344\n.data\n.globl shown\nshown: .word 0x55667788\nlocal:\n");
    let script = "SECTIONS { .text 0x1000 : { *(.text) } .data 0x8000 : AT(0x1008) { *(.data) } }";
    scratch.write("script.ld", script);
    scratch.run(&format!("{LLD} -T script.ld -e 0 assembled.o -o linked"));
    let mut image = scratch.read("linked");
    let symbols = Symbols::parse(&image).unwrap();
    assert_eq!((symbols.address("shown"), symbols.address("local")), (Some(0x8000), None));

    write_loaded(&mut image, 0x1009, &[1, 2]).unwrap();
    let error = write_loaded(&mut image, 0x1002, &[9; 8]).unwrap_err();
    assert_eq!(error.to_string(), "the image holds no byte for address 0x1004");
    let expected = [0x44, 0x33, 0x22, 0x11, 0, 0, 0, 0, 0x88, 1, 2, 0x55];
    assert_eq!(read_loaded(&image, 0x1000..0x100c).unwrap(), expected);
    scratch.write("linked", image);
    scratch.run("llvm-objcopy-22 -O binary linked flat");
    assert_eq!(scratch.read("flat"), expected);
}

/// Stops QEMU, with the sum of the bytes at two addresses as the status.
const SUMS_TWO_BYTES: &str = "
    .globl _start, __memloom_hidden
    .hidden __memloom_hidden
_start:
    auipc t0, 0
    lbu a0, 0x100(t0)
    lbu a1, 0x203(t0)
    add a0, a0, a1
    slli a0, a0, 16
    li a1, 0x3333
    or a0, a0, a1
    li a1, 0x100000
    sw a0, 0(a1)
1:  j 1b
    .data
__memloom_hidden: .word 7
    .bss
    .zero 64
";

#[test]
fn loaders_honour_added_and_unloaded_sections() {
    let scratch = Scratch::new();
    let script = "SECTIONS { .text 0x80000000 : { *(.text) } .data 0x80010000 : { *(.data) } }";
    scratch.write("script.ld", script);
    for (assembler, linker, bits) in
        [(CLANG, LLD, 32), (CLANG, GNU_LD, 32), (CLANG_64, LLD, 64), (CLANG_64, GNU_LD_64, 64)]
    {
        scratch.assemble_with(assembler, SUMS_TWO_BYTES);
        scratch.run(&format!("{linker} -T script.ld assembled.o -o linked"));
        let mut image = scratch.read("linked");
        unload(&mut image, 0x8001_0000..0x8002_0000).unwrap();
        let image = add_loaded_section(&image, ".later", 0x8000_0203, &[2]).unwrap();
        let image = add_loaded_section(&image, ".earlier", 0x8000_0100, &[40, 1]).unwrap();
        let error = add_loaded_section(&image, ".again", 0x8000_00ff, &[0; 4]).unwrap_err();
        assert_eq!(error.to_string(), "the image already holds a byte for address 0x80000100");
        assert_eq!(Symbols::parse(&image).unwrap().address("__memloom_hidden"), Some(0x8001_0000));
        scratch.write("changed", image);
        scratch.run("llvm-strip-22 changed -o stripped");
        scratch.run("riscv64-unknown-elf-strip changed -o stripped-by-gnu");
        for file in ["changed", "stripped", "stripped-by-gnu"] {
            for objcopy in ["llvm-objcopy-22", "riscv64-unknown-elf-objcopy"] {
                scratch.run(&format!("{objcopy} -O binary {file} flat"));
                let flat = scratch.read("flat");
                assert_eq!((flat.len(), flat[0x100], flat[0x203]), (0x204, 40, 2), "{linker}");
            }
        }
        let qemu = format!("timeout 20 qemu-system-riscv{bits} -M virt -bios none -display none");
        assert_eq!(scratch.status(&format!("{qemu} -kernel changed")), Some(42), "{linker}");
    }
}
