//! Checks a program in which a plugin has given every access its own tag.
//!
//! The plugin also gives each access the tag's number as its source line, and lists the accesses that
//! the optimiser leaves. Lines travel in LLVM's debug information, which tags do not use, and
//! LLVM's tools read them and the instructions. Against that, `memloom disasm` must show:
//!
//! - each access that is left, with at least its bytes, in its function;
//! - a tag on each load and store of those functions, but for those that address the frame;
//! - each tag only on its own line, and on an instruction of its direction and at most its width.
//!
//! An access that LLVM has moved, or folded into an operation, has no line of its own, so only its
//! direction and width are compared. On x86-64 and AArch64, where instructions do more than one
//! thing, only the first rule is applied, without the bytes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Memloom, Platform, Tool};

const MOVED: u64 = 1_000_000;

/// Returns the flags that a build needs. They do not say where the plugin runs; [`Census`] does.
pub fn build_plugin(directory: &Path) -> Result<Vec<String>> {
    let (source, plugin) =
        (include_str!("tag_everything.cpp"), directory.join("tag_everything.so"));
    let flags = Tool::new("llvm-config-22").arg("--cxxflags").succeed()?.stdout;
    let compiler = Tool::new("clang-22").args(flags.split_whitespace()).stdin(source);
    compiler.args(["-shared", "-fPIC", "-x", "c++", "-", "-o"]).arg(&plugin).succeed()?;
    // These keep the code generator from making tables, whose loads rightly have no tags, and an
    // instruction without a line from taking that of the one before.
    let others = "--tags -g -fno-jump-tables -mllvm -riscv-disable-using-constant-pool-for-large-ints \
        -mllvm -use-unknown-locations=Enable";
    let plugin = format!("-fpass-plugin={}", plugin.display());
    Ok(others.split(' ').map(str::to_owned).chain([plugin]).collect())
}

/// One build with the plugin.
pub struct Census {
    /// It must exist, and be this build's own.
    pub directory: PathBuf,
    /// `start`, `peephole` or `last`.
    pub extension_point: &'static str,
}

/// What the sources say about a program.
#[derive(Clone)]
pub struct Evidence {
    platform: Platform,
    /// By function: the accesses that the optimiser left, named as their tags would be.
    left: HashMap<String, Vec<String>>,
    seen_by_machine_pass: HashSet<String>,
    objdump: String,
    /// By address, where there is a tag.
    lines: HashMap<u64, u64>,
    /// By address.
    pub tags: HashMap<u64, Vec<String>>,
}

#[derive(Default)]
pub struct Verdict {
    /// Accesses of the optimised IR that still have their lines.
    pub accesses: usize,
    pub tagged_instructions: usize,
    /// How many of those have no line to compare.
    pub moved: usize,
    pub lost: Vec<String>,
    pub misplaced: Vec<String>,
}

impl Census {
    pub fn memloom(&self, memloom: &Memloom) -> Memloom {
        memloom
            .with_variable("TAG_AT", self.extension_point)
            .with_variable("TAG_CENSUS", &self.directory)
    }

    pub fn evidence(
        &self,
        memloom: &Memloom,
        platform: Platform,
        program: &Path,
    ) -> Result<Evidence> {
        let mut left: HashMap<String, Vec<String>> = HashMap::new();
        let mut seen_by_machine_pass = HashSet::new();
        for entry in std::fs::read_dir(&self.directory)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "origins") {
                seen_by_machine_pass
                    .extend(std::fs::read_to_string(path)?.lines().map(str::to_owned));
            } else if path.extension().is_some_and(|extension| extension == "census") {
                for line in std::fs::read_to_string(path)?.lines() {
                    let mut words = line.split(' ').map(str::to_owned);
                    left.entry(words.next().context("an empty line")?).or_default().extend(words);
                }
            }
        }
        let objdump = Tool::new("llvm-objdump-22").args(["-d", "--no-show-raw-insn"]).arg(program);
        let listing = memloom.command().arg("disasm").arg(program).succeed()?.stdout;
        let tags = listing.lines().filter_map(|line| {
            let tags = line.split(" tag ").skip(1).filter_map(|rest| rest.split(", ").next());
            let tags: Vec<String> = tags.flat_map(|it| it.split(',')).map(str::to_owned).collect();
            Some((addressed(line)?.0, tags)).filter(|(_, tags)| !tags.is_empty())
        });
        let tags: HashMap<u64, Vec<String>> = tags.collect();
        let addresses: String = tags.keys().map(|address| format!("{address:#x}\n")).collect();
        let places =
            Tool::new("llvm-addr2line-22").arg("-e").arg(program).stdin(addresses).succeed()?;
        let line = |place: &str| place.rsplit(':').next()?.split(' ').next()?.parse().ok();
        let lines =
            places.stdout.lines().map(|place| line(place).filter(|&it| it != 0).unwrap_or(MOVED));
        let lines = tags.keys().copied().zip(lines).collect();
        let objdump = objdump.succeed()?.stdout;
        Ok(Evidence { platform, left, seen_by_machine_pass, objdump, lines, tags })
    }
}

fn addressed(line: &str) -> Option<(u64, &str)> {
    let (address, rest) = line.split_once(':')?;
    Some((u64::from_str_radix(address.trim(), 16).ok()?, rest))
}

