//! Installs the Debian packages that are missing.

use std::process::Command;

use anyhow::{Context, Result};
use memloom_testkit::Tool;

use crate::workspace::run_visibly;

pub const TOOLCHAIN: &[&str] = &[
    "clang-22",
    "g++",
    "gcc-riscv64-unknown-elf",
    "lld-22",
    "llvm-22",
    "llvm-22-dev",
    "picolibc-riscv64-unknown-elf",
    "qemu-system-misc",
];
pub const TESTS: &[&str] =
    &["autoconf", "ccache", "cmake", "gdb-multiarch", "make", "meson", "ninja-build", "parallel"];
/// For building and running AArch64 programs.
pub const AARCH64: &[&str] =
    &["libc6-dev-arm64-cross", "libstdc++-12-dev-arm64-cross", "qemu-user"];
/// What the benchmarks compare memloom with.
pub const PEERS: &[&str] = &["gdb-multiarch", "time", "valgrind"];
pub const SOAK: &[&str] = &["csmith", "gcc-12-source", "libcsmith-dev", "xz-utils"];

pub fn install(groups: &[&[&str]]) -> Result<()> {
    let wanted = groups.concat();
    // Its status only says whether it knows every name.
    let listing = Tool::new("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .args(&wanted)
        .run()
        .with_context(|| format!("this needs Debian 12, with {}", wanted.join(" ")))?;
    let missing = not_installed(&wanted, &listing.stdout);
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing Debian packages with apt-get: {}", missing.join(" "));
    run_visibly(apt_get().arg("update"))?;
    run_visibly(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(missing))
}

fn not_installed<'a>(wanted: &[&'a str], listing: &str) -> Vec<&'a str> {
    let installed: Vec<_> =
        listing.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    wanted.iter().copied().filter(|package| !installed.contains(package)).collect()
}

fn apt_get() -> Command {
    // sudo drops the environment, so the variable is set behind it.
    let words = ["sudo", "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"];
    let words = if nix::unistd::geteuid().is_root() { &words[1..] } else { &words };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_and_removed_packages_are_missing() {
        let listing = "llvm-22-dev installed\ng++ not-installed\ncsmith config-files\n";
        let missing = not_installed(&["llvm-22", "llvm-22-dev", "g++", "csmith"], listing);
        assert_eq!(missing, ["llvm-22", "g++", "csmith"]);
    }
}
