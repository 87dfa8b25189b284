//! Runs compilers and linkers in a scratch directory.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const CLANG: &str = "clang-22 --target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32";
pub const GCC: &str = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32";
pub const LLD: &str = "ld.lld-22";
pub const GNU_LD: &str = "riscv64-unknown-elf-ld -m elf32lriscv";
pub const LIBC: &str = "/usr/lib/picolibc/riscv64-unknown-elf/lib/release/rv32imac/ilp32/libc.a";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, data: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), data).unwrap();
    }

    /// Returns what a command that must succeed printed.
    pub fn run(&self, command: &str) -> String {
        let mut words = command.split_whitespace();
        let mut process = Command::new(words.next().unwrap());
        let output = process.args(words).current_dir(&self.0).output().expect(command);
        let [printed, complaints] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert!(output.status.success(), "{command}\n{complaints:.3000}{printed:.3000}");
        printed
    }

    /// Compiles a file of `inputs/`.
    pub fn compile(&self, compiler: &str, input: &str) -> Vec<u8> {
        let inputs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plumbing/inputs");
        std::fs::copy(inputs.join(input), self.path(input)).unwrap();
        self.run(&format!("{compiler} -c {input} -o compiled.o"));
        self.read("compiled.o")
    }

    pub fn assemble(&self, text: &str) -> Vec<u8> {
        self.write("assembled.s", text);
        self.run(&format!("{CLANG} -c assembled.s"));
        self.read("assembled.o")
    }
}
