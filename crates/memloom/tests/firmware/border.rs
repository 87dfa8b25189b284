//! What `memloom.h` promises programs, on stock QEMU. The debugger plays the part of a particle,
//! or of hardware that sees physical memory.

use anyhow::{Result, ensure};
use memloom_records::Layout::{self, Interleaved, Split};
use memloom_testkit::Debugger;

use crate::program::{Program, RV32, RV64, Target};

crate::tests! { repairs_flipped_bits:
    repairs_split(RV32, Split);
    repairs_interleaved(RV32, Interleaved);
    rv64_repairs_split(RV64, Split);
}

crate::tests! { seeds_change_masks:
    seeds_split(Split);
    seeds_interleaved(Interleaved);
}

crate::tests! { serves_hardware:
    hardware_split(RV32, "address", Split);
    hardware_interleaved(RV32, "counter", Interleaved);
    rv64_hardware_interleaved(RV64, "duplicate", Interleaved);
}

fn to_checkpoint(program: &Program, debugger: &mut Debugger) -> Result<()> {
    debugger.run_to(program.elf.address("checkpoint")?).map(drop)
}

fn read_cells(program: &Program, debugger: &mut Debugger, symbol: &str) -> Result<[Vec<u8>; 2]> {
    let [first, second] = program.cells(symbol)?;
    let bytes = program.word_bytes.into();
    Ok([debugger.read(first, bytes)?, debugger.read(second, bytes)?])
}

fn repairs_flipped_bits(target: Target, layout: Layout) -> Result<()> {
    let program = Program::build(target, Some(("correct", layout)), ["repairs.c"])?;
    let report = |repairs: [u32; 4]| {
        let reads =
            ["variable 12345678", "variable 12345678", "constant 7e57ab1e", "constant 7e57ab1e"];
        let lines =
            reads.iter().zip(repairs).map(|(read, count)| format!("{read}, {count} repairs\n"));
        lines.collect::<String>()
    };
    let undisturbed = program.qemu().succeed()?;
    ensure!(undisturbed.stdout == report([0; 4]), "{undisturbed}");

    for (cell, bit) in [(0, 5), (1, 8 * u32::from(target.word_bytes) - 1)] {
        let mut debugger = program.qemu().debug()?;
        to_checkpoint(&program, &mut debugger)?;
        let intact = read_cells(&program, &mut debugger, "variable")?;
        for symbol in ["variable", "constant"] {
            debugger.flip_bit(program.cells(symbol)?[cell], bit)?;
        }
        let damaged = read_cells(&program, &mut debugger, "constant")?;
        to_checkpoint(&program, &mut debugger)?;
        let variable = read_cells(&program, &mut debugger, "variable")?;
        ensure!(variable == intact, "the variable's cells are {variable:x?}, not {intact:x?}");
        let constant = read_cells(&program, &mut debugger, "constant")?;
        ensure!(constant == damaged, "the constant was written to");
        let output = debugger.finish()?.expect_status(0)?;
        ensure!(output.stdout == report([1, 1, 2, 3]), "{output}");
    }
    Ok(())
}

fn seeds_change_masks(layout: Layout) -> Result<()> {
    let build = |seed| Program::build(RV32, Some(("mask", layout)), ["seeds.c", seed]);
    // Of a word that the link stores, one that the program does, and one that follows ml_seed.
    let masks = |program: &Program, run_time_seed: &str| -> Result<[Vec<u8>; 3]> {
        let mut debugger = program.qemu().args([run_time_seed]).debug()?;
        to_checkpoint(program, &mut debugger)?;
        let mut mask = |symbol| read_cells(program, &mut debugger, symbol).map(|[_, mask]| mask);
        let masks = [mask("initialised")?, mask("stored")?, mask("reseeded")?];
        debugger.finish()?.expect_status(0)?;
        Ok(masks)
    };
    let (one, other) = (build("--seed=1")?, build("--seed=2")?);
    let reference = masks(&one, "7")?;
    let changes = |masks: [Vec<u8>; 3]| [0, 1, 2].map(|index| masks[index] != reference[index]);
    assert_eq!(changes(masks(&other, "7")?), [true, true, false], "with another --seed");
    assert_eq!(changes(masks(&one, "8")?), [false, false, true], "with another ml_seed");
    Ok(())
}

/// The policy's first cell must be the value.
fn serves_hardware(target: Target, policy: &str, layout: Layout) -> Result<()> {
    const INCOMING: &[u8] = b"from the device!";
    let program = Program::build(target, Some((policy, layout)), ["hardware.c"])?;
    let mut debugger = program.qemu().debug()?;
    to_checkpoint(&program, &mut debugger)?;

    let descriptor = program.elf.address("descriptor")?;
    let mut pointer = |index: u32| debugger.read_word(descriptor + 4 * index);
    let [buffer, constant, variable] = [pointer(0)?, pointer(1)?, pointer(2)?];
    let text: Vec<u32> = (3..3 + 16).map(pointer).collect::<Result<_>>()?;
    assert_eq!(buffer, program.elf.address("dma_buffer")?);
    assert_eq!(
        [constant, variable],
        [program.cells("constant")?[0], program.cells("variable")?[0]]
    );
    assert_eq!(
        [debugger.read_word(constant)?, debugger.read_word(variable)?],
        [0x7e57_ab1e, 0x1234_5678]
    );
    let bytes: Vec<Vec<u8>> = text.iter().map(|&at| debugger.read(at, 1)).collect::<Result<_>>()?;
    assert_eq!(bytes.concat(), b"0123456789abcdef");

    assert_eq!(debugger.read(buffer, 16)?, b"01234567.9abcd..");
    debugger.write(buffer, INCOMING)?;
    let output = debugger.finish()?.expect_status(0)?;
    assert_eq!(output.stdout, "from the8devicef\n");
    Ok(())
}
