use Memory::{Atomic, Load, Store};
use serde::{Deserialize, Serialize};

/// Which operands an instruction has, and where its bits keep them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `rd, rs1, rs2`
    Registers,
    /// `rd, rs1, imm`
    Immediate,
    /// `rd, rs1, imm`, where `imm` is below 32
    Shift,
    /// `rd, imm(rs1)`
    Indexed,
    /// `rs2, imm(rs1)`
    Store,
    /// `rs1, rs2, pc + imm`
    Branch,
    /// `rd, imm`, where `imm` is already shifted left by 12
    Upper,
    /// `rd, pc + imm`
    Jump,
    /// `rd, rs2, (rs1)`, with the two ordering bits in `imm`
    Atomic,
    /// `rd, (rs1)`, with the two ordering bits in `imm`
    Reserve,
    /// `rd, csr, rs1`, with the CSR's number in `imm`
    Csr,
    /// As `Csr`, but the number of `rs1` is itself the operand
    CsrImmediate,
    /// The mode and the two sets in `imm`
    Fence,
    Bare,
}

impl Format {
    /// The bits that tell instructions of this format apart.
    pub(crate) const fn mask(self) -> u32 {
        match self {
            Self::Registers | Self::Shift => 0xfe00_707f,
            Self::Immediate | Self::Indexed | Self::Store | Self::Branch => 0x707f,
            Self::Csr | Self::CsrImmediate => 0x707f,
            Self::Upper | Self::Jump => 0x7f,
            Self::Atomic => 0xf800_707f,
            Self::Reserve => 0xf9f0_707f,
            Self::Fence => 0x000f_ffff,
            Self::Bare => u32::MAX,
        }
    }

    pub const fn has_rd(self) -> bool {
        !matches!(self, Self::Store | Self::Branch | Self::Fence | Self::Bare)
    }

    pub const fn has_rs1(self) -> bool {
        !matches!(self, Self::Upper | Self::Jump | Self::Fence | Self::Bare)
    }

    pub const fn has_rs2(self) -> bool {
        matches!(self, Self::Registers | Self::Store | Self::Branch | Self::Atomic)
    }
}

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Load {
        bytes: u8,
        signed: bool,
    },
    Store {
        bytes: u8,
    },
    /// An AMO, LR or SC.
    Atomic {
        bytes: u8,
    },
}

macro_rules! instructions {
    ($($name:ident $mnemonic:literal $format:ident $bits:literal $memory:expr;)*) => {
        /// An operation, named after its mnemonic.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Op { $($name),* }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$name),*];

            pub const fn mnemonic(self) -> &'static str {
                match self { $(Op::$name => $mnemonic),* }
            }

            pub const fn format(self) -> Format {
                match self { $(Op::$name => Format::$format),* }
            }

            pub const fn memory(self) -> Option<Memory> {
                match self { $(Op::$name => $memory),* }
            }

            pub(crate) const fn bits(self) -> u32 {
                match self { $(Op::$name => $bits),* }
            }

            pub(crate) fn matching(word: u32) -> Option<Op> {
                $(if word & Format::$format.mask() == $bits { return Some(Op::$name); })*
                None
            }
        }
    };
}

