//! The programs and libraries that memloom drives, and what to install when one is missing.

use crate::Reported;
use anyhow::{Context, Result, anyhow, bail};
use memloom_plan::Task;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub struct Tool {
    name: &'static str,
    package: &'static str,
    found: OnceLock<Result<PathBuf, String>>,
}

pub static CLANG: Tool = Tool::new("clang-22", "clang-22");
pub static LLD: Tool = Tool::new("ld.lld-22", "lld-22");
pub static GNU_LD: Tool = Tool::new("riscv64-unknown-elf-ld", "binutils-riscv64-unknown-elf");
pub static AR: Tool = Tool::new("llvm-ar-22", "llvm-22");
pub static RANLIB: Tool = Tool::new("llvm-ranlib-22", "llvm-22");
pub static OBJDUMP: Tool = Tool::new("llvm-objdump-22", "llvm-22");
pub static STRIP: Tool = Tool::new("llvm-strip-22", "llvm-22");
pub static QEMU_32: Tool = Tool::new("qemu-system-riscv32", "qemu-system-misc");
pub static QEMU_64: Tool = Tool::new("qemu-system-riscv64", "qemu-system-misc");
pub static GDB: Tool = Tool::new("gdb-multiarch", "gdb-multiarch");
pub static SETPRIV: Tool = Tool::new("setpriv", "util-linux");

/// It names the `llvm-config` of the LLVM to use, here as when memloom is built.
const LLVM_VARIABLE: &str = "MEMLOOM_LLVM_CONFIG";
/// These pose as compilers. They would not see the plan, and give back code from another policy.
const WRAPPERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];
const PICOLIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf";
const GCC: &str = "/usr/lib/gcc/riscv64-unknown-elf";
/// Above this many bytes of arguments, a response file carries them.
const COMMAND_LINE_LIMIT: usize = 100_000;

impl Tool {
    const fn new(name: &'static str, package: &'static str) -> Self {
        Self { name, package, found: OnceLock::new() }
    }

    pub fn path(&self) -> Result<PathBuf> {
        let found = self.found.get_or_init(|| self.find().map_err(|error| error.to_string()));
        found.clone().map_err(|message| anyhow!(message))
    }

    /// Debian numbers LLVM's tools. Elsewhere only a tool itself can tell its version.
    fn find(&self) -> Result<PathBuf> {
        let unnumbered = self.name.strip_suffix("-22");
        let chosen = unnumbered.and_then(|_| chosen_llvm().transpose()).transpose()?;
        let mut other_version = None;
        for directory in chosen.clone().map_or_else(search_path, |directory| vec![directory]) {
            let program = |name| Some(directory.join(name)).filter(|path| is_program(path));
            if let Some(path) = program(self.name) {
                return Ok(path);
            }
            match unnumbered.and_then(program).and_then(|path| Some((version(&path)?, path))) {
                Some((version, path)) if version.starts_with("22.") => return Ok(path),
                found => other_version = other_version.or(found),
            }
        }
        match (other_version, chosen) {
            (Some((version, path)), _) => bail!(
                "{} is version {version}, but memloom needs LLVM 22: install the Debian package {}, or set {LLVM_VARIABLE} to the llvm-config of an LLVM 22",
                path.display(),
                self.package
            ),
            (None, Some(directory)) => bail!(
                "{} has no {}, though {LLVM_VARIABLE} leads there",
                directory.display(),
                unnumbered.unwrap_or_default()
            ),
            (None, None) => bail!(missing(self.name, self.package)),
        }
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.path()?);
        command.env_remove(crate::link::Job::VARIABLE).env_remove(Task::PLUGIN_VARIABLE);
        Ok(command)
    }
}

fn search_path() -> Vec<PathBuf> {
    let directories = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&directories).flat_map(std::path::absolute).collect()
}

fn is_program(path: &Path) -> bool {
    let is_wrapper = |real: &Path| WRAPPERS.iter().any(|name| real.ends_with(name));
    path.canonicalize().is_ok_and(|real| real.is_file() && !is_wrapper(&real))
}

fn version(program: &Path) -> Option<String> {
    let text =
        String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    let is_version =
        |word: &&str| word.starts_with(|it: char| it.is_ascii_digit()) && word.contains('.');
    text.split_whitespace().find(is_version).map(str::to_owned)
}

/// The directory of the tools that the user has asked for, now or when building memloom.
fn chosen_llvm() -> Result<Option<PathBuf>> {
    let directory_of = |config: &OsStr| {
        let mut candidates = search_path().into_iter().map(|directory| directory.join(config));
        let is_path = config.as_encoded_bytes().contains(&b'/');
        let found = if is_path { config.into() } else { candidates.find(|it| it.is_file())? };
        let real = found.canonicalize().ok()?;
        if real.is_file() { real.parent().map(Path::to_owned) } else { None }
    };
    match std::env::var_os(LLVM_VARIABLE).filter(|value| !value.is_empty()) {
        Some(config) => directory_of(&config).map(Some).with_context(|| {
            format!("{LLVM_VARIABLE} is {}, which is not a program", config.display())
        }),
        None => Ok(option_env!("MEMLOOM_LLVM_CONFIG").and_then(|it| directory_of(it.as_ref()))),
    }
}

pub fn linker(is_gnu: bool) -> &'static Tool {
    if is_gnu { &GNU_LD } else { &LLD }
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

/// One of the binaries that are installed together.
pub fn own(name: &str) -> Result<PathBuf> {
    let binary = std::env::current_exe()?.with_file_name(name);
    if !binary.is_file() {
        bail!(
            "{} is missing: build or install all the binaries of the memloom package",
            binary.display()
        );
    }
    Ok(binary)
}

pub fn plugin() -> Result<PathBuf> {
    own("memloom-plugin")
}

/// Has clang run the plugin, on the task in that file.
pub fn load_plugin(clang: &mut Command, task: &Path) -> Result<()> {
    clang.arg(joined("-fpass-plugin=", &plugin()?)).env(Task::VARIABLE, task);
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
