//! A directory in which one test runs its commands, and finds the input files by short names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Elf, Memloom, Output, Qemu, Tool};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(120);
const RUN_TIMEOUT: Duration = Duration::from_secs(15);
const TARGET: [&str; 2] = ["-march=rv32imac", "-mabi=ilp32"];

pub fn inputs() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"))
}

pub fn memloom() -> Memloom {
    Memloom::new(env!("CARGO_BIN_EXE_memloom"))
}

pub struct Sandbox {
    directory: TempDir,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let sandbox = Self { directory: TempDir::new()? };
        for entry in std::fs::read_dir(inputs())? {
            let name = entry?.file_name();
            std::os::unix::fs::symlink(inputs().join(&name), sandbox.directory.path().join(name))?;
        }
        Ok(sandbox)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        std::fs::read(self.path(name)).with_context(|| format!("cannot read {name}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        std::fs::write(self.path(name), contents).with_context(|| format!("cannot write {name}"))
    }

    /// The first word is a subcommand of memloom's, or another tool.
    pub fn tool(&self, line: &str) -> Tool {
        let mut words = line.split_whitespace();
        let memloom = memloom();
        let tool = match words.next().unwrap_or_default() {
            command @ ("cc" | "c++" | "run" | "audit" | "disasm" | "trace" | "inject" | "path"
            | "explain") => memloom.command().arg(command),
            "gcc" => Tool::new("riscv64-unknown-elf-gcc").args(TARGET),
            "clang" => Tool::new("clang-22").arg("--target=riscv32-unknown-elf").args(TARGET),
            "ar" => Tool::new("llvm-ar-22"),
            other => Tool::new(other),
        };
        tool.args(words).current_dir(self.directory.path()).timeout(TIMEOUT)
    }

    /// Any status but 0 is an error.
    pub fn run(&self, line: &str) -> Result<Output> {
        self.tool(line).succeed()
    }

    /// With memloom's binaries on `PATH`. It ends at the first failure.
    pub fn shell(&self, script: &str) -> Tool {
        memloom().shell(script).current_dir(self.directory.path()).timeout(TIMEOUT)
    }

    /// Links a program, and reads it.
    pub fn build(&self, arguments: &str, program: &str) -> Result<Elf> {
        self.run(&format!("cc {arguments} -o {program}"))?;
        Elf::read(self.path(program))
    }

    pub fn qemu(&self, program: &str) -> Qemu {
        Qemu::new(self.path(program)).current_dir(self.directory.path()).timeout(RUN_TIMEOUT)
    }

    /// Returns the report.
    pub fn expect_clean_audit(&self, program: &str) -> Result<serde_json::Value> {
        let output = self.run(&format!("audit --json {program}"))?;
        let report: serde_json::Value = serde_json::from_str(&output.stdout)?;
        ensure!(report["instructions"]["missed"] == 0, "expected none missed, but {output}");
        Ok(report)
    }

    /// The build must fail with this message, make no output file, and leave an older one alone.
    /// In the message, `…` stands for a part of one word, such as a temporary name or an address.
    pub fn expect_refusal(&self, build: Tool, message: &str) -> Result<()> {
        let output = build.args(["-o", "refused"]).run()?.expect_status(1)?;
        ensure!(says(&output, message), "expected\n{message}\nbut {output}");
        ensure!(!self.path("refused").exists(), "an output file is left after {output}");

        self.write("refused", "older")?;
        self.tool("sh -c").arg(&output.command).run()?.expect_status(1)?;
        let is_untouched = self.read("refused").is_ok_and(|contents| contents == b"older");
        ensure!(is_untouched, "an older output file is lost after {output}");
        Ok(std::fs::remove_file(self.path("refused"))?)
    }
}

/// Clang's own last word on a failed link is not memloom's to choose.
fn says(output: &Output, message: &str) -> bool {
    let lines = output.stderr.lines().filter(|line| !line.contains("linker command failed"));
    output.stdout.is_empty() && matches(message, &lines.collect::<Vec<_>>().join("\n"))
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((before, after)) = pattern.split_once('…') else { return pattern == text };
    text.strip_prefix(before).is_some_and(|rest| {
        let word = rest.find(char::is_whitespace).unwrap_or(rest.len());
        (0..=word).any(|length| rest.get(length..).is_some_and(|rest| matches(after, rest)))
    })
}
