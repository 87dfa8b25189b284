/// Which operands an instruction has, and where its bits keep them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `rd, rs1, rs2`
    Registers,
    /// `rd, rs1, imm`
    Immediate,
    /// `rd, rs1, imm`, where `imm` is below the number of bits that are shifted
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
    /// `rd, rs1`
    Unary,
    /// `rd, rs1, rs2`, with the rounding mode in `imm`
    Rounded,
    /// `rd, rs1`, with the rounding mode in `imm`
    RoundedUnary,
    /// `rd, rs1, rs2, rs3`, with `rs3 << 3` and the rounding mode in `imm`
    Fused,
    /// `{ra, s0-rs2}, imm`, where `imm` is added to `sp`, which is both `rd` and `rs1`
    Stack,
    /// `rs1, rs2`, two saved registers that are moved to or from `a0` and `a1`
    Pair,
    Bare,
}

impl Format {
    /// The bits that tell instructions of this format apart.
    pub(crate) const fn mask(self) -> u32 {
        match self {
            Self::Registers => 0xfe00_707f,
            Self::Shift => 0xfc00_707f,
            Self::Unary => 0xfff0_707f,
            Self::Rounded => 0xfe00_007f,
            Self::RoundedUnary => 0xfff0_007f,
            Self::Fused => 0x0600_007f,
            Self::Stack => 0xffff_ff03,
            Self::Pair => 0xffff_fc63,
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
        !matches!(self, Self::Store | Self::Branch | Self::Fence | Self::Pair | Self::Bare)
    }

    pub const fn has_rs1(self) -> bool {
        !matches!(self, Self::Upper | Self::Jump | Self::Fence | Self::Bare)
    }

    pub const fn has_rs2(self) -> bool {
        matches!(
            self,
            Self::Registers
                | Self::Store
                | Self::Branch
                | Self::Atomic
                | Self::Rounded
                | Self::Fused
                | Self::Pair
        )
    }
}
