//! The four platforms that policies work on, and how to run a program for each.

use std::path::Path;

use crate::{Qemu, Tool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Rv32,
    Rv64,
    X86_64,
    AArch64,
}

impl Platform {
    pub const ALL: [Self; 4] = [Self::Rv32, Self::Rv64, Self::X86_64, Self::AArch64];
    pub const LINUX: [Self; 2] = [Self::X86_64, Self::AArch64];

    /// What selects it for `memloom cc`.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Rv32 => &["--target=riscv32-unknown-elf"],
            Self::Rv64 => &["--target=riscv64-unknown-elf"],
            Self::X86_64 => &["--target=x86_64-linux-gnu", "-fuse-ld=lld"],
            Self::AArch64 => &["--target=aarch64-linux-gnu", "-fuse-ld=lld"],
        }
    }

    /// The command that runs a program: on stock QEMU, under qemu-user, or directly.
    pub fn run(self, program: impl AsRef<Path>) -> Tool {
        let program = program.as_ref();
        match self {
            Self::Rv32 | Self::Rv64 => Qemu::new(program).into_tool(),
            Self::X86_64 => Tool::new(program),
            Self::AArch64 => {
                Tool::new("qemu-aarch64").args(["-L", "/usr/aarch64-linux-gnu"]).arg(program)
            }
        }
    }
}
