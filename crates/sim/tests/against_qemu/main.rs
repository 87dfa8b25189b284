//! Runs the same programs in the simulator and on stock QEMU.

mod random;

use memloom_sim::{Counts, Hart, Memory, Outcome, RunError, RunOptions, Trap, run};
use memloom_testkit::{Elf, Qemu, Status, Tool};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::{TempDir, tempdir};

const EXIT: &str = "li a0, 0x18; li a1, 0x20026; call host";
const HOST: &str =
    ".balign 16; .option norvc; host: slli zero, zero, 31; ebreak; srai zero, zero, 7; ret";

fn assemble(directory: &TempDir, body: &str) -> PathBuf {
    let (source, program) = (directory.path().join("test.s"), directory.path().join("test.elf"));
    fs::write(&source, format!(".globl _start\n_start:\n{body}\n.text\n{HOST}\n")).unwrap();
    let clang = Tool::new("clang-22")
        .args(["--target=riscv32-unknown-elf", "-march=rv32imac", "-mno-relax", "-nostdlib"])
        .args(["-fuse-ld=lld", "-Wl,-N,-Ttext=0x80000000,--image-base=0x80000000", "-o"]);
    clang.args([&program, &source]).succeed().unwrap();
    program
}

fn options() -> RunOptions {
    RunOptions { command_line: String::new(), count_from: None, limit: 10_000_000 }
}

fn simulate(
    program: &Path,
    options: RunOptions,
    stdin: &str,
) -> Result<(Outcome, String), RunError> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let outcome =
        run(&fs::read(program)?, options, &mut stdin.as_bytes(), &mut stdout, &mut stderr)?;
    Ok((outcome, [stdout, stderr].map(|text| String::from_utf8(text).unwrap()).join("---\n")))
}

fn assert_same_as_qemu(program: &Path, arguments: &[&str], stdin: &str) -> (i32, String) {
    let options = RunOptions { command_line: arguments.join(" "), ..options() };
    let (outcome, output) = simulate(program, options, stdin).unwrap();
    let qemu = Qemu::new(program).args(arguments.iter().copied()).stdin(stdin).run().unwrap();
    assert_eq!(output, [qemu.stdout, qemu.stderr].join("---\n"));
    assert_eq!(Status::Exited(outcome.status), qemu.status);
    (outcome.status, output)
}

#[test]
fn random_instruction_streams_leave_the_same_state() {
    for seed in 0..4 {
        let directory = tempdir().unwrap();
        let program = assemble(&directory, &random::program(seed, 4000));
        let (status, output) = assert_same_as_qemu(&program, &[], "");
        assert_eq!((status, output.lines().count()), (0, random::STATE_WORDS + 1), "seed {seed}");
    }
}

#[test]
fn semihosting_and_traps_behave_alike() {
    let directory = tempdir().unwrap();
    let program = directory.path().join("services.elf");
    let clang = Tool::new("clang-22")
        .args(["--target=riscv32-unknown-elf", "-march=rv32imac", "-mno-relax", "-nostdlib", "-Os"])
        .args([
            "-ffreestanding",
            "-fuse-ld=lld",
            "-Wl,-N,-Ttext=0x80000000,--image-base=0x80000000",
        ])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/against_qemu/services.c"));
    clang.arg("-o").arg(&program).succeed().unwrap();
    let file = directory.path().join("scratch");
    let (status, _) = assert_same_as_qemu(&program, &[file.to_str().unwrap()], "typed\n");
    assert_eq!(status, 42);
}

#[test]
fn counts_start_at_the_given_address_and_agree_with_minstret() {
    let directory = tempdir().unwrap();
    let program = assemble(
        &directory,
        "la s0, block; lw t0, 0(s0)
         counted: csrr s1, minstret; li t0, 20
         1: lw t1, 8(s0); sb t1, 8(s0); addi t2, s0, 8; amoadd.w t1, t0, (t2); lh t1, 8(s0)
         addi t0, t0, -1; bnez t0, 1b
         csrr t0, minstret; sub t0, t0, s1; sw t0, 4(s0); li a0, 0x20; mv a1, s0; jal host
         .data; .balign 4; block: .word 0x20026, 0, 0",
    );
    let qemu = Tool::new("qemu-system-riscv32")
        .args(["-M", "virt", "-bios", "none", "-display", "none", "-serial", "none"])
        .args(["-monitor", "none", "-semihosting", "-icount", "shift=0", "-kernel"]);
    let Status::Exited(retired) = qemu.arg(&program).run().unwrap().status else { panic!() };

    let count_from = Some(Elf::read(&program).unwrap().address("counted").unwrap());
    let (outcome, _) = simulate(&program, RunOptions { count_from, ..options() }, "").unwrap();
    assert_eq!(outcome.status, retired);
    assert_eq!(outcome.start_up, Counts { instructions: 3, loads: 1, stores: 0 });
    // Eight instructions lie between the second reading and the end.
    assert_eq!(outcome.program, Counts { instructions: retired as u64 + 8, loads: 60, stores: 41 });
}

#[test]
fn the_uart_transmits_but_not_its_divisor() {
    let directory = tempdir().unwrap();
    let body = "li s0, 0x10000000; li t0, 0x80; sb t0, 3(s0); sb t0, 0(s0); sb zero, 3(s0)
                lbu t0, 5(s0); sb t0, 0(s0)";
    let program = assemble(&directory, &format!("{body}\n{EXIT}"));
    let qemu = Tool::new("qemu-system-riscv32")
        .args(["-M", "virt", "-bios", "none", "-display", "none", "-serial", "stdio"])
        .args(["-monitor", "none", "-semihosting", "-kernel"]);
    let expected = qemu.arg(&program).succeed().unwrap().stdout;
    assert_eq!(expected.len(), 1);
    assert_eq!(simulate(&program, options(), "").unwrap().1, expected + "---\n");
}

#[test]
fn a_run_that_cannot_end_says_why() {
    let directory = tempdir().unwrap();
    let error = |body: &str| {
        let options = RunOptions { limit: 100, ..options() };
        simulate(&assemble(&directory, body), options, "").unwrap_err().to_string()
    };
    assert_eq!(
        error("1: j 1b"),
        "the program had not ended after 100 instructions; it was at 0x80000000"
    );
    assert_eq!(
        error("lw a0, 4(zero)"),
        "the instruction at 0x80000000 loads from 0x00000004, where there is no memory, and the \
         program has no trap handler"
    );
    assert_eq!(
        error("li a0, 0x12; j host"),
        "semihosting call 0x12 at 0x80000014 is not supported"
    );
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let directory = tempdir().unwrap();
    let elf = fs::read(assemble(&directory, EXIT)).unwrap();
    for length in 0..140 {
        assert!(Memory::from_elf(&elf[..length]).is_err(), "{length} bytes");
    }
}

#[test]
fn a_call_returns_its_results_and_sees_rewritten_code() {
    let directory = tempdir().unwrap();
    let program = assemble(&directory, ".option norvc; addi a0, a0, 1; ret");
    let mut memory = Memory::from_elf(&fs::read(program).unwrap()).unwrap();
    let mut hart = Hart::default();
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[4, 9], 2), Ok([5, 9]));
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[], 1), Err(Trap::Limit { limit: 1 }));
    // The instruction's last byte holds the immediate's upper eight bits.
    memory.bytes_mut(0x8000_0003, 1).unwrap()[0] = 1;
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[4, 9], 2), Ok([21, 9]));
}
