//! The `memloom` command, and what it promises to print.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{Output, Status, Tool};

/// The exit status of a program that detected a memory fault.
pub const FAULT_STATUS: i32 = 99;

#[derive(Clone, Debug)]
pub struct Memloom {
    binary: PathBuf,
    cache: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Memloom {
    /// Its cache lies beside the binary, so tests neither use nor fill the user's own.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let binary = binary.into();
        Self { cache: binary.with_file_name("memloom-cache"), binary, variables: Vec::new() }
    }

    pub fn with_cache(&self, directory: impl Into<PathBuf>) -> Self {
        Self { cache: directory.into(), ..self.clone() }
    }

    /// With one more variable in its environment.
    pub fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut memloom = self.clone();
        memloom.variables.push((name, value.into()));
        memloom
    }

    /// `memloom` without arguments.
    pub fn command(&self) -> Tool {
        self.in_environment(Tool::new(&self.binary))
    }

    fn in_environment(&self, tool: Tool) -> Tool {
        let tool = tool.env("MEMLOOM_CACHE_DIR", &self.cache);
        self.variables.iter().fold(tool, |tool, (name, value)| tool.env(name, value))
    }

    /// A shell script that finds this memloom on `PATH`. It ends at the first failure.
    pub fn shell(&self, script: &str) -> Tool {
        let mut path = self.binary.with_file_name("").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        self.in_environment(Tool::new("sh").args(["-ec", script]).env("PATH", path))
    }

    pub fn cc(&self) -> Tool {
        self.command().arg("cc")
    }

    pub fn audit(&self, program: impl AsRef<Path>) -> Tool {
        self.command().arg("audit").arg(program.as_ref())
    }

    /// Audits the program, and returns the report if it says that nothing was missed.
    pub fn expect_clean_audit(&self, program: impl AsRef<Path>) -> Result<String> {
        let output = self.audit(program).succeed()?;
        ensure!(reports_none_missed(&output.stdout), "expected \"0 missed\", but {output}");
        Ok(output.stdout)
    }
}

fn reports_none_missed(report: &str) -> bool {
    let ends_a_larger_number =
        |at: usize| report[..at].ends_with(|letter: char| letter.is_ascii_digit());
    report.match_indices("0 missed").any(|(at, _)| !ends_a_larger_number(at))
}

/// A memory fault, as a protected program reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: u32,
    pub pc: u32,
}

impl Output {
    /// The fault, if the program both reported one and ended with [`FAULT_STATUS`].
    pub fn fault(&self) -> Option<Fault> {
        if self.status != Status::Exited(FAULT_STATUS) {
            return None;
        }
        self.stderr.lines().chain(self.stdout.lines()).find_map(|line| {
            let (_, numbers) = line.split_once("memloom: memory fault at address 0x")?;
            let (address, pc) = numbers.split_once(", pc 0x")?;
            let parse = |digits| u32::from_str_radix(digits, 16).ok();
            Some(Fault { address: parse(address)?, pc: parse(pc)? })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_missed_is_not_none_missed() {
        assert!(reports_none_missed("12 encoded, 0 missed"));
        assert!(!reports_none_missed("12 encoded, 10 missed"));
    }
}
