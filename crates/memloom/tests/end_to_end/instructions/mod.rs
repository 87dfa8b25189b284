//! Custom instructions, on the files of `instructions/`. Plain builds on QEMU give the expected
//! output, and llvm-mc the expected encodings.

mod refusals;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Elf, package_directory};

use crate::sandbox::Sandbox;

const ARITHMETIC: &str = "--policy=instructions/arithmetic.c";
const FORMS: &str = "--policy=instructions/forms.c";
const RV64: &str = "--target=riscv64-unknown-elf -march=rv64imafdc";

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        every_triple_is_one_sladdi,
        fusion_fires_where_it_is_legal_and_says_why_not,
        other_shapes_fuse,
        builtins_do_what_their_functions_say,
        encodings_are_those_of_llvm_mc,
        disassembly_names_them,
        a_32_bit_result_is_not_extended_again,
        hooks_see_custom_accesses,
        own_trap_handlers_keep_working,
        freertos_runs_behind_a_stub,
        other_illegal_instructions_still_fail,
        arithmetic_works_on_encoded_memory,
        the_audit_knows_custom_accesses,
        a_long_function_links_on_rv64,
        link_time_optimisation_fuses,
    ];
    trials.extend(refusals::trials());
    trials
}

/// A function's instructions, compressed or not.
fn words(elf: &Elf, function: &str) -> Result<Vec<u32>> {
    let (mut bytes, mut words) = (elf.contents(elf.symbol(function)?)?, Vec::new());
    while let Some(word) =
        bytes.first().and_then(|low| bytes.split_off(..if low & 3 == 3 { 4 } else { 2 }))
    {
        words.push(word.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
    Ok(words)
}

fn with_opcode(elf: &Elf, function: &str, opcode: u32) -> Result<Vec<u32>> {
    Ok(words(elf, function)?.into_iter().filter(|word| word & 0x7f == opcode).collect())
}

fn expect_output(sandbox: &Sandbox, arguments: &str, expected: &str) -> Result<Elf> {
    let elf = sandbox.build(arguments, "program")?;
    let output = sandbox.qemu("program").with_instruction_clock().run()?;
    ensure!(
        output.succeeded() && output.stdout == expected,
        "`{arguments}`: expected\n{expected}but {output}"
    );
    Ok(elf)
}

fn every_triple_is_one_sladdi(sandbox: &Sandbox) -> Result<()> {
    let builds =
        [("-O0", 2), ("-O2 -DUNROLL=1", 2), ("-O2 -DUNROLL=8", 16), ("-O2 -DUNROLL=1000", 2000)];
    for (target, (flags, triples)) in
        ["", RV64].into_iter().flat_map(|it| builds.map(|build| (it, build)))
    {
        let arguments = format!("{target} {flags} --policy=sladdi instructions/arrays.c");
        let elf = expect_output(sandbox, &arguments, "right\n")?;
        let all = words(&elf, "step")?;
        let is_halfword_access = |word: &&u32| matches!(*word & 0x707f, 0x1003 | 0x5003 | 0x1023);
        let fused = with_opcode(&elf, "step", 0x0b)?.len();
        ensure!(fused == triples, "`{arguments}` gives {fused} sladdi");
        ensure!(
            !all.iter().any(|word| is_halfword_access(&word)),
            "`{arguments}` leaves an access"
        );
        // With the offsets folded, little else is left.
        ensure!(
            flags == "-O0" || all.len() <= triples + 14,
            "`{arguments}` takes {} instructions",
            all.len()
        );
    }
    Ok(())
}

fn expect_fusion(sandbox: &Sandbox, file: &str, policies: &str) -> Result<()> {
    let source = String::from_utf8(sandbox.read(file)?)?;
    for flags in ["-O2", "-O0", &format!("-O2 {RV64}")] {
        let is_optimised = flags != "-O0";
        let comments = source.lines().zip(1..).filter(|(line, _)| line.starts_with("CASE"));
        let cases: BTreeSet<u32> = comments.clone().map(|(_, number)| number).collect();
        let expected = comments.filter_map(|(line, number)| {
            let remark = line.split_once("// ")?.1;
            Some((number, remark.strip_prefix("0: ").or(is_optimised.then_some(remark))?))
        });
        let expected: BTreeSet<(u32, &str)> = expected.collect();

        let common = format!("{flags} -fforce-enable-int128 {file}");
        let remarks = "-Rpass=memloom-fusion -Rpass-missed=memloom -mllvm -verify-machineinstrs";
        let built = sandbox.run(&format!("cc {common} {policies} {remarks} -o fused"))?;
        let found = built.stderr.lines().filter_map(|line| {
            let (place, remark) = line.strip_prefix(file)?.split_once(": remark: ")?;
            Some((place.split(':').nth(1)?.parse().ok()?, remark.split_once(" [-Rpass")?.0))
        });
        let found: BTreeSet<(u32, &str)> = found
            .filter(|(line, text)| cases.contains(line) && !text.contains("never fused"))
            .collect();
        let differences: Vec<_> = expected.symmetric_difference(&found).collect();
        ensure!(
            differences.is_empty(),
            "with {flags}, these are only expected or only found: {differences:#?}"
        );

        sandbox.build(&common, "plain")?;
        sandbox.qemu("fused").run()?.expect_same_as(&sandbox.qemu("plain").succeed()?)?;
    }
    Ok(())
}

fn fusion_fires_where_it_is_legal_and_says_why_not(sandbox: &Sandbox) -> Result<()> {
    expect_fusion(sandbox, "instructions/fusion.c", &format!("--policy=sladdi {ARITHMETIC}"))
}

fn other_shapes_fuse(sandbox: &Sandbox) -> Result<()> {
    expect_fusion(sandbox, "instructions/fusion_forms.c", FORMS)
}

fn builtins_do_what_their_functions_say(sandbox: &Sandbox) -> Result<()> {
    const EXPECTED: &str = "f0 f3 0 65535\n-7 9\n254 -59999\n-9 -2000\n100001\n37 9\n32 fffffff0\n";
    for flags in ["-O0", "-O2 -march=rv32emac", &format!("-O2 {RV64}")] {
        let arguments = format!("{flags} {FORMS} --policy=sladdi instructions/builtins.c");
        expect_output(sandbox, &arguments, EXPECTED)?;
    }
    Ok(())
}

fn encodings_are_those_of_llvm_mc(sandbox: &Sandbox) -> Result<()> {
    let cases = [
        ("uint8_t", "uint8_t a, uint8_t b", "average(a, b)", "r 0x7b, 0, 0x41, a0, a0, a1"),
        (
            "ml_word",
            "ml_word a, ml_word b, ml_word c",
            "madd(c, a, b)",
            "r4 0x5b, 0, 0, a0, a2, a0, a1",
        ),
        ("intptr_t", "intptr_t a", "clamp(a, -2048)", "i 0x7b, 1, a0, a0, -2048"),
        ("int", "char *p", "load_byte(p - 5)", "i 0x7b, 2, a0, -5(a0)"),
        ("void", "int *p, int v", "store_word(p + 511, v)", "s 0x7b, 3, a1, 2044(a0)"),
        ("void", "short *p", "sladdi(p - 3, -2)", "s 0x0b, 0, x30, -6(a0)"),
        ("uint32_t", "void", "count(0x81234)", "u 0x2b, a0, 0x81234"),
    ];
    let (mut program, mut assembly) =
        ("#include <memloom.h>\nint main(void) {}\n".to_owned(), String::new());
    for (index, (result, parameters, call, expected)) in cases.iter().enumerate() {
        program += &format!("{result} f{index}({parameters}) {{ return __builtin_ml_{call}; }}\n");
        assembly += &format!(".insn {expected}\n");
    }
    sandbox.write("program.c", program)?;
    sandbox.write("expected.s", assembly)?;
    sandbox.run("llvm-mc-22 --triple=riscv32 --filetype=obj expected.s -o expected.o")?;
    sandbox.run("llvm-objcopy-22 -O binary -j .text expected.o expected.bin")?;
    let expected = sandbox.read("expected.bin")?;
    let arguments =
        format!("-O2 {FORMS} {ARITHMETIC} --policy=sladdi -Wl,--no-gc-sections program.c");
    let elf = sandbox.build(&arguments, "program")?;
    for (index, case) in cases.iter().enumerate() {
        let expected = u32::from_le_bytes(*expected.as_chunks().0.get(index).context("too few")?);
        let found = words(&elf, &format!("f{index}"))?[0];
        ensure!(found == expected, "{} is {found:#010x}, and not {expected:#010x}", case.2);
    }
    Ok(())
}

fn disassembly_names_them(sandbox: &Sandbox) -> Result<()> {
    sandbox.build(
        &format!("-O2 {RV64} --policy=sladdi {ARITHMETIC} instructions/fusion.c"),
        "program",
    )?;
    let listing = sandbox.run("disasm program")?.stdout;
    for line in ["sladdi -16, 0(a0)", "sladdi 1, 80(a0)", "rotxor a0, a0, a1, 7"] {
        ensure!(listing.contains(line), "there is no `{line}`");
    }
    Ok(())
}

fn a_32_bit_result_is_not_extended_again(sandbox: &Sandbox) -> Result<()> {
    let arguments = format!("-O2 {RV64} {ARITHMETIC} instructions/fusion.c");
    let found = words(&sandbox.build(&arguments, "program")?, "leftwards")?;
    ensure!(found.len() == 2, "expected rotxor and ret, but found {found:x?}");
    Ok(())
}

fn hooks_see_custom_accesses(sandbox: &Sandbox) -> Result<()> {
    const EXPECTED: &str = "load 6+2 fffe line 24\nstore 6+2 3 line 24\nload 8+1 fd line 25\n\
        store 0+4 fffffffd line 25\nstore 0+4 0 line 26\n";
    for flags in ["-O0", "-O2", RV64, "-O2 --hook-level=machine"] {
        let arguments =
            format!("{flags} --policy=sladdi --policy=instructions/hooked.c instructions/hooked.c");
        let elf = expect_output(sandbox, &arguments, EXPECTED)?;
        ensure!(with_opcode(&elf, "work", 0x0b)?.len() == 1, "`{arguments}` has no sladdi");
    }
    Ok(())
}

fn own_trap_handlers_keep_working(sandbox: &Sandbox) -> Result<()> {
    let in_assembly = "-O2 -DIN_ASSEMBLY instructions/handler.S";
    let encoded = "-O2 --policy=duplicate";
    for flags in ["-O0", "-O2 -DVECTORED", &format!("-O2 {RV64}"), in_assembly, encoded] {
        let arguments = format!("{flags} {ARITHMETIC} instructions/traps.c");
        let elf = expect_output(sandbox, &arguments, "2001 2000 1 1 1\n")?;
        ensure!(with_opcode(&elf, "count", 0x5b)?.len() == 1, "`{arguments}` has no madd");
    }
    Ok(())
}

/// The program checks its own results. Its tasks and the kernel's tick all use fused instructions.
fn freertos_runs_behind_a_stub(sandbox: &Sandbox) -> Result<()> {
    let kernel = package_directory("freertos-next")?.join("FreeRTOS-Kernel");
    std::os::unix::fs::symlink(kernel, sandbox.path("k"))?;
    let port = "k/portable/GCC/RISC-V";
    let common = format!(
        "-O2 --policy=instructions/counting.c -Ifirmware/inputs -Ik/include -I{port} \
         -I{port}/chip_specific_extensions/RISCV_MTIME_CLINT_no_extensions"
    );
    sandbox.write(
        "stub.c",
        "#include <memloom.h>\n\
         __asm__(\".balign 4; .globl stub; stub:\" ML_TRAP_ENTRY \"j freertos_risc_v_trap_handler\");",
    )?;
    let goals = "-DSWITCHES=100000 -DPREEMPTIONS=5000 -Dfreertos_risc_v_trap_handler=stub";
    sandbox.run(&format!("cc {common} {goals} -c firmware/inputs/freertos.c"))?;
    let sources = format!(
        "freertos.o stub.c k/list.c k/queue.c k/tasks.c k/portable/MemMang/heap_4.c {port}/port.c {port}/portASM.S"
    );
    let elf = sandbox.build(&format!("{common} {sources}"), "program")?;
    ensure!(!with_opcode(&elf, "xTaskIncrementTick", 0x0b)?.is_empty(), "the tick fuses nothing");
    let qemu = sandbox.qemu("program").with_instruction_clock();
    let output = qemu.timeout(Duration::from_secs(120)).succeed()?;
    ensure!(output.stdout.contains(" preemptions"), "{output}");
    Ok(())
}

/// picolibc's handler prints the registers, and ends the program.
fn other_illegal_instructions_still_fail(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("stranger.c", "int main(void) { __asm__(\".insn s 0x0b, 1, x1, 0(sp)\"); }")?;
    for arguments in ["stranger.c", "--no-emulation instructions/arrays.c"] {
        sandbox.build(&format!("-O2 --policy=sladdi {arguments}"), "program")?;
        let output = sandbox.qemu("program").run()?.expect_status(1)?;
        ensure!(output.stdout.contains("mcause:   0x00000002"), "{output}");
    }
    Ok(())
}

fn arithmetic_works_on_encoded_memory(sandbox: &Sandbox) -> Result<()> {
    let common = "-O2 -fforce-enable-int128 instructions/fusion.c";
    sandbox.build(common, "plain")?;
    let expected = sandbox.qemu("plain").succeed()?.stdout;
    for codec in ["--policy=duplicate", "--policy=an --layout=interleaved"] {
        let elf = expect_output(sandbox, &format!("{common} {ARITHMETIC} {codec}"), &expected)?;
        ensure!(with_opcode(&elf, "left", 0x5b)?.len() == 1, "nothing is fused");
        sandbox.expect_clean_audit("program")?;
    }
    Ok(())
}

fn the_audit_knows_custom_accesses(sandbox: &Sandbox) -> Result<()> {
    let arguments =
        format!("-O2 -fforce-enable-int128 --policy=sladdi {ARITHMETIC} instructions/fusion.c");
    let address = sandbox.build(&arguments, "program")?.address("up")?;
    let output = sandbox.tool("audit --json program").run()?.expect_status(1)?;
    let report: serde_json::Value = serde_json::from_str(&output.stdout)?;
    let problems = report["problems"].as_array().context("no problems")?;
    let mut reasons = problems.iter().map(|problem| problem.to_string());
    ensure!(!reasons.clone().any(|it| it.contains("audit knows")), "an instruction is unknown");
    ensure!(
        reasons
            .any(|it| it.contains("a custom instruction that reaches memory")
                && it.contains("\"up\"")),
        "the sladdi at {address:#x} is not listed"
    );
    Ok(())
}

/// Remarks need source lines, and with those come unwind rules.
fn a_long_function_links_on_rv64(sandbox: &Sandbox) -> Result<()> {
    let program = r#"#include <stdio.h>
        int main(void) { puts("a"); __asm__(".rept 40000\nnop\n.endr"); puts("b"); }"#;
    sandbox.write("long.c", program)?;
    expect_output(sandbox, &format!("-O2 {RV64} --policy=sladdi long.c"), "a\nb\n")?;
    let rules = sandbox.run("llvm-dwarfdump-22 --debug-frame program")?.stdout;
    ensure!(rules.contains("DW_CFA_advance_loc4: 800"), "the distance is wrong in\n{rules}");
    Ok(())
}

fn link_time_optimisation_fuses(sandbox: &Sandbox) -> Result<()> {
    let elf = expect_output(
        sandbox,
        "-O2 -flto -DUNROLL=1 --policy=sladdi instructions/arrays.c",
        "right\n",
    )?;
    ensure!(with_opcode(&elf, "step", 0x0b)?.len() == 2, "nothing is fused");
    Ok(())
}
