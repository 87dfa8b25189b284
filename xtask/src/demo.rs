//! One flipped bit: a wrong answer from the plain build, a caught fault from the protected one.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{DEMO, Elf, Memloom, Output, Qemu};

use crate::workspace::fresh_directory;

const DATUM: &str = "signing_key";
const BIT: u32 = 5;

pub fn run(memloom: &Memloom) -> Result<()> {
    let directory = fresh_directory("demo")?;
    println!("workloads/demo.c has Monocypher authenticate a payment, on QEMU.");
    println!("Each build runs twice; the second time, a debugger flips bit {BIT} of `{DATUM}`.");

    let build = |name, flags: &[&str]| {
        println!("\nmemloom cc {}", flags.join(" "));
        DEMO.build(memloom, flags, &directory.join(name)).map(|build| build.program)
    };

    let plain = build("plain", &["-O2"])?;
    let (right, wrong) = run_intact_and_flipped(&plain)?;
    ensure!(
        wrong.succeeded() && wrong.stdout != right.stdout,
        "the plain build should have given a wrong answer, but {wrong}"
    );
    println!("  The answer is wrong, and nothing says so.");

    let protected = build("protected", &["-O2", "--policy=duplicate"])?;
    let (intact, caught) = run_intact_and_flipped(&protected)?;
    intact.expect_same_as(&right)?;
    let fault = caught.fault().with_context(|| format!("no fault was reported: {caught}"))?;
    let elf = Elf::read(&protected)?;
    ensure!(elf.symbol(DATUM)?.contains(&fault.address), "the fault is not in `{DATUM}`: {caught}");
    println!("  The program stops when it reads `{DATUM}`, before it can answer.");

    println!("\nmemloom audit");
    for line in memloom.expect_clean_audit(&protected)?.lines() {
        println!("  {line}");
    }
    Ok(())
}

fn run_intact_and_flipped(program: &Path) -> Result<(Output, Output)> {
    let intact = Qemu::new(program).succeed()?;
    show("intact", &intact);

    let elf = Elf::read(program)?;
    let mut debugger = Qemu::new(program).debug()?;
    debugger.run_to(elf.address("main")?)?;
    debugger.flip_bit(elf.address(DATUM)?, BIT)?;
    let flipped = debugger.finish()?;
    show("flipped", &flipped);
    Ok((intact, flipped))
}

fn show(label: &str, output: &Output) {
    let text = format!("{}{}", output.stdout, output.stderr);
    println!("  {label:<8} {}  ({})", text.trim(), output.status);
}
