//! One program with one set of flags: its plain build judges its protected ones.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use memloom_sim::RunOptions;
use memloom_testkit::{Build, Memloom, Output, Qemu, Tool, Workload};
use rayon::prelude::*;

use crate::variant::Variant;

const PROGRAM: &str = "program.elf";

#[derive(Clone)]
pub enum Source {
    Workload(Workload),
    File(PathBuf),
    /// GCC compiles it, so the object rewriter does all the weaving.
    FileForGcc(PathBuf),
}

pub struct Case {
    name: String,
    source: Source,
    flags: Vec<String>,
    may_be_endless: bool,
    /// Picks one of the variants, in place of all.
    lot: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Mismatched,
    BuildFailed,
    Skipped,
    /// It has undefined behaviour of a kind that the variant is documented not to bear.
    Misaligned,
}

impl Verdict {
    pub const ALL: [Self; 5] =
        [Self::Passed, Self::Mismatched, Self::BuildFailed, Self::Skipped, Self::Misaligned];

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Mismatched | Self::BuildFailed)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Passed => "passed",
            Self::Mismatched => "mismatched",
            Self::BuildFailed => "failed to build",
            Self::Skipped => "skipped because the plain build fails",
            Self::Misaligned => "differ, and make a misaligned access",
        })
    }
}

/// The verdict on one case under one policy.
pub struct Finding {
    pub name: String,
    pub variant: String,
    pub verdict: Verdict,
    evidence: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "=== {}: {}\n{}", self.name, self.verdict, self.evidence)
    }
}

/// What went wrong, with the commands that show it again.
type Problem = (Verdict, String);

/// Where an object lies rightly differs between builds, and a few programs print that with `%p`.
fn without_addresses(text: &str) -> String {
    let is_address = |word: &str| {
        word.trim_end().len() == 10 && (word.starts_with("0x8") || word.starts_with("0xc"))
    };
    text.split_inclusive([' ', '\n'])
        .map(|word| if is_address(word) { "ADDRESS " } else { word })
        .collect()
}

/// Waiting for QEMU to run out of time would take longer than all the rest.
fn expect_an_end(program: &Path) -> Result<()> {
    let options = RunOptions { command_line: String::new(), count_from: None, limit: 10_000_000 };
    let (elf, mut output, mut errors) = (std::fs::read(program)?, std::io::sink(), std::io::sink());
    memloom_sim::run(&elf, options, &mut std::io::empty(), &mut output, &mut errors)?;
    Ok(())
}

/// No compiler makes a misaligned access for these targets out of valid C.
fn misaligns(plain_program: &Path) -> bool {
    let mut is_found = false;
    let run = crate::accesses::for_each(plain_program, |_, access| {
        is_found |= !access.address.is_multiple_of(access.bytes);
    });
    run.is_ok() && is_found
}

impl Case {
    pub fn new(program: &str, source: Source, setting: &super::Setting) -> Self {
        let (name, flags) = (format!("{program}{}", setting.concat()), setting.to_vec());
        Self { name, source, flags, may_be_endless: false, lot: None }
    }

    pub fn perhaps_endless(self) -> Self {
        Self { may_be_endless: true, ..self }
    }

    pub fn with_one_variant(self, lot: usize) -> Self {
        Self { lot: Some(lot), ..self }
    }

