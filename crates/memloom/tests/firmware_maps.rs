//! Small parts, users' linker scripts, selective protection and other languages, on stock QEMU.
//! Its RAM stands in for the part's flash and RAM alike.

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Elf, Memloom, Output, Qemu, Tool};
use std::ops::Range;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const PART: &str = "--flash=0x80000000:256K --ram=0x80100000:64K";
const FLASH: Range<u32> = 0x8000_0000..0x8004_0000;
const RAM: Range<u32> = 0x8010_0000..0x8011_0000;
/// Its first cell is not the value, so an access or an image that missed the codec shows.
const AN: &str = "--policy=an";
const VENDOR: &str = "-nostartfiles startup.S -T vendor.ld";
const PICOLIBC: &str = "-fuse-ld=bfd -T /usr/lib/picolibc/riscv64-unknown-elf/lib/picolibc.ld \
    -Wl,--defsym=__flash=0x80000000,--defsym=__flash_size=256K,--defsym=__stack_size=8K \
    -Wl,--defsym=__ram=0x80100000,--defsym=__ram_size=64K";
const SIMPLE_OUTPUT: &str = "heap 42 5 10 1\n";
const SECTIONS_OUTPUT: &str = "8 1 10 3 2 6 8 3 1\n";

/// A copy of the sources, to build in and to edit.
struct Project(TempDir);

