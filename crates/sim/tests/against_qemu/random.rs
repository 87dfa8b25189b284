//! Random programs, as text, so that the assembler and not this workspace encodes them.
//!
//! A program is a list of steps. Each leaves a result in `tp`, which the program prints on a line
//! of its own, so a difference names its instruction. `s0` points at the data, `gp` at the next
//! result, and `t0` holds addresses.

use crate::Variant;
use fastrand::Rng;
use memloom_riscv::Xlen;

const DATA_BYTES: usize = 256;

/// The mnemonics of both widths, and those of RV64 alone.
pub type Names = [&'static str; 2];

const ON_REGISTERS: Names = [
    "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem remu sh1add \
     sh2add sh3add andn orn xnor min minu max maxu rol ror bclr bext binv bset",
    "addw subw sllw srlw sraw mulw divw divuw remw remuw add.uw sh1add.uw sh2add.uw sh3add.uw \
     rolw rorw",
];
const ON_IMMEDIATES: Names = ["addi slti sltiu xori ori andi", "addiw"];
const SHIFTS: Names = ["slli srli srai rori bclri bexti binvi bseti", "slli.uw"];
const UNARY: Names = ["clz ctz cpop sext.b sext.h zext.h rev8 orc.b", "clzw ctzw cpopw"];
const AMOS: &str = "amoswap amoadd amoxor amoand amoor amomin amomax amominu amomaxu";
const EDGES: [i64; 9] = [0, 1, -1, 32, -1 << 31, (1 << 31) - 1, 1 << 32, i64::MIN, i64::MAX];

pub fn one_of<'a>(random: &mut Rng, names: &'a str) -> &'a str {
    random.choice(names.split_whitespace().collect::<Vec<_>>()).unwrap()
}

pub fn one_for(variant: Variant, random: &mut Rng, [common, wide]: Names) -> String {
    let wide = if variant.xlen() == Xlen::Rv64 { wide } else { "" };
    one_of(random, &format!("{common} {wide}")).to_owned()
}

/// A value for `li`.
pub fn integer(variant: Variant, random: &mut Rng) -> i64 {
    let value = match random.u8(..3) {
        0 => random.choice(EDGES).unwrap(),
        1 => random.i64(..) >> random.u8(..64),
        _ => random.i64(..),
    };
    if variant.xlen() == Xlen::Rv64 { value } else { (value as i32).into() }
}