/// `FILE/LINE/KIND/BYTES`
fn parts(tag: &str) -> Option<(&str, u64, &str, u64)> {
    let [file, line, kind, bytes] = tag.split('/').collect::<Vec<_>>()[..] else { return None };
    Some((file, line.parse().ok()?, kind, bytes.parse().ok()?))
}

/// The kind and the bytes of a RISC-V instruction.
fn access(mnemonic: &str) -> Option<(&'static str, u64)> {
    let (kind, width) = match mnemonic.strip_prefix('f').unwrap_or(mnemonic).as_bytes() {
        [b'l', width] | [b'l', width, b'u'] => ("load", width),
        [b's', width] => ("store", width),
        [b'a', b'm', b'o', ..] | [b'l', b'r', b'.', ..] | [b's', b'c', b'.', ..] => {
            return Some(("other", 0));
        }
        _ => return None,
    };
    Some((kind, 1 << b"bhwd".iter().position(|each| each == width)?))
}

impl Evidence {
    pub fn judge(&self) -> Verdict {
        let is_riscv = !Platform::LINUX.contains(&self.platform);
        let mut verdict = Verdict::default();
        let (mut function, mut linked) = ("", HashSet::new());
        let (mut frame, mut arrived) = (HashSet::new(), HashMap::new());
        for text in self.objdump.lines() {
            if let Some((_, name)) = text.strip_suffix(">:").and_then(|it| it.split_once(" <")) {
                if !name.starts_with(".L") {
                    (function, frame) = (name, HashSet::new());
                    linked.insert(name);
                }
            } else if let Some((address, instruction)) = addressed(text) {
                let line = self.lines.get(&address).copied().unwrap_or(0);
                let words =
                    instruction.split(['\t', ' ', ',', '(', ')']).filter(|it| !it.is_empty());
                let words: Vec<&str> = words.collect();
                let access = words.first().and_then(|mnemonic| access(mnemonic));
                let is_in_frame = |register: &&str| *register == "sp" || frame.contains(register);
                let describe =
                    || format!("{function}: {address:x}: {} on line {line}", words.join(" "));
                let tags = self.tags.get(&address);
                let is_judged = is_riscv && self.left.contains_key(function);
                if is_judged
                    && tags.is_none()
                    && access.is_some()
                    && !words.last().is_some_and(is_in_frame)
                {
                    verdict.lost.push(format!("no tag on {}", describe()));
                }
                verdict.tagged_instructions += usize::from(tags.is_some());
                verdict.moved += usize::from(tags.is_some() && line == MOVED);
                for tag in tags.into_iter().flatten() {
                    if !self.seen_by_machine_pass.contains(tag) {
                        verdict.lost.push(format!("a machine pass does not find {tag}"));
                    }
                    let (file, own_line, kind, bytes) = parts(tag).unwrap_or_default();
                    *arrived.entry((function, file, own_line)).or_insert(0) +=
                        access.map_or(0, |it| it.1);
                    let fits =
                        access.is_some_and(|it| kind == "other" || it.0 == kind && it.1 <= bytes);
                    if is_riscv && !(fits && [own_line, MOVED].contains(&line)) {
                        verdict.misplaced.push(format!("{tag} on {}", describe()));
                    }
                }
                if let [mnemonic, result, sources @ ..] = &words[..]
                    && access.is_none_or(|(kind, _)| kind != "store")
                    && !mnemonic.starts_with('b')
                    // Code behind an epilogue still has the frame pointer.
                    && !(*result == "s0" && access.is_some() && sources.last() == Some(&"sp"))
                {
                    let is_sum = ["add", "addi", "sub", "mv"].contains(mnemonic);
                    match is_sum && sources.iter().any(is_in_frame) {
                        true => frame.insert(*result),
                        false => frame.remove(result),
                    };
                }
            }
        }
        for (function, accesses) in
            self.left.iter().filter(|(name, _)| linked.contains(name.as_str()))
        {
            verdict.accesses += accesses.len();
            for name in accesses {
                let (file, line, kind, bytes) = parts(name).unwrap_or_default();
                // LLVM makes `lw` of an `ld` whose upper half is unused.
                let may_shrink = (self.platform, kind, bytes) == (Platform::Rv64, "load", 8);
                let bytes = if may_shrink { 4 } else { bytes };
                if arrived.get(&(function, file, line)).is_none_or(|&sum| is_riscv && sum < bytes) {
                    verdict.lost.push(format!("{name} has not arrived in {function}"));
                }
            }
        }
        verdict
    }
}

impl Verdict {
    pub fn expect_clean(&self) -> Result<()> {
        let problems: Vec<&str> =
            self.lost.iter().chain(&self.misplaced).take(12).map(|it| &**it).collect();
        anyhow::ensure!(
            problems.is_empty() && self.accesses > 0,
            "{self}\n{}",
            problems.join("\n")
        );
        Ok(())
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { accesses, tagged_instructions, moved, lost, misplaced } = self;
        let (lost, misplaced) = (lost.len(), misplaced.len());
        write!(
            out,
            "{accesses} accesses, {tagged_instructions} tagged instructions ({moved} moved), {lost} lost, {misplaced} misplaced"
        )
    }
}