impl Project {
    fn new() -> Result<Self> {
        let project = Self(TempDir::new()?);
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/firmware_maps");
        for entry in std::fs::read_dir(sources)? {
            let entry = entry?;
            std::fs::copy(entry.path(), project.0.path().join(entry.file_name()))?;
        }
        Ok(project)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn program(&self) -> PathBuf {
        self.file("a.out")
    }

    fn tool(&self, program: &str, arguments: &str) -> Tool {
        Tool::new(program).args(arguments.split_whitespace()).current_dir(self.0.path())
    }

    fn cc(&self, arguments: &str) -> Tool {
        let cc = Memloom::new(env!("CARGO_BIN_EXE_memloom")).cc().arg("-O2");
        cc.args(arguments.split_whitespace()).current_dir(self.0.path())
    }

    fn run(&self, arguments: &str) -> Result<Output> {
        self.cc(arguments).succeed()?;
        Qemu::new(self.program()).run()
    }

    fn expect(&self, arguments: &str, printed: &str) -> Result<Elf> {
        let output = self.run(arguments)?;
        ensure!(output.succeeded() && output.stdout == printed, "with {arguments}: {output}");
        Elf::read(self.program())
    }

    fn refusal(&self, arguments: &str, words: &str) -> Result<String> {
        let output = self.cc(arguments).run()?.expect_status(1)?;
        ensure!(output.stderr.contains(words), "expected {words:?}, but {output}");
        Ok(output.stderr)
    }

    /// Replaces the first line that starts as `start` does.
    fn replace_line(&self, file: &str, start: &str, line: &str) -> Result<()> {
        let text = std::fs::read_to_string(self.file(file))?;
        let old =
            text.lines().find(|line| line.trim_start().starts_with(start)).context("no line")?;
        Ok(std::fs::write(self.file(file), text.replacen(old, line, 1))?)
    }

    /// The vendor's script, with the MEMORY line that memloom advises.
    fn with_halved_ram() -> Result<Self> {
        let project = Self::new()?;
        project.replace_line("vendor.ld", "RAM", "RAM : ORIGIN = 0x80100000, LENGTH = 32K")?;
        Ok(project)
    }

    /// Runs the program as a part would: from what `objcopy` gives a programmer, with RAM full of
    /// rubbish. Flash and the memory around both must end as they began.
    fn expect_to_run_from_flash(&self, printed: &str) -> Result<()> {
        self.tool("llvm-objcopy-22", "-O binary a.out flash.bin").succeed()?;
        let mut memory = std::fs::read(self.file("flash.bin"))?;
        ensure!(memory.len() <= FLASH.len(), "the image has {} bytes", memory.len());
        let watched = FLASH.start..RAM.end + RAM.len() as u32;
        memory.resize(watched.len(), 0xa5);
        let mut debugger = Qemu::new(self.program()).debug()?;
        debugger.run_to(FLASH.start)?;
        let offset = |address: u32| (address - FLASH.start) as usize;
        let outside =
            [FLASH.start..FLASH.end + 0x8000, RAM.start - 0x8000..RAM.start, RAM.end..watched.end];
        for range in outside.iter().chain([&RAM]) {
            debugger.write(range.start, &memory[offset(range.start)..offset(range.end)])?;
        }
        debugger.run_to(Elf::read(self.program())?.address("_exit")?)?;
        for range in outside {
            let now = debugger.read(range.start, range.len())?;
            ensure!(now == memory[offset(range.start)..offset(range.end)], "{range:#x?} changed");
        }
        let output = debugger.finish()?;
        ensure!(output.succeeded() && output.stdout == printed, "{output}");
        Ok(())
    }

    /// The words of a two-word object when the program ends, as hardware would read them.
    fn raw_words_at_exit(&self, name: &str) -> Result<[u32; 2]> {
        let elf = Elf::read(self.program())?;
        let mut debugger = Qemu::new(self.program()).debug()?;
        debugger.run_to(elf.address("_exit")?)?;
        let address = elf.address(name)?;
        Ok([debugger.read_word(address)?, debugger.read_word(address + 4)?])
    }
}

/// The number in "by N bytes".
fn shortage(message: &str) -> Result<u32> {
    let (_, rest) = message.split_once(", by ").context("no amount")?;
    Ok(rest.split(' ').next().unwrap_or_default().parse()?)
}

#[test]
fn a_small_part_runs_from_its_flash_and_touches_nothing_else() -> Result<()> {
    let project = Project::new()?;
    for flags in ["", AN, "--policy=an --layout=interleaved", "--policy=an -fuse-ld=bfd"] {
        project.cc(&format!("sections.c {PART} {flags}")).succeed()?;
        project.expect_to_run_from_flash(SECTIONS_OUTPUT).context(flags)?;
    }
    Ok(())
}

#[test]
fn ram_alone_and_rv64_hold_every_kind_of_section() -> Result<()> {
    let project = Project::new()?;
    for flags in [
        "--policy=an --ram=0x80000000:256K".to_owned(),
        "--policy=an --ram=0x80000000:256K --layout=interleaved".to_owned(),
        format!("--policy=complement --target=riscv64-unknown-elf {PART}"),
    ] {
        project.expect(&format!("sections.c {flags}"), SECTIONS_OUTPUT)?;
    }
    Ok(())
}

#[test]
fn the_heap_fits_wherever_the_code_ends() -> Result<()> {
    let project = Project::new()?;
    for ram in ["256K", "260K"] {
        for padding in [16, 32, 48, 64] {
            let source = format!("padding{padding}.s");
            std::fs::write(
                project.file(&source),
                format!(".section .fini,\"ax\"\n.fill {padding} / 4, 4, 0x13\n"),
            )?;
            let flags = format!("sections.c {source} --policy=duplicate --ram=0x80000000:{ram}");
            project.expect(&flags, SECTIONS_OUTPUT)?;
        }
    }
    Ok(())
}

#[test]
fn a_shortage_is_exact() -> Result<()> {
    let project = Project::new()?;
    for layout in ["split", "interleaved"] {
        let flags = |flash: u32, ram: u32| {
            let sizes = "-DBSS_BYTES=40000 -DCONSTANT_BYTES=40000";
            format!(
                "sections.c {AN} --layout={layout} {sizes} --flash=0x80000000:{flash} --ram=0x80100000:{ram}"
            )
        };
        let (ample, small) = (1 << 20, 1 << 16);
        let ram = small + shortage(&project.refusal(&flags(ample, small), "do not fit in RAM")?)?;
        let ram = ram.next_multiple_of(128);
        project.refusal(&flags(ample, ram - 128), "do not fit in RAM")?;
        let flash = small + shortage(&project.refusal(&flags(small, ram), "do not fit in flash")?)?;
        let flash = flash.next_multiple_of(128);
        project.refusal(&flags(flash - 128, ram), "do not fit in flash")?;
        project.cc(&flags(flash, ram)).succeed()?;
    }
    Ok(())
}

#[test]
fn bad_memories_are_refused() -> Result<()> {
    let project = Project::new()?;
    for (flags, words) in [
        ("--ram=0x80000000", "expected ORIGIN:SIZE"),
        ("--ram=0xfffff000:8K", "below 4 GiB"),
        ("--ram=0x80000004:64K", "multiples of 128"),
        ("--flash=0x80000000:64K", "--flash needs --ram"),
        ("--flash=0x80000000:1M --ram=0x80080000:64K", "overlap"),
        ("--plain-section=.bss", "the compiler itself uses that name"),
        ("--policy=an --layout=interleaved -T vendor.ld", "needs memloom's own linker script"),
        (
            "--policy=an --layout=interleaved --flash=0:256K --ram=0x80000000:64K",
            "logical addresses",
        ),
    ] {
        project.refusal(&format!("simple.c {flags}"), words)?;
    }
    Ok(())
}

/// Returns the MEMORY line and the options that a refusal advises.
fn advice(message: &str) -> Result<(&str, &str)> {
    let line = message.lines().find(|line| line.contains("ORIGIN =")).context("no MEMORY line")?;
    Ok((line, message.rsplit_once("link with ").context("no options")?.1))
}

#[test]
fn following_the_advice_makes_a_vendors_script_work() -> Result<()> {
    for linker in ["lld", "bfd"] {
        let project = Project::new()?;
        let flags = format!("simple.c {VENDOR} {AN} -fuse-ld={linker}");
        let message =
            project.refusal(&flags, "`_estack` at 0x80110000 lies among the second cells")?;
        let (line, options) = advice(&message)?;
        assert_eq!(line, "  RAM (xrw) : ORIGIN = 0x80100000, LENGTH = 32K");
        project.replace_line("vendor.ld", "RAM", line)?;
        project.cc(&format!("{flags} {options}")).succeed()?;
        project.expect_to_run_from_flash(SIMPLE_OUTPUT).context(linker)?;
    }
    Ok(())
}

#[test]
fn following_the_advice_makes_picolibcs_script_work() -> Result<()> {
    let project = Project::new()?;
    let flags = format!("simple.c -g {AN} {PICOLIBC}");
    let message = project.refusal(&flags, "-Wl,--defsym=__ram_size=0x8000")?;
    let flags = flags.replace("__ram_size=64K", "__ram_size=0x8000");
    project.cc(&format!("{flags} {}", advice(&message)?.1)).succeed()?;
    project.expect_to_run_from_flash(SIMPLE_OUTPUT)
}

#[test]
fn following_the_advice_makes_a_script_without_flash_work() -> Result<()> {
    let project = Project::new()?;
    let flags = format!("simple.c -nostartfiles startup.S -T in_ram.ld {AN}");
    let message = project.refusal(&flags, "`_estack` at 0x80100000 lies among")?;
    let (line, options) = advice(&message)?;
    project.replace_line("in_ram.ld", "MEMORY", &format!("MEMORY {{ {line} }}"))?;
    project.expect(&format!("{flags} {options}"), SIMPLE_OUTPUT).map(drop)
}

#[test]
fn a_wrong_map_is_reported() -> Result<()> {
    let flags = format!("simple.c {VENDOR} {AN} {PART}");
    for (start, line, words) in [
        ("ENTRY", "", "no object defines the entry `_start`"),
        ("_estack", "_estack = 0x80110000;", "at a fixed address to 0x80108000 or below"),
        (
            "_estack",
            "_estack = ORIGIN(DMA) + 4K;",
            "`_estack` at 0x80201000 lies outside protected",
        ),
        (".dma", ".dma (NOLOAD) : { . += 16; } >DMA", "section .dma at 0x80200000 lies outside"),
        ("DMA", "DMA : ORIGIN = 0x8010c000, LENGTH = 4K", "ORIGIN = 0x80100000, LENGTH = 24K"),
    ] {
        let project = Project::with_halved_ram()?;
        project.replace_line("vendor.ld", start, line)?;
        project.refusal(&flags, words)?;
    }
    let project = Project::new()?;
    project.replace_line("vendor.ld", "_Min_Heap_Size", "_Min_Heap_Size = 40K;")?;
    let message = project.refusal(&flags, "the second cells do not fit")?;
    assert!((8 << 10..16 << 10).contains(&shortage(&message)?), "{message}");
    Ok(())
}

#[test]
fn a_vector_table_before_the_code_can_stay_plain() -> Result<()> {
    let project = Project::with_halved_ram()?;
    let table = "__attribute__((section(\".vectors\"))) int (*const vectors[])() = {0, main};";
    std::fs::write(project.file("vectors.c"), format!("int main(); {table}"))?;
    let sections = ".init : { KEEP(*(.init)) } >FLASH\n.vectors : { KEEP(*(.vectors)) } >FLASH";
    project.replace_line("vendor.ld", ".init ", sections)?;
    let flags =
        format!("simple.c vectors.c {VENDOR} {AN} --flash=0x80000000:1M --ram=0x80100000:1M");
    project.refusal(&flags, "add --plain-section=.vectors")?;
    let elf = project.expect(&format!("{flags} --plain-section=.vectors"), SIMPLE_OUTPUT)?;
    assert_eq!(elf.contents(elf.symbol("vectors")?)?[4..], elf.address("main")?.to_le_bytes());
    Ok(())
}

#[test]
fn a_plain_section_holds_raw_values() -> Result<()> {
    let project = Project::with_halved_ram()?;
    for flags in [String::new(), format!("--layout=interleaved {PART}")] {
        project
            .expect(&format!("selective.c {AN} --plain-section=.samples {flags}"), "80 81 121\n")?;
        assert_eq!(project.raw_words_at_exit("samples")?, [7, 80]);
    }
    project.expect(&format!("selective.c {AN}"), "80 81 121\n")?;
    assert_ne!(project.raw_words_at_exit("samples")?, [7, 80]);
    Ok(())
}

#[test]
fn a_scripts_section_in_a_plain_region_holds_raw_values() -> Result<()> {
    let project = Project::with_halved_ram()?;
    let flags = format!("selective.c {VENDOR} {AN} {PART} --plain-section=.samples");
    project.refusal(&flags, "--plain-region=ORIGIN:SIZE")?;
    let flags = format!("{flags} --plain-region=0x80200000:4K");
    project.expect(&flags, "80 81 121\n")?;
    assert_eq!(project.raw_words_at_exit("ring")?, [7, 81]);
    assert_eq!(project.raw_words_at_exit("samples")?, [7, 80]);
    assert_ne!(project.raw_words_at_exit("totals")?, [7, 121]);

    project.replace_line(
        "vendor.ld",
        ".init ",
        ".init : { KEEP(*(.init)) } >FLASH\n.buffers (NOLOAD) : { *(.sbss* .bss*) } >DMA",
    )?;
    project.refusal(&flags, "the compiler takes it to be protected").map(drop)
}

#[test]
fn plain_constants_stay_single() -> Result<()> {
    let project = Project::with_halved_ram()?;
    for flags in [String::new(), PART.to_owned(), format!("{PART} {VENDOR}")] {
        let elf =
            project.expect(&format!("simple.c {AN} --plain-constants {flags}"), SIMPLE_OUTPUT)?;
        assert_eq!(
            elf.contents(elf.symbol("primes")?)?,
            [2u32, 3, 5, 7, 11].map(u32::to_le_bytes).concat()
        );
        assert!(elf.sections().iter().all(|section| section.name != ".memloom.second.constants"));
    }
    Ok(())
}

#[test]
fn range_checks_stay_only_if_a_plain_address_escapes() -> Result<()> {
    let project = Project::new()?;
    let size = |flags: &str| -> Result<usize> {
        let elf = project.expect(&format!("escape.c device.c {AN} {flags}"), "")?;
        Ok(elf.symbol("copy")?.len())
    };
    assert!(size("")? < size("-DESCAPES")?);
    Ok(())
}

#[test]
fn freestanding_cplusplus_runs() -> Result<()> {
    let project = Project::new()?;
    let printed = "counter 1\ncounter 10\n9 11\nshape gone\n0 1\ncounter 12 gone\ncounter 1 gone\n";
    let binary = Path::new(env!("CARGO_BIN_EXE_memloom"));
    let compiler = Memloom::new(binary.with_file_name("memloom-c++"));
    for (flags, printed) in [
        (vec![], printed.to_owned()),
        (vec![AN, "-O2"], printed.to_owned()),
        (
            vec![AN, "--layout=interleaved", "-DREPLACES_DELETE"],
            printed.replace("0 1\n", "own delete\n0 1\n"),
        ),
    ] {
        compiler
            .command()
            .args(flags)
            .arg("objects.cpp")
            .current_dir(project.0.path())
            .succeed()?;
        assert_eq!(Qemu::new(project.program()).succeed()?.stdout, printed);
    }
    Ok(())
}

#[test]
fn llvm_assembly_and_bitcode_are_woven() -> Result<()> {
    let project = Project::new()?;
    project.tool("llvm-as-22", "triple.ll").succeed()?;
    for input in ["triple.ll", "triple.bc"] {
        project.run(&format!("{input} {AN}"))?.expect_status(42)?;
    }
    Ok(())
}
