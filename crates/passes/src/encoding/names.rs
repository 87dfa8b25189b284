//! LLVM installs no headers for its targets, so their numbers are looked up by name, once.

use memloom_llvm::machine::{Function, Opcode, Register, TargetFlag};
use memloom_riscv::{self as riscv, Op};
use memloom_weaver::RegisterSet;
use std::collections::HashMap;
use std::sync::OnceLock;

pub struct Names {
    /// By LLVM's opcode: the operation, and its ordering bits if it is atomic.
    ops: HashMap<Opcode, (Op, i32)>,
    opcodes: HashMap<Op, Opcode>,
    /// By RISC-V's number.
    registers: Vec<Register>,
    /// The same for single and for double precision.
    floats: [Vec<Register>; 2],
    /// By LLVM's number: the integer registers that it overlaps.
    overlaps: Vec<RegisterSet>,
    pub label: Opcode,
    pub inline_assembly: Opcode,
    pub implicit_definition: Opcode,
    pub fake_use: Opcode,
    pub call_with_link: Opcode,
    pub short_jump: Opcode,
    pub high: TargetFlag,
    pub low: TargetFlag,
    pub relative_high: TargetFlag,
    pub relative_low: TargetFlag,
    pub call: TargetFlag,
}

impl Names {
    pub fn of(function: &Function) -> Result<&'static Self, String> {
        static NAMES: OnceLock<Result<Names, String>> = OnceLock::new();
        NAMES.get_or_init(|| Self::look_up(function)).as_ref().map_err(String::clone)
    }

    fn look_up(function: &Function) -> Result<Self, String> {
        let missing = |name: &str| format!("this LLVM's RISC-V target has no `{name}`");
        // Most of the target's opcodes are the vector extension's.
        let by_name: HashMap<&str, Opcode> = (function.opcodes())
            .filter(|(_, name)| !name.starts_with("PseudoV"))
            .map(|(opcode, name)| (name, opcode))
            .collect();
        let opcode = |name: &str| by_name.get(name).copied().ok_or_else(|| missing(name));
        let flag = |name: &str| function.target_flag(name).ok_or_else(|| missing(name));
        let (mut ops, mut opcodes) = (HashMap::new(), HashMap::new());
        for &op in Op::ALL {
            let name = op.mnemonic().to_uppercase().replace('.', "_");
            // Some have other names there. The weaver neither makes those nor needs to know them.
            opcodes.extend(opcode(&name).map(|opcode| (op, opcode)));
            for (ordering, suffix) in (0..).zip(["", "_RL", "_AQ", "_AQRL"]) {
                ops.extend(
                    opcode(&format!("{name}{suffix}")).map(|opcode| (opcode, (op, ordering))),
                );
            }
        }
        let all: HashMap<&str, Register> = function.registers().map(|(a, b)| (b, a)).collect();
        let file = |prefix: &str, suffix: &str| -> Result<Vec<Register>, String> {
            let names = (0..32).map(|number| format!("{prefix}{number}{suffix}"));
            names
                .map(|name| all.get(name.as_str()).copied().ok_or_else(|| missing(&name)))
                .collect()
        };
        let registers = file("X", "")?;
        let mut overlaps = vec![RegisterSet::NONE; all.len() + 1];
        for (register, _) in function.registers() {
            overlaps[register.index()] = riscv::Register::all()
                .filter(|integer| function.registers_overlap(register, registers[integer.index()]))
                .collect();
        }
        Ok(Self {
            ops,
            opcodes,
            registers,
            floats: [file("F", "_F")?, file("F", "_D")?],
            overlaps,
            label: opcode("ANNOTATION_LABEL")?,
            inline_assembly: opcode("INLINEASM")?,
            implicit_definition: opcode("IMPLICIT_DEF")?,
            fake_use: opcode("FAKE_USE")?,
            call_with_link: opcode("PseudoCALLReg")?,
            short_jump: opcode("PseudoBR")?,
            high: flag("riscv-hi")?,
            low: flag("riscv-lo")?,
            relative_high: flag("riscv-pcrel-hi")?,
            relative_low: flag("riscv-pcrel-lo")?,
            call: flag("riscv-call")?,
        })
    }

    pub fn op(&self, opcode: Opcode) -> Option<(Op, i32)> {
        self.ops.get(&opcode).copied()
    }

    pub fn opcode(&self, op: Op) -> Opcode {
        self.opcodes[&op]
    }

    pub fn register(&self, register: impl Into<riscv::Register>) -> Register {
        self.registers[register.into().index()]
    }

    /// The floating-point register of that number, as an operand of `op`.
    pub fn float(&self, op: Op, register: riscv::Register) -> Register {
        let is_double = matches!(op, Op::Fld | Op::Fsd | Op::FmvDX | Op::FmvXD);
        self.floats[usize::from(is_double)][register.index()]
    }

    /// A register's number in its own file.
    pub fn number(&self, register: Register) -> Option<riscv::Register> {
        let float =
            || self.floats.iter().find_map(|file| file.iter().position(|&each| each == register));
        let integer = self.overlapped(register).iter().next().map(riscv::Register::from);
        integer.or_else(|| riscv::Register::new(float()? as u8))
    }

    pub fn overlapped(&self, register: Register) -> RegisterSet {
        self.overlaps[register.index()]
    }

    pub fn set(&self, registers: Vec<Register>) -> RegisterSet {
        registers.into_iter().map(|register| self.overlapped(register)).collect()
    }

    pub fn select(&self, test: impl Fn(Register) -> bool) -> RegisterSet {
        riscv::Register::all().filter(|&register| test(self.register(register))).collect()
    }
}
