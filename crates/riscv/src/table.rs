use crate::{Format, Xlen};
use Memory::{Atomic, Load, LoadFloat, Stack, Store, StoreFloat};
use Widths::{Both, Differs, Rv64};
use serde::{Deserialize, Serialize};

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
    LoadFloat {
        bytes: u8,
    },
    StoreFloat {
        bytes: u8,
    },
    /// A push or pop, whose [expansion](crate::Instruction::expansion) has the accesses.
    Stack,
    /// An AMO, LR or SC.
    Atomic {
        bytes: u8,
    },
}

/// The widths on which an operation exists.
enum Widths {
    Both,
    Rv64,
    /// Both, with these other bits on RV64.
    Differs(u32),
}

macro_rules! instructions {
    ($($name:ident $mnemonic:literal $format:ident $bits:literal
        $widths:expr, $memory:expr;)*) => {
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

            const fn encoding(self) -> (u32, Widths) {
                match self { $(Op::$name => ($bits, $widths)),* }
            }

            pub(crate) fn matching(word: u32, xlen: Xlen) -> Option<Op> {
                $(if Some(word & Format::$format.mask()) == match xlen {
                    Xlen::Rv32 => const { Op::$name.bits(Xlen::Rv32) },
                    Xlen::Rv64 => const { Op::$name.bits(Xlen::Rv64) },
                } {
                    return Some(Op::$name);
                })*
                None
            }
        }
    };
}

