//! What window functions compile to, as LLVM's disassembler reads it.

use super::compile;
use crate::sandbox::Sandbox;
use anyhow::{Context, Result, ensure};
use memloom_testkit::Platform::{self, AArch64, Rv32, Rv64};
use std::collections::{HashMap, HashSet};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        real_code_leaves_no_access,
        an_access_is_one_move,
        ordinary_registers_need_no_move,
        moves_are_optimised,
        no_pop_restores_the_bank,
    ]
}

/// By function, each instruction with single spaces.
struct Listing(HashMap<String, Vec<String>>);

impl Listing {
    fn of(sandbox: &Sandbox, file: &str, platform: Platform, arguments: &str) -> Result<Self> {
        compile(sandbox, file, platform, arguments).args(["-c", "-o", "code.o"]).succeed()?;
        let text = sandbox.run("llvm-objdump-22 -d --no-show-raw-insn --no-leading-addr code.o")?;
        let (mut functions, mut name) = (HashMap::<String, Vec<String>>::new(), "");
        for line in text.stdout.lines() {
            match line.strip_prefix('<').and_then(|line| line.strip_suffix(">:")) {
                Some(label) if label.starts_with(".L") => {}
                Some(label) => name = label,
                None if line.is_empty() => {}
                None => {
                    let words: Vec<_> = line.split_whitespace().collect();
                    functions.entry(name.to_owned()).or_default().push(words.join(" "));
                }
            }
        }
        Ok(Self(functions))
    }

    fn lines(&self, function: &str) -> Result<&[String]> {
        Ok(self.0.get(function).with_context(|| format!("there is no `{function}`"))?)
    }

    /// All of it but the return.
    fn expect(&self, function: &str, expected: &str) -> Result<()> {
        let found = self.lines(function)?.join("; ");
        ensure!(found == format!("{expected}; ret"), "`{function}` is `{found}`, not `{expected}`");
        Ok(())
    }

    fn count(&self, function: &str, start: &str) -> Result<usize> {
        Ok(self.lines(function)?.iter().filter(|line| line.starts_with(start)).count())
    }
}

/// All that may remain is to save and restore each callee-saved register once. On RV64 ChaCha20 also
/// spills its count of rounds: one store and one load.
fn real_code_leaves_no_access(sandbox: &Sandbox) -> Result<()> {
    for (file, level) in [("packet.c", "-O2"), ("chacha20.c", "-O2"), ("chacha20.c", "-Os")] {
        for platform in [Rv32, Rv64] {
            let listing =
                Listing::of(sandbox, file, platform, &format!("{level} --policy=csr-window"))?;
            ensure!(listing.count("on_window", "csrr")? > 0, "{file} reads no CSR");
            let mut seen = HashSet::new();
            let mut spills = if (file, platform) == ("chacha20.c", Rv64) { 0..2 } else { 0..0 };
            for line in listing.lines("on_window")? {
                let words: Vec<_> = line.split([' ', ',']).collect();
                let is_saved = |name: &str| name == "ra" || name.starts_with('s');
                let is_save =
                    words.get(1).copied().is_some_and(is_saved) && seen.insert(words[..2].concat());
                let is_frame = line.ends_with("(sp)") && (is_save || spills.next().is_some());
                let is_call = ["jal", "jr", "auipc"].iter().any(|it| line.starts_with(it));
                ensure!(
                    is_frame || !line.contains('(') && !is_call,
                    "{file} {level} {platform:?} has `{line}`"
                );
            }
        }
    }
    Ok(())
}

fn an_access_is_one_move(sandbox: &Sandbox) -> Result<()> {
    for platform in [Rv32, Rv64] {
        let listing = Listing::of(sandbox, "costs.c", platform, "-O2 -Dcell=long @csrs")?;
        listing.expect("get", "csrr a0, 0x801")?;
        listing.expect("put", "csrw 0x802, a0")?;
        // LLVM does not know the custom instructions.
        let listing = Listing::of(sandbox, "costs.c", platform, "-O2 -Dcell=long @instructions")?;
        listing.expect("get", "<unknown>")?;
        listing.expect("put", "<unknown>")?;
    }
    Ok(())
}

fn ordinary_registers_need_no_move(sandbox: &Sandbox) -> Result<()> {
    for (platform, arguments, expected) in [
        (Rv32, "-Dcell=long @integers", "add s2, s2, s3"),
        (Rv64, "-Dcell=long @integers", "add s2, s2, s3"),
        (Rv64, "-Dcell=int @narrow_integers", "addw s11, s11, s10"),
        (Rv32, "-Dcell=double @floats -march=rv32imafdc", "fadd.d fs0, fs1, fs0"),
        (AArch64, "-Dcell=long @integers", "add x20, x20, x21"),
        (AArch64, "-Dcell=double @floats", "fadd d8, d9, d8"),
    ] {
        let listing =
            Listing::of(sandbox, "costs.c", platform, &format!("-O2 -fno-vectorize {arguments}"))?;
        listing.expect("add", expected)?;
        let moves =
            ["mv", "fmv", "mov", "fmov"].map(|name| listing.count("loop", name).unwrap_or(1));
        ensure!(moves == [0; 4], "the loop has a move: {:?}", listing.lines("loop")?);
    }
    Ok(())
}

/// QEMU 7.2 cannot run Zcmp.
fn no_pop_restores_the_bank(sandbox: &Sandbox) -> Result<()> {
    let listing = Listing::of(sandbox, "language.c", Rv32, "-Os -march=rv32imac_zcmp @integers")?;
    ensure!(listing.count("main", "cm.pop")? > 0, "the owner does not use Zcmp");
    ensure!(listing.count("even", "cm.pop")? == 0, "a window function does");
    Ok(())
}

fn moves_are_optimised(sandbox: &Sandbox) -> Result<()> {
    let listing = Listing::of(sandbox, "costs.c", Rv32, "-O2 -Dcell=long @csrs")?;
    ensure!(listing.count("reads_merge", "csrr")? == 1, "two reads remain");
    ensure!(listing.count("only_the_inner_loop_goes", "mul")? == 2, "the outer loop is unrolled");
    let dead = listing.lines("dead_writes_go")?;
    ensure!(!dead.iter().any(|line| line.contains("0x4d")), "77 is still written: {dead:?}");
    listing.expect(
        "neighbours",
        "csrwi 0x800, 0x0; csrwi 0x801, 0x0; csrwi 0x802, 0x0; csrwi 0x803, 0x0",
    )?;
    let lines = listing.lines("loop")?;
    let [start, end] =
        ["lw", "bne"].map(|name| lines.iter().position(|line| line.starts_with(name)));
    let body = &lines[start.context("no load")?..end.context("no branch")?];
    ensure!(!body.iter().any(|line| line.starts_with("csr")), "the loop has a move: {lines:?}");
    Ok(())
}
