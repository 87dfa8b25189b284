//! The QEMU and ELF helpers, on a program that stock clang builds.

use std::path::Path;

use anyhow::Result;
use memloom_testkit::{Elf, Qemu, Status, Tool};
use tempfile::{NamedTempFile, TempPath};

fn build_sum() -> Result<(TempPath, Elf)> {
    let program = NamedTempFile::new()?.into_temp_path();
    Tool::new("clang-22")
        .args(["--target=riscv32-unknown-elf", "-march=rv32i", "-nostdlib", "--ld-path=ld.lld-22"])
        .arg("-Wl,--omagic,-Ttext=0x80000000")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sum.s"))
        .arg("-o")
        .arg(&program)
        .succeed()?;
    let elf = Elf::read(&program)?;
    Ok((program, elf))
}

#[test]
fn a_flipped_bit_changes_the_rest_of_the_run() -> Result<()> {
    let (program, elf) = build_sum()?;
    assert_eq!(Qemu::new(&program).run()?.status, Status::Exited(5));

    let add_term = elf.address("add_term")?;
    let mut debugger = Qemu::new(&program).debug()?;
    assert_eq!(debugger.run_to_nth(add_term, 3)?.argument(0), 2);
    assert_eq!(debugger.run_to(add_term)?.argument(0), 3);
    debugger.flip_bit(elf.address("term")?, 4)?;
    assert_eq!(debugger.read_word(elf.address("term")?)?, 17);
    assert_eq!(debugger.step()?.pc, add_term + 4);
    assert_eq!(debugger.finish()?.status, Status::Exited(3 + 2 * 17));
    Ok(())
}

#[test]
fn memory_travels_in_several_packets() -> Result<()> {
    let (program, elf) = build_sum()?;
    let bytes: Vec<u8> = (0..251).cycle().take(3000).collect();
    let mut debugger = Qemu::new(&program).debug()?;
    debugger.write(elf.address("buffer")?, &bytes)?;
    assert_eq!(debugger.read(elf.address("buffer")?, bytes.len())?, bytes);
    Ok(())
}

#[test]
fn an_address_that_is_never_reached_is_an_error() -> Result<()> {
    let (program, elf) = build_sum()?;
    let error = Qemu::new(&program).debug()?.run_to(elf.address("unreached")?).unwrap_err();
    assert!(format!("{error:#}").contains("exited with status 5"), "{error:#}");
    Ok(())
}

#[test]
fn a_patched_program_runs_with_the_patch() -> Result<()> {
    let (program, elf) = build_sum()?;
    let term = elf.symbol("term")?;
    assert_eq!(elf.symbol_at(term.start + 3), Some("term"));
    assert_eq!(elf.contents(term.clone())?, [1, 0, 0, 0]);
    elf.write_patched(&program, term.start, &[4])?;
    assert_eq!(Qemu::new(&program).run()?.status, Status::Exited(20));
    Ok(())
}
