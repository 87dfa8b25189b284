//! The programs and libraries that memloom drives, and what to install when one is missing.

use crate::Reported;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Tool {
    program: &'static str,
    package: &'static str,
}

pub const CLANG: Tool = Tool { program: "clang-22", package: "clang-22" };
pub const LLD: Tool = Tool { program: "ld.lld-22", package: "lld-22" };
const GNU_LD: Tool =
    Tool { program: "riscv64-unknown-elf-ld", package: "binutils-riscv64-unknown-elf" };
pub const OBJDUMP: Tool = Tool { program: "llvm-objdump-22", package: "llvm-22" };
pub const STRIP: Tool = Tool { program: "llvm-strip-22", package: "llvm-22" };
pub const QEMU_32: Tool = Tool { program: "qemu-system-riscv32", package: "qemu-system-misc" };
pub const QEMU_64: Tool = Tool { program: "qemu-system-riscv64", package: "qemu-system-misc" };
pub const SETPRIV: Tool = Tool { program: "setpriv", package: "util-linux" };

const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";
const GCC: &str = "/usr/lib/gcc/riscv64-unknown-elf";
/// Above this many bytes of arguments, a response file carries them.
const COMMAND_LINE_LIMIT: usize = 100_000;

impl Tool {
    pub fn path(&self) -> Result<PathBuf> {
        let directories = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates =
            std::env::split_paths(&directories).map(|each| each.join(self.program));
        candidates
            .find(|candidate| candidate.is_file())
            .with_context(|| missing(self.program, self.package))
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.path()?);
        command.env_remove(crate::link::Job::VARIABLE);
        Ok(command)
    }
}

pub fn linker(is_gnu: bool) -> Tool {
    if is_gnu { GNU_LD } else { LLD }
}

fn missing(what: &str, package: &str) -> String {
    format!("{what} is missing: install the Debian package {package}")
}

/// Runs a tool that explains its own failures.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status();
    let name = command.get_program().display();
    match status.with_context(|| format!("cannot run {name}"))?.code() {
        Some(0) => Ok(()),
        Some(status) => Err(Reported(status as u8).into()),
        None => bail!("{name} was killed by a signal"),
    }
}

/// As [`run`], for any number of arguments.
pub fn run_with(command: &mut Command, arguments: &[OsString]) -> Result<()> {
    if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() < COMMAND_LINE_LIMIT {
        return run(command.args(arguments));
    }
    let mut file = tempfile::NamedTempFile::new().context("cannot make a response file")?;
    file.write_all(&crate::arguments::quote(arguments))?;
    run(command.arg(joined("@", file.path())))
}

pub fn joined(option: &str, path: &Path) -> OsString {
    OsString::from_iter([option.as_ref(), path.as_os_str()])
}

pub fn plugin() -> Result<PathBuf> {
    let plugin = std::env::current_exe()?.with_file_name("memloom-plugin");
    if !plugin.is_file() {
        bail!(
            "{} is missing: build or install all the binaries of the memloom package",
            plugin.display()
        );
    }
    Ok(plugin)
}

/// Has clang run the plugin, on the task in that file.
pub fn load_plugin(clang: &mut Command, task: &Path) -> Result<()> {
    clang.arg(joined("-fpass-plugin=", &plugin()?)).env(memloom_plan::Task::VARIABLE, task);
    Ok(())
}

pub fn picolibc() -> Result<&'static Path> {
    let root = Path::new(PICOLIBC);
    root.join("include")
        .is_dir()
        .then_some(root)
        .context(missing("picolibc", "picolibc-riscv64-unknown-elf"))
}

/// The newest version's directory.
pub fn gcc() -> Result<PathBuf> {
    let versions = std::fs::read_dir(GCC).into_iter().flatten().flatten().map(|entry| entry.path());
    let newest = versions.filter(|version| version.join("libgcc.a").is_file()).max();
    newest.context(missing("libgcc", "gcc-riscv64-unknown-elf"))
}
