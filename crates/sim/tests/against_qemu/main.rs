//! Runs the same programs in the simulator and on stock QEMU.

mod random;
mod random_float;

use memloom_riscv::Xlen;
use memloom_sim::{
    Allowed, Counts, Hart, Machine, Memory, Outcome, RealWorld, RunError, RunOptions, Stop, Trap,
    run,
};
use memloom_testkit::{Elf, Status, Tool};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::{TempDir, tempdir};

const EXIT: &str = "li a0, 0x18; li a1, 0x20026; call host";
const LINK: [&str; 4] =
    ["-mno-relax", "-nostdlib", "-fuse-ld=lld", "-Wl,-N,-Ttext=0x80000000,--image-base=0x80000000"];
const HOST: &str =
    ".balign 16; .option norvc; host: slli zero, zero, 31; ebreak; srai zero, zero, 7; ret";

/// A value of `-march`.
#[derive(Clone, Copy, Debug)]
struct Variant(&'static str);

const BASIC: Variant = Variant("rv32imac");
const FULL: [Variant; 2] = [Variant("rv32imafdc_zba_zbb_zbs"), Variant("rv64imafdc_zba_zbb_zbs")];

impl Variant {
    fn xlen(self) -> Xlen {
        if self.0.starts_with("rv64") { Xlen::Rv64 } else { Xlen::Rv32 }
    }

    fn is_embedded(self) -> bool {
        &self.0[4..5] == "e"
    }

    fn clang(self) -> Tool {
        Tool::new("clang-22")
            .arg(format!("--target=riscv{}-unknown-elf", &self.0[2..4]))
            .arg(format!("-march={}", self.0))
            .args(LINK)
    }

    fn qemu(self, program: &Path) -> Tool {
        Tool::new(format!("qemu-system-riscv{}", &self.0[2..4]))
            .args(["-M", "virt", "-bios", "none", "-display", "none", "-monitor", "none"])
            .arg("-kernel")
            .arg(program)
    }
}

fn assemble(variant: Variant, directory: &TempDir, body: &str) -> PathBuf {
    let (source, program) = (directory.path().join("test.s"), directory.path().join("test.elf"));
    fs::write(&source, format!(".globl _start\n_start:\n{body}\n.text\n{HOST}\n")).unwrap();
    variant.clang().arg("-o").args([&program, &source]).succeed().unwrap();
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

fn on_qemu(variant: Variant, program: &Path, command_line: &str, stdin: &str) -> (Status, String) {
    let semihosting = format!("enable=on,target=native,arg={command_line}");
    let qemu = variant.qemu(program).args(["-serial", "none", "-semihosting-config", &semihosting]);
    let output = qemu.args(["-icount", "shift=0"]).stdin(stdin).run().unwrap();
    (output.status, [output.stdout, output.stderr].join("---\n"))
}

/// The last result is the number of instructions that all the steps took.
fn assert_same_trace(variant: Variant, steps: &[String]) {
    let start = ["csrr tp, minstret; csrw mtval, tp; li tp, 0".to_owned()];
    let count = ["csrr tp, minstret; csrr t0, mtval; sub tp, tp, t0".to_owned()];
    let steps = &[&start, steps, &count].concat();
    let directory = tempdir().unwrap();
    let program = assemble(variant, &directory, &random::program(variant, steps));
    let (status, expected) = on_qemu(variant, &program, "", "");
    assert_eq!((status, expected.lines().count()), (Status::Exited(0), steps.len() + 1));
    let (outcome, output) = simulate(&program, options(), "").unwrap();
    for ((line, expected), step) in output.lines().zip(expected.lines()).zip(steps) {
        assert_eq!(line, expected, "{variant:?}: {step}");
    }
    assert_eq!((outcome.status, output.len()), (0, expected.len()));
}

#[test]
fn random_integer_instructions_give_the_same_results() {
    let embedded = [Variant("rv32emac_zba_zbb_zbs"), Variant("rv64emac_zba_zbb_zbs")];
    for (variant, seed) in FULL.into_iter().chain(embedded).zip(0..) {
        let steps = random::steps(variant, seed, 12_000);
        assert_same_trace(variant, &steps);
    }
}

#[test]
fn random_floating_point_instructions_give_the_same_results_and_flags() {
    for (variant, seed) in FULL.into_iter().zip(0..) {
        let steps = random_float::steps(variant, seed, 24_000);
        assert_same_trace(variant, &steps);
    }
}

/// QEMU 7.2 has neither Zcb nor Zcmp, so it runs the same C compiled without them.
#[test]
fn semihosting_and_traps_behave_alike() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("scratch");
    let command_line = file.to_str().unwrap();
    let build = |variant: Variant| {
        let program = directory.path().join(variant.0);
        let clang = (variant.clang().args(["-Os", "-ffreestanding", "-mcmodel=medany"]))
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/against_qemu/services.c"));
        clang.arg("-o").arg(&program).succeed().unwrap();
        program
    };
    for (plain, dense) in [
        ("rv32imac", "rv32imac_zbb_zcb_zcmp"),
        ("rv64imac", "rv64imac_zba_zbb_zcb_zcmp"),
        ("rv32emac", "rv32emac_zcb_zcmp"),
    ] {
        let expected = on_qemu(Variant(plain), &build(Variant(plain)), command_line, "typed\n");
        assert_eq!(expected.0, Status::Exited(42));
        for variant in [plain, dense] {
            let mut machine = Machine::new(&fs::read(build(Variant(variant))).unwrap()).unwrap();
            let (mut stdin, mut stdout, mut stderr) = (&b"typed\n"[..], Vec::new(), Vec::new());
            let (line, mut allowed) = (command_line.to_owned(), Allowed::default());
            allowed.add(directory.path(), true).unwrap();
            let mut world = RealWorld::new(line, allowed, &mut stdin, &mut stdout, &mut stderr);
            let mut stops = std::iter::repeat_with(|| machine.run(&mut world, 1 << 20).unwrap());
            assert_eq!(
                stops.find(|stop| !matches!(stop, Stop::Trapped(_))),
                Some(Stop::Exited(42))
            );
            let output = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
            assert_eq!(output.join("---\n"), expected.1, "{variant}");
        }
    }
}

#[test]
fn a_push_or_a_pop_is_one_instruction_with_an_access_for_each_register() {
    let directory = tempdir().unwrap();
    let program = assemble(
        Variant("rv32imac_zcmp"),
        &directory,
        "lui sp, 0x80100; csrr t0, minstret; jal callee; csrr t1, minstret
         sub t1, t1, t0; la a1, block; sw t1, 4(a1); li a0, 0x20; jal host
         callee: cm.push {ra, s0-s2}, -32; cm.popret {ra, s0-s2}, 32
         .data; .balign 4; block: .word 0x20026, 0",
    );
    let (outcome, _) = simulate(&program, options(), "").unwrap();
    assert_eq!(outcome.status, 4);
    assert_eq!(outcome.program, Counts { instructions: 14, loads: 4, stores: 5 });
}

#[test]
fn ctzw_stops_at_32_as_specified() {
    let directory = tempdir().unwrap();
    let program = assemble(FULL[1], &directory, "ctzw a0, a0; ret");
    let mut memory = Memory::from_elf(&fs::read(program).unwrap()).unwrap();
    assert_eq!(Hart::new(memory.isa()).call(&mut memory, 0x8000_0000, &[1 << 48], 2), Ok([32, 0]));
}

#[test]
fn a_core_refuses_what_it_lacks() {
    let directory = tempdir().unwrap();
    let error = |variant: Variant, body: &str| match simulate(
        &assemble(variant, &directory, body),
        options(),
        "",
    ) {
        Err(RunError::Unhandled(trap)) => trap,
        other => panic!("{other:?}"),
    };
    // `c.li a6, 0`, and floating point before it is switched on.
    assert_eq!(error(Variant("rv32ec"), ".2byte 0x4801"), Trap::Fetch { pc: 0x8000_0000 });
    assert_eq!(error(FULL[0], "fmv.w.x fa0, a0"), Trap::Illegal { pc: 0x8000_0000 });
    // On RV64 this is not the address of RAM.
    let (pc, address) = (0x8000_0004, 0xffff_ffff_8000_0000);
    assert_eq!(error(FULL[1], "lui a0, 0x80000; ld a0, 0(a0)"), Trap::Load { pc, address });
    assert_eq!(error(FULL[1], "lui a0, 0x80000; sd a0, 0(a0)"), Trap::Store { pc, address });
    assert_eq!(error(FULL[1], "lui a0, 0x80000; jr a0"), Trap::Jump { pc, address });
}

#[test]
fn counts_start_at_the_given_address_and_agree_with_minstret() {
    let directory = tempdir().unwrap();
    let program = assemble(
        BASIC,
        &directory,
        "la s0, block; lw t0, 0(s0)
         counted: csrr s1, minstret; li t0, 20
         1: lw t1, 8(s0); sb t1, 8(s0); addi t2, s0, 8; amoadd.w t1, t0, (t2); lh t1, 8(s0)
         addi t0, t0, -1; bnez t0, 1b
         csrr t0, minstret; sub t0, t0, s1; sw t0, 4(s0); li a0, 0x20; mv a1, s0; jal host
         .data; .balign 4; block: .word 0x20026, 0, 0",
    );
    let qemu = BASIC.qemu(&program).args(["-serial", "none", "-semihosting", "-icount", "shift=0"]);
    let Status::Exited(retired) = qemu.run().unwrap().status else { panic!() };

    let count_from = Some(Elf::read(&program).unwrap().address("counted").unwrap());
    let (outcome, _) = simulate(&program, RunOptions { count_from, ..options() }, "").unwrap();
    assert_eq!(outcome.status, retired);
    assert_eq!(outcome.start_up, Counts { instructions: 3, loads: 1, stores: 0 });
    // Eight instructions lie between the second reading and the end.
    assert_eq!(outcome.program, Counts { instructions: retired as u64 + 8, loads: 60, stores: 41 });
}

/// The exit status holds the cause, and the number of ticks before the interrupt came. QEMU counts
/// them from the store that sets the alarm, not from the edge of a tick, so it may be one later.
#[test]
fn the_timer_interrupts_within_a_tick_of_qemu() {
    let directory = tempdir().unwrap();
    let body = |variant: Variant, mode: u8, wait: &str| {
        let (load, store, word) =
            if variant.xlen() == Xlen::Rv32 { ("lw", "sw", 4) } else { ("ld", "sd", 8) };
        format!(
            "la t0, vectors + {mode}; csrw mtvec, t0; li s0, 0x200bff8; li s1, 0x2004000
             li t0, 0x80; csrw mie, t0; {load} t0, 0(s0); addi t0, t0, 2; {store} t0, 0(s1); wfi
             addi t0, t0, 40; {store} t0, 0(s1); csrsi mstatus, 8
             1: addi s2, s2, 1; {wait}; j 1b
             .balign 64; .option norvc; vectors: .rept 7; addi s2, s2, 1; .endr
             csrr t0, mcause; sltz t1, t0; add s2, s2, t0; add s2, s2, t1
             la a1, block; {store} s2, {word}(a1); li a0, 0x20; jal host
             .data; .balign 8; block: .dc.a 0x20026, 0"
        )
    };
    let tick = ".rept 98; nop; .endr";
    for (variant, mode, wait) in [(BASIC, 0, tick), (FULL[1], 1, tick), (BASIC, 1, "wfi")] {
        let program = assemble(variant, &directory, &body(variant, mode, wait));
        let qemu = variant.qemu(&program).args(["-serial", "none", "-semihosting"]);
        let expected = qemu.args(["-icount", "shift=0,sleep=off"]).run().unwrap().status;
        let status = simulate(&program, options(), "").unwrap().0.status;
        let is_close =
            [0, 1].map(|later| Status::Exited((status & 255) + later)).contains(&expected);
        assert!(is_close, "{variant:?} {mode} {wait}: {status} against {expected:?}");
    }
}

#[test]
fn the_finisher_and_the_software_interrupt_behave_alike() {
    let directory = tempdir().unwrap();
    let body = "la t0, handler; csrw mtvec, t0; csrsi mie, 8; li t0, 0x2000000; li t1, 1
                sw t1, 0(t0); csrr s0, mip; csrsi mstatus, 8; 1: j 1b
                .balign 4; handler: csrr t0, mcause; andi s0, s0, 8; add t0, t0, s0; slli t0, t0, 16
                li t1, 0x3333; or t0, t0, t1; li t1, 0x100000; sw t0, 0(t1); 2: j 2b";
    let program = assemble(BASIC, &directory, body);
    let expected = BASIC.qemu(&program).args(["-serial", "none"]).run().unwrap().status;
    assert_eq!(expected, Status::Exited(11));
    assert_eq!(simulate(&program, options(), "").unwrap().0.status, 11);
}

#[test]
fn code_that_is_overwritten_within_its_block_runs_as_written() {
    let directory = tempdir().unwrap();
    let body = ".option norvc; la t0, 1f; lw t1, 2f; sw t1, 0(t0); fence.i; 1: li s0, 1
                la a1, block; sw s0, 4(a1); li a0, 0x20; jal host; 2: li s0, 7
                .data; .balign 4; block: .word 0x20026, 0";
    let program = assemble(BASIC, &directory, body);
    assert_eq!(simulate(&program, options(), "").unwrap().0.status, 7);
}

#[test]
fn the_uart_transmits_but_not_its_divisor() {
    let directory = tempdir().unwrap();
    let body = "li s0, 0x10000000; li t0, 0x80; sb t0, 3(s0); sb t0, 0(s0); sb zero, 3(s0)
                lbu t0, 5(s0); sb t0, 0(s0)";
    let program = assemble(BASIC, &directory, &format!("{body}\n{EXIT}"));
    let qemu = BASIC.qemu(&program).args(["-serial", "stdio", "-semihosting"]);
    let expected = qemu.succeed().unwrap().stdout;
    assert_eq!(expected.len(), 1);
    assert_eq!(simulate(&program, options(), "").unwrap().1, expected + "---\n");
}

#[test]
fn a_run_that_cannot_end_says_why() {
    let directory = tempdir().unwrap();
    let error = |body: &str| {
        let options = RunOptions { limit: 100, ..options() };
        simulate(&assemble(BASIC, &directory, body), options, "").unwrap_err().to_string()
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
        error("wfi"),
        "the program waits at 0x80000000 for an interrupt that nothing can raise"
    );
    assert_eq!(
        error("li a0, 0x12; j host"),
        "semihosting call 0x12 at 0x80000014 is not supported"
    );
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let directory = tempdir().unwrap();
    let elf = fs::read(assemble(BASIC, &directory, EXIT)).unwrap();
    for length in 0..140 {
        assert!(Memory::from_elf(&elf[..length]).is_err(), "{length} bytes");
    }
}

#[test]
fn a_call_returns_its_results_and_sees_rewritten_code() {
    let directory = tempdir().unwrap();
    let program = assemble(BASIC, &directory, ".option norvc; addi a0, a0, 1; ret");
    let mut memory = Memory::from_elf(&fs::read(program).unwrap()).unwrap();
    let mut hart = Hart::new(memory.isa());
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[4, 9], 2), Ok([5, 9]));
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[], 1), Err(Trap::Limit { limit: 1 }));
    // The instruction's last byte holds the immediate's upper eight bits.
    memory.bytes_mut(0x8000_0003, 1).unwrap()[0] = 1;
    assert_eq!(hart.call(&mut memory, 0x8000_0000, &[4, 9], 2), Ok([21, 9]));
}
