//! The context register, and the two that help it across a function's entry.

use crate::Platform;
use memloom_riscv::Register as RiscV;
use serde::{Deserialize, Serialize};

/// Added to a function's name, it gives the entry for callers that have set the register.
pub const INNER_SUFFIX: &str = ".with_context";

#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    /// The symbol of `ml_next_context`.
    pub next: String,
    pub register: Register,
    pub is_callee_saved: bool,
    /// At a call to a function's outer entry, a caller that has set the context says so with the
    /// negated address of the function in this register.
    pub token: Register,
    /// It has the received value when the prologue starts. It is the context register itself,
    /// unless the function must keep that as it is, or a prologue may overwrite it.
    pub carrier: Register,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register {
    /// As the assembler calls it.
    pub name: String,
    pub name_in_llvm: String,
    /// Its number in an instruction.
    pub number: u8,
}

const X86_NAMES: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

const ARGUMENT: &str = "it carries arguments";
const STACK: &str = "it is the stack pointer";
const FRAME: &str = "it is the frame pointer";
const LINK: &str = "it holds the return address";
const STUBS: &str = "the linker's stubs overwrite it";
const CHAIN: &str = "it carries the static chain";

impl Register {
    fn numbered(platform: Platform, number: u8) -> Self {
        let name = match platform {
            Platform::BareRiscV(_) => RiscV::from_field(number.into()).to_string(),
            Platform::LinuxX86_64 => X86_NAMES[usize::from(number)].to_owned(),
            Platform::LinuxAArch64 if number == 31 => "sp".to_owned(),
            Platform::LinuxAArch64 => format!("x{number}"),
        };
        let name_in_llvm = platform.isa().map_or(name.to_uppercase(), |_| format!("X{number}"));
        Self { name, name_in_llvm, number }
    }

    fn named(platform: Platform, name: &str) -> Option<Self> {
        let name = name.strip_prefix('%').unwrap_or(name).to_lowercase();
        let (count, aliases): (u8, &[_]) = match platform {
            Platform::BareRiscV(isa) => (if isa.is_embedded { 16 } else { 32 }, &[("fp", 8)]),
            Platform::LinuxX86_64 => (16, &[]),
            Platform::LinuxAArch64 => (32, &[("ip0", 16), ("ip1", 17), ("fp", 29), ("lr", 30)]),
        };
        (0..count).map(|number| Self::numbered(platform, number)).find(|each| {
            name == each.name
                || name == each.name_in_llvm.to_lowercase()
                || aliases.contains(&(name.as_str(), each.number))
        })
    }

    /// Whether it is callee-saved, or why it cannot hold the context.
    fn role(&self, platform: Platform) -> Result<bool, &'static str> {
        match platform {
            Platform::BareRiscV(isa) => match self.number {
                0 => Err("it is always zero"),
                1 => Err(LINK),
                2 => Err(STACK),
                3 => Err("it is the global pointer"),
                4 => Err("it is the thread pointer"),
                5 => Err("it holds the return address of shared prologues and outlined code"),
                6 | 28 => Err(STUBS),
                7 if !isa.is_embedded => Err(CHAIN),
                8 => Err(FRAME),
                10..=17 => Err(ARGUMENT),
                number => Ok(!RiscV::from_field(number.into()).is_caller_saved()),
            },
            Platform::LinuxX86_64 => match self.number {
                0 => Err("it carries the number of vector arguments of a variadic call"),
                1 | 2 | 6..=9 => Err(ARGUMENT),
                4 => Err(STACK),
                5 => Err(FRAME),
                10 => Err(CHAIN),
                number => Ok(number != 11),
            },
            Platform::LinuxAArch64 => match self.number {
                0..=8 => Err(ARGUMENT),
                16 | 17 => Err(STUBS),
                18 => Err("the platform may keep it for itself"),
                29 => Err(FRAME),
                30 => Err(LINK),
                31 => Err(STACK),
                number => Ok(number >= 19),
            },
        }
    }
}

impl Context {
    /// Without a name, it takes the platform's usual register. An error ends with a suggestion.
    pub fn new(platform: Platform, name: Option<&str>, next: String) -> Result<Self, String> {
        let [usual, callee_saved, token] = match platform {
            Platform::BareRiscV(isa) if isa.is_embedded => [7, 9, 5],
            Platform::BareRiscV(_) => [31, 27, 5],
            Platform::LinuxX86_64 => [11, 3, 10],
            Platform::LinuxAArch64 => [14, 28, 13],
        }
        .map(|number| Register::numbered(platform, number));
        let name = name.unwrap_or(&usual.name);
        let refuse = |reason: &str| {
            format!(
                "`{name}` cannot be the context register on {}: {reason}; use {}, or the callee-saved {}",
                platform.architecture(),
                usual.name,
                callee_saved.name
            )
        };
        let register = Register::named(platform, name)
            .ok_or_else(|| refuse("there is no such integer register"))?;
        let is_callee_saved = register.role(platform).map_err(refuse)?;
        // A prologue that aligns or probes the stack takes x9 without asking.
        let is_taken = platform == Platform::LinuxAArch64 && register.number == 9;
        let carrier = if is_callee_saved || is_taken { usual } else { register.clone() };
        let token =
            if token == register { Register::numbered(platform, token.number - 1) } else { token };
        Ok(Self { next, register, is_callee_saved, token, carrier })
    }

    /// Assembly for a weak function `symbol` that goes on to an outer entry with its token. On Linux
    /// it stands in for the entry in the procedure linkage table.
    pub fn stub(&self, platform: Platform, symbol: &str, outer: &str) -> String {
        let token = &self.token.name;
        let code = match platform {
            Platform::BareRiscV(_) => {
                format!("lla {token}, {outer}\nneg {token}, {token}\ntail {outer}")
            }
            Platform::LinuxX86_64 => format!(
                ".cfi_startproc\nmovq \"{outer}\"@GOTPCREL(%rip), %{token}\nnegq %{token}\n\
                 jmpq *\"{outer}\"@GOTPCREL(%rip)\n.cfi_endproc"
            ),
            Platform::LinuxAArch64 => format!(
                ".cfi_startproc\nadrp x16, :got:\"{outer}\"\nldr x16, [x16, :got_lo12:\"{outer}\"]\n\
                 neg {token}, x16\nbr x16\n.cfi_endproc"
            ),
        };
        format!(
            ".ifndef {symbol}\n.pushsection .text.{symbol},\"axG\",@progbits,{symbol},comdat\n\
             .p2align 2\n.weak {symbol}\n.hidden {symbol}\n.type {symbol},@function\n\
             {symbol}:\n{code}\n.size {symbol}, .-{symbol}\n.popsection\n.endif\n"
        )
    }
}

/// Whether every assembler takes it as part of a symbol.
pub fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_.".contains(letter)
}

pub fn can_have_inner_entry(function: &str) -> bool {
    function.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && function.chars().all(is_plain)
}
