//! Builds a program from the files in `inputs/`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use memloom_records::{Layout, symbols};
use memloom_testkit::{Elf, Memloom, Qemu};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(120);
const FILE_NAME: &str = "program";

#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    flags: &'static [&'static str],
    pub word_bytes: u8,
}

pub const RV32: Target = Target { flags: &[], word_bytes: 4 };
pub const RV32_WITH_DOUBLES: Target =
    Target { flags: &["-march=rv32imafdc", "-mabi=ilp32d"], word_bytes: 4 };
pub const RV64: Target = Target {
    flags: &["--target=riscv64-unknown-elf", "-march=rv64imac", "-mabi=lp64", "-mcmodel=medany"],
    word_bytes: 8,
};

pub struct Program {
    directory: TempDir,
    pub elf: Elf,
    pub word_bytes: u8,
    layout: Layout,
}

impl Program {
    /// Without a policy, it is the plain build.
    pub fn build(
        target: Target,
        protection: Option<(&str, Layout)>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Self> {
        let directory = TempDir::new()?;
        let path = directory.path().join(FILE_NAME);
        let options = protection.map(|(policy, layout)| {
            [format!("--policy={policy}"), format!("--layout={}", layout.name())]
        });
        Memloom::new(env!("CARGO_BIN_EXE_memloom"))
            .cc()
            .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/firmware/inputs"))
            .args(target.flags)
            .args(options.into_iter().flatten())
            .args(["-O2", "-Wall", "-Werror"])
            // Start-up encodes both, which takes the simulator a while at their usual sizes.
            .args(["-Wl,--defsym=__heap_size=4096", "-Wl,--defsym=__stack_size=16384"])
            .args(arguments)
            .arg("-o")
            .arg(&path)
            .timeout(TIMEOUT)
            .succeed()?;
        let layout = protection.map(|(_, layout)| layout).unwrap_or_default();
        Ok(Self { elf: Elf::read(path)?, directory, word_bytes: target.word_bytes, layout })
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join(FILE_NAME)
    }

    pub fn qemu(&self) -> Qemu {
        Qemu::new(self.path()).timeout(TIMEOUT)
    }

    /// The physical addresses of the cells of the word that a symbol names.
    pub fn cells(&self, symbol: &str) -> Result<[u32; 2]> {
        self.cells_at(self.elf.address(symbol)?)
    }

    pub fn cells_at(&self, address: u32) -> Result<[u32; 2]> {
        Ok(self.layout.cells(address, self.word_bytes, self.elf.address(symbols::DISTANCE)?))
    }
}