    pub fn with_flags(mut self, flags: impl IntoIterator<Item: Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// One finding for each variant. The files of a failure stay below `parent`.
    pub fn run(
        &self,
        memloom: &Memloom,
        variants: &[Variant],
        parent: &Path,
    ) -> Result<Vec<Finding>> {
        let directory = parent.join(&self.name);
        // The workloads are ours and must always work. Other programs may need what clang or
        // picolibc lacks, or never end.
        let plain_may_fail = !matches!(self.source, Source::Workload(_));
        let plain_limit = Duration::from_secs(if plain_may_fail { 10 } else { 120 });
        let attempt = |variant: &Variant, limit, reference| {
            self.attempt(memloom, variant, &directory.join(&variant.name), limit, reference)
        };

        let variants = self.lot.map_or(variants, |lot| &variants[lot % variants.len()..][..1]);
        let plain = attempt(&Variant::plain(), plain_limit, None);
        let judge = |variant: &Variant| {
            let (verdict, evidence) = match &plain {
                Ok(reference) => attempt(variant, 20 * plain_limit, Some(reference))
                    .err()
                    .unwrap_or((Verdict::Passed, String::new())),
                Err((_, evidence)) if plain_may_fail => (Verdict::Skipped, evidence.clone()),
                Err(problem) => problem.clone(),
            };
            let is_excused = verdict == Verdict::Mismatched
                && variant.needs_alignment
                && (misaligns(&directory.join(Variant::plain().name).join(PROGRAM))
                    || self.fails_sanitiser(memloom, &directory.join(&variant.name)));
            let verdict = if is_excused { Verdict::Misaligned } else { verdict };
            let name = format!("{} under {}", self.name, variant.name);
            Finding { name, variant: variant.name.clone(), verdict, evidence }
        };
        let findings: Vec<_> = variants.par_iter().map(judge).collect();
        if !findings.iter().any(|finding| finding.verdict.is_failure()) {
            std::fs::remove_dir_all(&directory)
                .with_context(|| format!("cannot remove {}", directory.display()))?;
        }
        Ok(findings)
    }

    fn attempt(
        &self,
        memloom: &Memloom,
        variant: &Variant,
        directory: &Path,
        limit: Duration,
        reference: Option<&Output>,
    ) -> Result<Output, Problem> {
        let build = self
            .build(memloom, variant, directory)
            .map_err(|error| (Verdict::BuildFailed, format!("{error:#}")))?;
        let run = || {
            if self.may_be_endless && reference.is_none() {
                expect_an_end(&build.program)?;
            }
            let mut output =
                Qemu::new(&build.program).current_dir(directory).timeout(limit).succeed()?;
            if !matches!(self.source, Source::Workload(_)) {
                output.stdout = without_addresses(&output.stdout);
            }
            reference.map_or(Ok(()), |reference| output.expect_same_as(reference))?;
            anyhow::Ok(output)
        };
        run().map_err(|error| {
            (Verdict::Mismatched, format!("{}\n{error:#}", build.commands.join("\n")))
        })
    }

    /// For alignment, in a plain build. A packed object may happen to be aligned there, so it is also
    /// tried without optimisation, which lays objects out differently.
    fn fails_sanitiser(&self, memloom: &Memloom, directory: &Path) -> bool {
        let (Source::File(source) | Source::FileForGcc(source)) = &self.source else {
            return false;
        };
        let program = directory.join("sanitised.elf");
        let sanitiser = ["-fsanitize=alignment", "-fsanitize-trap=alignment", "-lm", "-o"];
        [None, Some("-O0")].into_iter().any(|level| {
            let compiler = memloom.cc().args(&self.flags).args(level).arg(source);
            let run = || Qemu::new(&program).timeout(Duration::from_secs(10)).run();
            compiler.args(sanitiser).arg(&program).succeed().is_ok()
                && run().is_ok_and(|run| run.stdout.starts_with("RISCV fault"))
        })
    }

    /// GCC does not derive it from the architecture.
    fn abi(&self) -> String {
        let march =
            self.flags.iter().find_map(|flag| flag.strip_prefix("-march=rv")).unwrap_or_default();
        let letters = march.split('_').next().unwrap_or_default();
        let suffix = ["e", "d", "f"]
            .into_iter()
            .find(|&letter| letters.contains(letter))
            .unwrap_or_default();
        format!("-mabi={}{suffix}", if march.starts_with("64") { "lp64" } else { "ilp32" })
    }

    fn build(&self, memloom: &Memloom, variant: &Variant, directory: &Path) -> Result<Build> {
        std::fs::create_dir_all(directory)?;
        let flags = variant.flags(&self.flags);
        let mut commands = Vec::new();
        let input = match &self.source {
            Source::Workload(workload) => return workload.build(memloom, &flags, directory),
            Source::File(source) => source.clone(),
            Source::FileForGcc(source) => {
                let object = directory.join("program.o");
                let gcc = Tool::new("riscv64-unknown-elf-gcc")
                    .args(["--specs=picolibc.specs", "-mcmodel=medany", "-c"])
                    .arg(self.abi())
                    .args(&self.flags);
                commands.push(gcc.arg(source).arg("-o").arg(&object).succeed()?.command);
                object
            }
        };
        let program = directory.join(PROGRAM);
        let linker = memloom.cc().args(flags).arg(input).args(["-lm", "-o"]).arg(&program);
        let linked = linker.succeed().map_err(|error| match commands.first() {
            Some(compilation) => error.context(format!("after `{compilation}`")),
            None => error,
        })?;
        commands.push(linked.command);
        Ok(Build { program, commands })
    }
}