instructions! {
    // First, because its bits also read as a write to a read-only CSR.
    Unimp "unimp" Bare 0xc0001073 None;
    Lui "lui" Upper 0x00000037 None;
    Auipc "auipc" Upper 0x00000017 None;
    Jal "jal" Jump 0x0000006f None;
    Jalr "jalr" Indexed 0x00000067 None;
    Beq "beq" Branch 0x00000063 None;
    Bne "bne" Branch 0x00001063 None;
    Blt "blt" Branch 0x00004063 None;
    Bge "bge" Branch 0x00005063 None;
    Bltu "bltu" Branch 0x00006063 None;
    Bgeu "bgeu" Branch 0x00007063 None;
    Lb "lb" Indexed 0x00000003 Some(Load { bytes: 1, signed: true });
    Lh "lh" Indexed 0x00001003 Some(Load { bytes: 2, signed: true });
    Lw "lw" Indexed 0x00002003 Some(Load { bytes: 4, signed: true });
    Lbu "lbu" Indexed 0x00004003 Some(Load { bytes: 1, signed: false });
    Lhu "lhu" Indexed 0x00005003 Some(Load { bytes: 2, signed: false });
    Sb "sb" Store 0x00000023 Some(Store { bytes: 1 });
    Sh "sh" Store 0x00001023 Some(Store { bytes: 2 });
    Sw "sw" Store 0x00002023 Some(Store { bytes: 4 });
    Addi "addi" Immediate 0x00000013 None;
    Slti "slti" Immediate 0x00002013 None;
    Sltiu "sltiu" Immediate 0x00003013 None;
    Xori "xori" Immediate 0x00004013 None;
    Ori "ori" Immediate 0x00006013 None;
    Andi "andi" Immediate 0x00007013 None;
    Slli "slli" Shift 0x00001013 None;
    Srli "srli" Shift 0x00005013 None;
    Srai "srai" Shift 0x40005013 None;
    Add "add" Registers 0x00000033 None;
    Sub "sub" Registers 0x40000033 None;
    Sll "sll" Registers 0x00001033 None;
    Slt "slt" Registers 0x00002033 None;
    Sltu "sltu" Registers 0x00003033 None;
    Xor "xor" Registers 0x00004033 None;
    Srl "srl" Registers 0x00005033 None;
    Sra "sra" Registers 0x40005033 None;
    Or "or" Registers 0x00006033 None;
    And "and" Registers 0x00007033 None;
    Mul "mul" Registers 0x02000033 None;
    Mulh "mulh" Registers 0x02001033 None;
    Mulhsu "mulhsu" Registers 0x02002033 None;
    Mulhu "mulhu" Registers 0x02003033 None;
    Div "div" Registers 0x02004033 None;
    Divu "divu" Registers 0x02005033 None;
    Rem "rem" Registers 0x02006033 None;
    Remu "remu" Registers 0x02007033 None;
    LrW "lr.w" Reserve 0x1000202f Some(Atomic { bytes: 4 });
    ScW "sc.w" Atomic 0x1800202f Some(Atomic { bytes: 4 });
    AmoswapW "amoswap.w" Atomic 0x0800202f Some(Atomic { bytes: 4 });
    AmoaddW "amoadd.w" Atomic 0x0000202f Some(Atomic { bytes: 4 });
    AmoxorW "amoxor.w" Atomic 0x2000202f Some(Atomic { bytes: 4 });
    AmoandW "amoand.w" Atomic 0x6000202f Some(Atomic { bytes: 4 });
    AmoorW "amoor.w" Atomic 0x4000202f Some(Atomic { bytes: 4 });
    AmominW "amomin.w" Atomic 0x8000202f Some(Atomic { bytes: 4 });
    AmomaxW "amomax.w" Atomic 0xa000202f Some(Atomic { bytes: 4 });
    AmominuW "amominu.w" Atomic 0xc000202f Some(Atomic { bytes: 4 });
    AmomaxuW "amomaxu.w" Atomic 0xe000202f Some(Atomic { bytes: 4 });
    Csrrw "csrrw" Csr 0x00001073 None;
    Csrrs "csrrs" Csr 0x00002073 None;
    Csrrc "csrrc" Csr 0x00003073 None;
    Csrrwi "csrrwi" CsrImmediate 0x00005073 None;
    Csrrsi "csrrsi" CsrImmediate 0x00006073 None;
    Csrrci "csrrci" CsrImmediate 0x00007073 None;
    Fence "fence" Fence 0x0000000f None;
    FenceI "fence.i" Bare 0x0000100f None;
    Ecall "ecall" Bare 0x00000073 None;
    Ebreak "ebreak" Bare 0x00100073 None;
    Mret "mret" Bare 0x30200073 None;
    Sret "sret" Bare 0x10200073 None;
    Wfi "wfi" Bare 0x10500073 None;
}

impl Op {
    /// The branch that is taken exactly when this one is not.
    pub fn opposite_branch(self) -> Option<Op> {
        (self.format() == Format::Branch).then(|| Op::matching(self.bits() ^ 0x1000)).flatten()
    }
}