fn step(variant: Variant, random: &mut Rng) -> String {
    let count = if variant.is_embedded() { 16 } else { 32 };
    let mut register = || match if random.bool() { random.u8(9..16) } else { random.u8(..count) } {
        3..=5 | 8 => "zero".to_owned(),
        number => format!("x{number}"),
    };
    let (rd, other, rs2) = (register(), register(), register());
    // Equal registers and small numbers are what the assembler compresses.
    let rs1 = if random.bool() { &rd } else { &other };
    let immediate = if random.bool() { random.i32(-32..32) } else { random.i32(-2048..2048) };
    let aligned = 8 * random.usize(..DATA_BYTES / 8 - 1);
    let offset = aligned + if random.bool() { 0 } else { random.usize(..8) };
    let (shift, value) = (random.u8(1..8 * variant.xlen().bytes()), integer(variant, random));
    let size = one_for(variant, random, ["w", "d"]);
    let (kind, between) = (random.u8(..28), one_of(random, "nop addi@t0,t0,8 sc.w@zero,tp,(t0)"));
    let mut name = |names: Names| one_for(variant, random, names);
    let text = match kind {
        0..8 => format!("{} {rd}, {rs1}, {rs2}", name(ON_REGISTERS)),
        8 => format!("{} {rd}, {rs1}, {immediate}", name(ON_IMMEDIATES)),
        9 | 10 => format!("{} {rd}, {rs1}, {shift}", name(SHIFTS)),
        11 => format!("{} {rd}, {rs1}, {}", name(["rori", "slliw srliw sraiw roriw"]), shift % 32),
        12 | 13 => match name(UNARY).as_str() {
            // QEMU 7.2 counts on into the upper half if the lower one is zero.
            "ctzw" => format!("zext.w t0, {rs1}; bseti t0, t0, 32; ctzw {rd}, t0"),
            name => format!("{name} {rd}, {rs1}"),
        },
        14 => format!("{} {rd}, {}", name(["lui auipc", ""]), immediate & 0xfffff),
        15 => format!("{} {rd}, {offset}(s0)", name(["lb lbu lh lhu lw", "lwu ld"])),
        16 => format!("{} {rs2}, {offset}(s0)", name(["sb sh sw", "sd"])),
        17 => format!("addi t0, s0, {aligned}; {}.{size} {rd}, {rs2}, (t0)", name([AMOS, ""])),
        18 => format!(
            "addi t0, s0, {aligned}; lr.{size} {other}, (t0); {}; sc.{size} {rd}, {rs2}, (t0)",
            between.replace('@', " ").replace(".w", &format!(".{size}"))
        ),
        19 => {
            let branch = name(["beq bne blt bge bltu bgeu", ""]);
            format!("{branch} {rs1}, {rs2}, 1f; not {rd}, {rd}; 1:")
        }
        20 if shift % 2 == 0 => format!("jal {rd}, 1f; unimp; 1:"),
        20 => format!("lla t0, 1f; jalr {rd}, {}(t0); unimp; 1:", immediate & 1),
        21 => format!("{} {rd}, mscratch, {rs1}", name(["csrrw csrrs csrrc", ""])),
        22 => format!("{} {rd}, mscratch, {}", name(["csrrwi csrrsi csrrci", ""]), immediate & 31),
        _ => format!("li {rd}, {value}"),
    };
    format!("{text}; mv tp, {rd}")
}

pub fn steps(variant: Variant, seed: u64, length: usize) -> Vec<String> {
    let random = &mut Rng::with_seed(seed);
    // QEMU's boot code leaves values in these.
    let start = "li t0, 0; li a0, 0; li a1, 0; li a2, 0; li tp, 0".to_owned();
    let data = (0..DATA_BYTES).step_by(4).map(|offset| format!("lw tp, {offset}(s0)"));
    [start].into_iter().chain((0..length).map(|_| step(variant, random))).chain(data).collect()
}

/// Prints each digit of a result as a letter.
pub fn program(variant: Variant, steps: &[String]) -> String {
    let bytes = variant.xlen().bytes();
    let (size, word) = if bytes == 8 { ('d', ".8byte") } else { ('w', ".4byte") };
    let (count, length) = (steps.len(), steps.len() * (2 * usize::from(bytes) + 1));
    let body = steps.join(&format!("\ns{size} tp, 0(gp); addi gp, gp, {bytes}\n"));
    format!(
        "lla s0, data; lla gp, results
         {body}
         s{size} tp, 0(gp); lla s0, results; li s1, {count}; lla a2, printed
         1: l{size} t0, 0(s0); li t1, 2 * {bytes}
         2: srli t2, t0, 8 * {bytes} - 4; addi t2, t2, 'a'; sb t2, 0(a2); slli t0, t0, 4
         addi a2, a2, 1; addi t1, t1, -1; bnez t1, 2b
         li t2, 10; sb t2, 0(a2); addi a2, a2, 1; addi s0, s0, {bytes}; addi s1, s1, -1; bnez s1, 1b
         li a0, 1; lla a1, open; call host
         lla a1, write; s{size} a0, 0(a1); li a0, 5; call host
         li a0, 0x20; lla a1, exit; call host
         .data; .balign 4096
         open: {word} console, 4, 3
         write: {word} 0, printed, {length}
         exit: {word} 0x20026, 0
         .balign 8; data: .fill {DATA_BYTES} / 4, 4, 0x80f07f01
         results: .zero {count} * {bytes}
         printed: .zero {length}
         console: .asciz \":tt\""
    )
}
