//! FreeRTOS with its own RISC-V port, unmodified, on stock QEMU. The program checks its results.

use anyhow::{Context, Result, ensure};
use memloom_records::Layout::{self, Interleaved, Split};
use memloom_testkit::package_directory;

use crate::program::{Program, RV32, RV64, Target};

const SWITCHES: u32 = 100_000;
/// Of those, how many the timer must force, at whatever instruction it finds.
const PREEMPTIONS: u32 = 5_000;

const SOURCES: [&str; 6] = [
    "list.c",
    "queue.c",
    "tasks.c",
    "portable/MemMang/heap_4.c",
    "portable/GCC/RISC-V/port.c",
    "portable/GCC/RISC-V/portASM.S",
];
const HEADERS: [&str; 3] = [
    "include",
    "portable/GCC/RISC-V",
    "portable/GCC/RISC-V/chip_specific_extensions/RISCV_MTIME_CLINT_no_extensions",
];

crate::tests! { switches_tasks:
    plain(RV32, None);
    duplicate_split(RV32, Some(("duplicate", Split)));
    duplicate_interleaved(RV32, Some(("duplicate", Interleaved)));
    an_split(RV32, Some(("an", Split)));
    an_interleaved(RV32, Some(("an", Interleaved)));
    mask_split(RV32, Some(("mask", Split)));
    rv64_duplicate_interleaved(RV64, Some(("duplicate", Interleaved)));
}

fn switches_tasks(target: Target, protection: Option<(&str, Layout)>) -> Result<()> {
    let kernel = package_directory("freertos-next")?.join("FreeRTOS-Kernel");
    let path = |name: &str| kernel.join(name).display().to_string();
    let goals = [format!("-DSWITCHES={SWITCHES}"), format!("-DPREEMPTIONS={PREEMPTIONS}")];
    let arguments = ["freertos.c", "-I."]
        .map(String::from)
        .into_iter()
        .chain(goals)
        .chain(SOURCES.map(path))
        .chain(HEADERS.map(|directory| format!("-I{}", path(directory))));
    let program = Program::build(target, protection, arguments)?;
    let output = program.qemu().with_instruction_clock().succeed()?;
    let count = |name: &str| {
        let found = output.stdout.lines().find_map(|line| line.strip_suffix(name)?.parse().ok());
        found.with_context(|| format!("expected a count of{name}, but {output}"))
    };
    let (switches, preemptions): (u32, u32) = (count(" switches")?, count(" preemptions")?);
    ensure!(switches >= SWITCHES && preemptions >= PREEMPTIONS, "too few switches: {output}");
    print!("{}", output.stdout);
    Ok(())
}
