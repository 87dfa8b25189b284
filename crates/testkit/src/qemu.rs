//! Boots a program on stock QEMU.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::{Debugger, Output, Tool};

#[derive(Debug)]
#[must_use]
pub struct Qemu {
    tool: Tool,
    arguments: Vec<String>,
    uart: String,
}

impl Qemu {
    pub fn new(program: impl AsRef<Path>) -> Self {
        let is_64_bit = std::fs::read(&program).is_ok_and(|elf| elf.starts_with(b"\x7fELF\x02"));
        let tool = Tool::new(if is_64_bit { "qemu-system-riscv64" } else { "qemu-system-riscv32" })
            .args(["-M", "virt", "-bios", "none"])
            .args(["-display", "none", "-monitor", "none"])
            .arg("-kernel")
            .arg(program.as_ref())
            .timeout(Duration::from_secs(120));
        Self { tool, arguments: vec!["program".to_owned()], uart: "none".to_owned() }
    }

    /// The program's arguments, from `argv[1]`. A space in one splits it.
    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { tool: self.tool.stdin(bytes), ..self }
    }

    /// Where the files are that the program opens.
    pub fn current_dir(self, directory: impl AsRef<Path>) -> Self {
        Self { tool: self.tool.current_dir(directory), ..self }
    }

    /// Ties the clock to the count of instructions. A timer then interrupts between any two of
    /// them, and at the same places in every run.
    pub fn with_instruction_clock(self) -> Self {
        Self { tool: self.tool.args(["-icount", "shift=0,sleep=off"]), ..self }
    }

    /// Sends the UART's output to a file.
    pub fn uart_to(self, file: impl AsRef<Path>) -> Self {
        Self { uart: format!("file:{}", file.as_ref().display()), ..self }
    }

    /// The limit for the run, or for each step of a debugged one.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { tool: self.tool.timeout(timeout), ..self }
    }

    /// Runs the program to its end, whatever its status.
    pub fn run(self) -> Result<Output> {
        self.into_tool().run()
    }

    /// Runs the program, and makes any status but 0 an error.
    pub fn succeed(self) -> Result<Output> {
        self.into_tool().succeed()
    }

    /// Starts the machine stopped, before its first instruction.
    pub fn debug(self) -> Result<Debugger> {
        Debugger::start(self.into_tool())
    }

    pub fn into_tool(self) -> Tool {
        // Without `target=native` an attached debugger would have to serve the calls.
        let command_line = escape_option_value(&self.arguments.join(" "));
        let semihosting = format!("enable=on,target=native,arg={command_line}");
        self.tool.args(["-serial", &self.uart, "-semihosting-config", &semihosting])
    }
}

pub(crate) fn escape_option_value(value: &str) -> String {
    value.replace(',', ",,")
}