instructions! {
    // First, because its bits also read as a write to a read-only CSR.
    Unimp "unimp" Bare 0xc0001073 Both, None;
    Lui "lui" Upper 0x00000037 Both, None;
    Auipc "auipc" Upper 0x00000017 Both, None;
    Jal "jal" Jump 0x0000006f Both, None;
    Jalr "jalr" Indexed 0x00000067 Both, None;
    Beq "beq" Branch 0x00000063 Both, None;
    Bne "bne" Branch 0x00001063 Both, None;
    Blt "blt" Branch 0x00004063 Both, None;
    Bge "bge" Branch 0x00005063 Both, None;
    Bltu "bltu" Branch 0x00006063 Both, None;
    Bgeu "bgeu" Branch 0x00007063 Both, None;
    Lb "lb" Indexed 0x00000003 Both, Some(Load { bytes: 1, signed: true });
    Lh "lh" Indexed 0x00001003 Both, Some(Load { bytes: 2, signed: true });
    Lw "lw" Indexed 0x00002003 Both, Some(Load { bytes: 4, signed: true });
    Lbu "lbu" Indexed 0x00004003 Both, Some(Load { bytes: 1, signed: false });
    Lhu "lhu" Indexed 0x00005003 Both, Some(Load { bytes: 2, signed: false });
    Sb "sb" Store 0x00000023 Both, Some(Store { bytes: 1 });
    Sh "sh" Store 0x00001023 Both, Some(Store { bytes: 2 });
    Sw "sw" Store 0x00002023 Both, Some(Store { bytes: 4 });
    Addi "addi" Immediate 0x00000013 Both, None;
    Slti "slti" Immediate 0x00002013 Both, None;
    Sltiu "sltiu" Immediate 0x00003013 Both, None;
    Xori "xori" Immediate 0x00004013 Both, None;
    Ori "ori" Immediate 0x00006013 Both, None;
    Andi "andi" Immediate 0x00007013 Both, None;
    Slli "slli" Shift 0x00001013 Both, None;
    Srli "srli" Shift 0x00005013 Both, None;
    Srai "srai" Shift 0x40005013 Both, None;
    Add "add" Registers 0x00000033 Both, None;
    Sub "sub" Registers 0x40000033 Both, None;
    Sll "sll" Registers 0x00001033 Both, None;
    Slt "slt" Registers 0x00002033 Both, None;
    Sltu "sltu" Registers 0x00003033 Both, None;
    Xor "xor" Registers 0x00004033 Both, None;
    Srl "srl" Registers 0x00005033 Both, None;
    Sra "sra" Registers 0x40005033 Both, None;
    Or "or" Registers 0x00006033 Both, None;
    And "and" Registers 0x00007033 Both, None;
    Mul "mul" Registers 0x02000033 Both, None;
    Mulh "mulh" Registers 0x02001033 Both, None;
    Mulhsu "mulhsu" Registers 0x02002033 Both, None;
    Mulhu "mulhu" Registers 0x02003033 Both, None;
    Div "div" Registers 0x02004033 Both, None;
    Divu "divu" Registers 0x02005033 Both, None;
    Rem "rem" Registers 0x02006033 Both, None;
    Remu "remu" Registers 0x02007033 Both, None;
    LrW "lr.w" Reserve 0x1000202f Both, Some(Atomic { bytes: 4 });
    ScW "sc.w" Atomic 0x1800202f Both, Some(Atomic { bytes: 4 });
    AmoswapW "amoswap.w" Atomic 0x0800202f Both, Some(Atomic { bytes: 4 });
    AmoaddW "amoadd.w" Atomic 0x0000202f Both, Some(Atomic { bytes: 4 });
    AmoxorW "amoxor.w" Atomic 0x2000202f Both, Some(Atomic { bytes: 4 });
    AmoandW "amoand.w" Atomic 0x6000202f Both, Some(Atomic { bytes: 4 });
    AmoorW "amoor.w" Atomic 0x4000202f Both, Some(Atomic { bytes: 4 });
    AmominW "amomin.w" Atomic 0x8000202f Both, Some(Atomic { bytes: 4 });
    AmomaxW "amomax.w" Atomic 0xa000202f Both, Some(Atomic { bytes: 4 });
    AmominuW "amominu.w" Atomic 0xc000202f Both, Some(Atomic { bytes: 4 });
    AmomaxuW "amomaxu.w" Atomic 0xe000202f Both, Some(Atomic { bytes: 4 });
    Csrrw "csrrw" Csr 0x00001073 Both, None;
    Csrrs "csrrs" Csr 0x00002073 Both, None;
    Csrrc "csrrc" Csr 0x00003073 Both, None;
    Csrrwi "csrrwi" CsrImmediate 0x00005073 Both, None;
    Csrrsi "csrrsi" CsrImmediate 0x00006073 Both, None;
    Csrrci "csrrci" CsrImmediate 0x00007073 Both, None;
    Fence "fence" Fence 0x0000000f Both, None;
    FenceI "fence.i" Bare 0x0000100f Both, None;
    Ecall "ecall" Bare 0x00000073 Both, None;
    Ebreak "ebreak" Bare 0x00100073 Both, None;
    Mret "mret" Bare 0x30200073 Both, None;
    Sret "sret" Bare 0x10200073 Both, None;
    Wfi "wfi" Bare 0x10500073 Both, None;
    // RV64I, M and A
    Ld "ld" Indexed 0x00003003 Rv64, Some(Load { bytes: 8, signed: true });
    Lwu "lwu" Indexed 0x00006003 Rv64, Some(Load { bytes: 4, signed: false });
    Sd "sd" Store 0x00003023 Rv64, Some(Store { bytes: 8 });
    Addiw "addiw" Immediate 0x0000001b Rv64, None;
    Slliw "slliw" Shift 0x0000101b Rv64, None;
    Srliw "srliw" Shift 0x0000501b Rv64, None;
    Sraiw "sraiw" Shift 0x4000501b Rv64, None;
    Addw "addw" Registers 0x0000003b Rv64, None;
    Subw "subw" Registers 0x4000003b Rv64, None;
    Sllw "sllw" Registers 0x0000103b Rv64, None;
    Srlw "srlw" Registers 0x0000503b Rv64, None;
    Sraw "sraw" Registers 0x4000503b Rv64, None;
    Mulw "mulw" Registers 0x0200003b Rv64, None;
    Divw "divw" Registers 0x0200403b Rv64, None;
    Divuw "divuw" Registers 0x0200503b Rv64, None;
    Remw "remw" Registers 0x0200603b Rv64, None;
    Remuw "remuw" Registers 0x0200703b Rv64, None;
    LrD "lr.d" Reserve 0x1000302f Rv64, Some(Atomic { bytes: 8 });
    ScD "sc.d" Atomic 0x1800302f Rv64, Some(Atomic { bytes: 8 });
    AmoswapD "amoswap.d" Atomic 0x0800302f Rv64, Some(Atomic { bytes: 8 });
    AmoaddD "amoadd.d" Atomic 0x0000302f Rv64, Some(Atomic { bytes: 8 });
    AmoxorD "amoxor.d" Atomic 0x2000302f Rv64, Some(Atomic { bytes: 8 });
    AmoandD "amoand.d" Atomic 0x6000302f Rv64, Some(Atomic { bytes: 8 });
    AmoorD "amoor.d" Atomic 0x4000302f Rv64, Some(Atomic { bytes: 8 });
    AmominD "amomin.d" Atomic 0x8000302f Rv64, Some(Atomic { bytes: 8 });
    AmomaxD "amomax.d" Atomic 0xa000302f Rv64, Some(Atomic { bytes: 8 });
    AmominuD "amominu.d" Atomic 0xc000302f Rv64, Some(Atomic { bytes: 8 });
    AmomaxuD "amomaxu.d" Atomic 0xe000302f Rv64, Some(Atomic { bytes: 8 });
    // Zba
    Sh1add "sh1add" Registers 0x20002033 Both, None;
    Sh2add "sh2add" Registers 0x20004033 Both, None;
    Sh3add "sh3add" Registers 0x20006033 Both, None;
    AddUw "add.uw" Registers 0x0800003b Rv64, None;
    Sh1addUw "sh1add.uw" Registers 0x2000203b Rv64, None;
    Sh2addUw "sh2add.uw" Registers 0x2000403b Rv64, None;
    Sh3addUw "sh3add.uw" Registers 0x2000603b Rv64, None;
    SlliUw "slli.uw" Shift 0x0800101b Rv64, None;
    // Zbb
    Andn "andn" Registers 0x40007033 Both, None;
    Orn "orn" Registers 0x40006033 Both, None;
    Xnor "xnor" Registers 0x40004033 Both, None;
    Min "min" Registers 0x0a004033 Both, None;
    Minu "minu" Registers 0x0a005033 Both, None;
    Max "max" Registers 0x0a006033 Both, None;
    Maxu "maxu" Registers 0x0a007033 Both, None;
    Rol "rol" Registers 0x60001033 Both, None;
    Ror "ror" Registers 0x60005033 Both, None;
    Rori "rori" Shift 0x60005013 Both, None;
    Clz "clz" Unary 0x60001013 Both, None;
    Ctz "ctz" Unary 0x60101013 Both, None;
    Cpop "cpop" Unary 0x60201013 Both, None;
    SextB "sext.b" Unary 0x60401013 Both, None;
    SextH "sext.h" Unary 0x60501013 Both, None;
    ZextH "zext.h" Unary 0x08004033 Differs(0x0800403b), None;
    Rev8 "rev8" Unary 0x69805013 Differs(0x6b805013), None;
    OrcB "orc.b" Unary 0x28705013 Both, None;
    Rolw "rolw" Registers 0x6000103b Rv64, None;
    Rorw "rorw" Registers 0x6000503b Rv64, None;
    Roriw "roriw" Shift 0x6000501b Rv64, None;
    Clzw "clzw" Unary 0x6000101b Rv64, None;
    Ctzw "ctzw" Unary 0x6010101b Rv64, None;
    Cpopw "cpopw" Unary 0x6020101b Rv64, None;
    // Zbs
    Bclr "bclr" Registers 0x48001033 Both, None;
    Bclri "bclri" Shift 0x48001013 Both, None;
    Bext "bext" Registers 0x48005033 Both, None;
    Bexti "bexti" Shift 0x48005013 Both, None;
    Binv "binv" Registers 0x68001033 Both, None;
    Binvi "binvi" Shift 0x68001013 Both, None;
    Bset "bset" Registers 0x28001033 Both, None;
    Bseti "bseti" Shift 0x28001013 Both, None;
    // F
    Flw "flw" Indexed 0x00002007 Both, Some(LoadFloat { bytes: 4 });
    Fsw "fsw" Store 0x00002027 Both, Some(StoreFloat { bytes: 4 });
    FmvXW "fmv.x.w" Unary 0xe0000053 Both, None;
    FmvWX "fmv.w.x" Unary 0xf0000053 Both, None;
    FmaddS "fmadd.s" Fused 0x00000043 Both, None;
    FmsubS "fmsub.s" Fused 0x00000047 Both, None;
    FnmsubS "fnmsub.s" Fused 0x0000004b Both, None;
    FnmaddS "fnmadd.s" Fused 0x0000004f Both, None;
    FaddS "fadd.s" Rounded 0x00000053 Both, None;
    FsubS "fsub.s" Rounded 0x08000053 Both, None;
    FmulS "fmul.s" Rounded 0x10000053 Both, None;
    FdivS "fdiv.s" Rounded 0x18000053 Both, None;
    FsqrtS "fsqrt.s" RoundedUnary 0x58000053 Both, None;
    FsgnjS "fsgnj.s" Registers 0x20000053 Both, None;
    FsgnjnS "fsgnjn.s" Registers 0x20001053 Both, None;
    FsgnjxS "fsgnjx.s" Registers 0x20002053 Both, None;
    FminS "fmin.s" Registers 0x28000053 Both, None;
    FmaxS "fmax.s" Registers 0x28001053 Both, None;
    FleS "fle.s" Registers 0xa0000053 Both, None;
    FltS "flt.s" Registers 0xa0001053 Both, None;
    FeqS "feq.s" Registers 0xa0002053 Both, None;
    FclassS "fclass.s" Unary 0xe0001053 Both, None;
    FcvtWS "fcvt.w.s" RoundedUnary 0xc0000053 Both, None;
    FcvtSW "fcvt.s.w" RoundedUnary 0xd0000053 Both, None;
    FcvtWuS "fcvt.wu.s" RoundedUnary 0xc0100053 Both, None;
    FcvtSWu "fcvt.s.wu" RoundedUnary 0xd0100053 Both, None;
    FcvtLS "fcvt.l.s" RoundedUnary 0xc0200053 Rv64, None;
    FcvtSL "fcvt.s.l" RoundedUnary 0xd0200053 Rv64, None;
    FcvtLuS "fcvt.lu.s" RoundedUnary 0xc0300053 Rv64, None;
    FcvtSLu "fcvt.s.lu" RoundedUnary 0xd0300053 Rv64, None;
    // D
    Fld "fld" Indexed 0x00003007 Both, Some(LoadFloat { bytes: 8 });
    Fsd "fsd" Store 0x00003027 Both, Some(StoreFloat { bytes: 8 });
    FmvXD "fmv.x.d" Unary 0xe2000053 Rv64, None;
    FmvDX "fmv.d.x" Unary 0xf2000053 Rv64, None;
    FmaddD "fmadd.d" Fused 0x02000043 Both, None;
    FmsubD "fmsub.d" Fused 0x02000047 Both, None;
    FnmsubD "fnmsub.d" Fused 0x0200004b Both, None;
    FnmaddD "fnmadd.d" Fused 0x0200004f Both, None;
    FaddD "fadd.d" Rounded 0x02000053 Both, None;
    FsubD "fsub.d" Rounded 0x0a000053 Both, None;
    FmulD "fmul.d" Rounded 0x12000053 Both, None;
    FdivD "fdiv.d" Rounded 0x1a000053 Both, None;
    FsqrtD "fsqrt.d" RoundedUnary 0x5a000053 Both, None;
    FsgnjD "fsgnj.d" Registers 0x22000053 Both, None;
    FsgnjnD "fsgnjn.d" Registers 0x22001053 Both, None;
    FsgnjxD "fsgnjx.d" Registers 0x22002053 Both, None;
    FminD "fmin.d" Registers 0x2a000053 Both, None;
    FmaxD "fmax.d" Registers 0x2a001053 Both, None;
    FleD "fle.d" Registers 0xa2000053 Both, None;
    FltD "flt.d" Registers 0xa2001053 Both, None;
    FeqD "feq.d" Registers 0xa2002053 Both, None;
    FclassD "fclass.d" Unary 0xe2001053 Both, None;
    FcvtWD "fcvt.w.d" RoundedUnary 0xc2000053 Both, None;
    FcvtDW "fcvt.d.w" RoundedUnary 0xd2000053 Both, None;
    FcvtWuD "fcvt.wu.d" RoundedUnary 0xc2100053 Both, None;
    FcvtDWu "fcvt.d.wu" RoundedUnary 0xd2100053 Both, None;
    FcvtLD "fcvt.l.d" RoundedUnary 0xc2200053 Rv64, None;
    FcvtDL "fcvt.d.l" RoundedUnary 0xd2200053 Rv64, None;
    FcvtLuD "fcvt.lu.d" RoundedUnary 0xc2300053 Rv64, None;
    FcvtDLu "fcvt.d.lu" RoundedUnary 0xd2300053 Rv64, None;
    FcvtSD "fcvt.s.d" RoundedUnary 0x40100053 Both, None;
    FcvtDS "fcvt.d.s" RoundedUnary 0x42000053 Both, None;
    // Zcmp, which has 16-bit encodings only
    CmPush "cm.push" Stack 0x0000b802 Both, Some(Stack);
    CmPop "cm.pop" Stack 0x0000ba02 Both, Some(Stack);
    CmPopretz "cm.popretz" Stack 0x0000bc02 Both, Some(Stack);
    CmPopret "cm.popret" Stack 0x0000be02 Both, Some(Stack);
    CmMvsa01 "cm.mvsa01" Pair 0x0000ac22 Both, None;
    CmMva01s "cm.mva01s" Pair 0x0000ac62 Both, None;
}

