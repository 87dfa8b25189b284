//! `memloom setup`: finishes an installation, and says what it still lacks.

use crate::tools;
use anyhow::{Context, Result};
use std::io::Write;
use std::path::PathBuf;

/// Cargo allows no `+` in a binary's name, so this is a link to `memloom`.
pub const FOR_CPLUSPLUS: &str = "memloom-c++";

fn link_for_cplusplus() -> Result<PathBuf> {
    let link = tools::own("memloom")?.with_file_name(FOR_CPLUSPLUS);
    if !link.exists() {
        let made = std::os::unix::fs::symlink("memloom", &link);
        made.with_context(|| {
            format!("cannot make {}; `memloom c++` does the same", link.display())
        })?;
    }
    Ok(link)
}

/// Fails only for the lack of what every build needs.
pub fn run() -> Result<u8> {
    let (essential, optional) = (
        [
            ("compiling", tools::CLANG.path()),
            ("linking", tools::LLD.path()),
            ("policies", tools::plugin()),
        ],
        [
            ("C++", link_for_cplusplus()),
            ("archives", tools::AR.path()),
            ("RISC-V libc", tools::picolibc().map(PathBuf::from)),
            ("RISC-V libgcc", tools::gcc()),
            ("QEMU", tools::QEMU_32.path()),
            ("debugging", tools::GDB.path()),
        ],
    );
    for (purpose, found) in essential.iter().chain(&optional) {
        let finding = found
            .as_ref()
            .map_or_else(|error| format!("{error:#}"), |path| path.display().to_string());
        let mark = if found.is_ok() { "ok" } else { "--" };
        writeln!(std::io::stdout(), "{mark}  {purpose:<14} {finding}")?;
    }
    Ok(essential.iter().any(|(_, found)| found.is_err()).into())
}
