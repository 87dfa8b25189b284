//! Runs compilers and linkers in a scratch directory.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const CLANG: &str = "clang-22 --target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32";
pub const GCC: &str = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32";
pub const CLANG_64: &str = "clang-22 --target=riscv64-unknown-elf -march=rv64imafdc -mabi=lp64d";
pub const GCC_64: &str = "riscv64-unknown-elf-gcc -march=rv64imafdc -mabi=lp64d";
pub const GNU_LD_64: &str = "riscv64-unknown-elf-ld -m elf64lriscv";
pub const LLD: &str = "ld.lld-22";
pub const GNU_LD: &str = "riscv64-unknown-elf-ld -m elf32lriscv";

/// The C library and libgcc that belong to a GCC command.
pub fn libraries(gcc: &str) -> [String; 2] {
    let ask = |question| Scratch::new().run(&format!("{gcc} {question}")).trim().to_owned();
    let directory = ask("-print-multi-directory");
    let libc = format!("/usr/lib/picolibc/riscv64-unknown-elf/lib/release/{directory}/libc.a");
    [libc, ask("-print-libgcc-file-name")]
}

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

    fn output(&self, command: &str) -> Output {
        let mut words = command.split_whitespace();
        let mut process = Command::new(words.next().unwrap());
        process.args(words).current_dir(&self.0).output().expect(command)
    }

    pub fn status(&self, command: &str) -> Option<i32> {
        self.output(command).status.code()
    }

    /// Returns what a command that must succeed printed.
    pub fn run(&self, command: &str) -> String {
        let output = self.output(command);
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
        self.assemble_with(CLANG, text)
    }

    pub fn assemble_with(&self, assembler: &str, text: &str) -> Vec<u8> {
        self.write("assembled.s", text);
        self.run(&format!("{assembler} -c assembled.s"));
        self.read("assembled.o")
    }
}