impl Op {
    pub(crate) const fn bits(self, xlen: Xlen) -> Option<u32> {
        match (self.encoding(), xlen) {
            ((_, Rv64), Xlen::Rv32) => None,
            ((_, Differs(bits)), Xlen::Rv64) | ((bits, _), _) => Some(bits),
        }
    }

    pub const fn exists_on(self, xlen: Xlen) -> bool {
        self.bits(xlen).is_some()
    }

    /// Which of `rd`, `rs1` and `rs2` are floating-point registers.
    pub const fn float_operands(self) -> [bool; 3] {
        let bits = self.encoding().0;
        let has_rs2 = self.format().has_rs2();
        // The major opcode, and the field that divides the floating-point operations into groups.
        match (bits & 0x7f, bits >> 27) {
            (0x27, _) => [false, false, true],
            (0x07, _) | (0x53, 0x1a | 0x1e) => [true, false, false],
            (0x53, 0x14 | 0x18 | 0x1c) => [false, true, has_rs2],
            (0x43 | 0x47 | 0x4b | 0x4f | 0x53, _) => [true, true, has_rs2],
            _ => [false; 3],
        }
    }

    /// Whether a floating-point computation works on doubles. Between the two precisions, whether
    /// it converts to a double.
    pub const fn is_double_precision(self) -> bool {
        self.encoding().0 >> 25 & 3 == 1
    }

    /// The branch that is taken exactly when this one is not.
    pub fn opposite_branch(self) -> Option<Op> {
        let opposite = || Op::matching(self.encoding().0 ^ 0x1000, Xlen::Rv32);
        (self.format() == Format::Branch).then(opposite).flatten()
    }
}
