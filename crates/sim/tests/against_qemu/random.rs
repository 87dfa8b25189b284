//! Random programs, as text, so that the assembler and not this workspace encodes them.

use fastrand::Rng;
use std::fmt::Write;

const DATA_WORDS: usize = 64;
/// The data, then the 32 registers.
pub const STATE_WORDS: usize = DATA_WORDS + 32;

const ON_REGISTERS: &str =
    "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem remu";
const AMOS: &str = "amoswap amoadd amoxor amoand amoor amomin amomax amominu amomaxu";
const EDGES: [i32; 6] = [0, 1, -1, 32, i32::MIN, i32::MAX];

fn one_of<'a>(random: &mut Rng, names: &'a str) -> &'a str {
    random.choice(names.split(' ').collect::<Vec<_>>()).unwrap()
}

/// `s0` points at the data, `x30` holds addresses, and `x31` sums up every result.
fn instruction(random: &mut Rng) -> String {
    let mut register = || match if random.bool() { random.u8(9..16) } else { random.u8(..30) } {
        8 => "zero".to_owned(),
        number => format!("x{number}"),
    };
    let (rd, other, rs2) = (register(), register(), register());
    // Equal registers and small numbers are what the assembler compresses.
    let rs1 = if random.bool() { &rd } else { &other };
    let immediate = if random.bool() { random.i32(-32..32) } else { random.i32(-2048..2048) };
    let word = 4 * random.usize(..DATA_WORDS - 1);
    let offset = word + if random.bool() { 0 } else { random.usize(..4) };
    let text = match random.u8(..17) {
        0..4 => format!("{} {rd}, {rs1}, {rs2}", one_of(random, ON_REGISTERS)),
        4 => {
            format!("{} {rd}, {rs1}, {immediate}", one_of(random, "addi slti sltiu xori ori andi"))
        }
        5 => format!("{} {rd}, {rs1}, {}", one_of(random, "slli srli srai"), random.u8(1..32)),
        6 => format!("{} {rd}, {}", one_of(random, "lui auipc"), immediate & 0xfffff),
        7 => format!("li {rd}, {}", random.choice(EDGES).unwrap()),
        8 => format!("li {rd}, {}", random.i32(..)),
        9 => format!("{} {rd}, {offset}(s0)", one_of(random, "lb lbu lh lhu lw")),
        10 => format!("{} {rs2}, {offset}(s0)", one_of(random, "sb sh sw")),
        11 => format!("addi x30, s0, {word}; {}.w {rd}, {rs2}, (x30)", one_of(random, AMOS)),
        12 => {
            let between = one_of(random, "nop addi\tx30,x30,4 sc.w\tzero,x31,(x30)");
            format!("addi x30, s0, {word}; lr.w {other}, (x30); {between}; sc.w {rd}, {rs2}, (x30)")
        }
        13 => {
            let branch = one_of(random, "beq bne blt bge bltu bgeu");
            format!("{branch} {rs1}, {rs2}, 1f; not x31, x31; 1:")
        }
        14 if random.bool() => format!("jal {rd}, 1f; unimp; 1:"),
        14 => format!("la x30, 1f; jalr {rd}, {}(x30); unimp; 1:", random.u8(..2)),
        15 => format!("{} {rd}, mscratch, {rs1}", one_of(random, "csrrw csrrs csrrc")),
        _ => {
            format!("{} {rd}, mscratch, {}", one_of(random, "csrrwi csrrsi csrrci"), immediate & 31)
        }
    };
    format!("{text}; slli x30, x31, 5; add x31, x31, x30; add x31, x31, {rd}")
}

/// A program that ends by printing its state, a word to a line, each digit as a letter.
pub fn program(seed: u64, length: usize) -> String {
    let (random, mut text) = (&mut Rng::with_seed(seed), String::new());
    (1..32).for_each(|register| writeln!(text, "li x{register}, {}", random.i32(..)).unwrap());
    text += "la s0, state\n";
    (0..length).for_each(|_| writeln!(text, "{}", instruction(random)).unwrap());
    for register in 0..32 {
        writeln!(text, "sw x{register}, {}(s0)", 4 * (DATA_WORDS + register)).unwrap();
    }
    let exit = crate::EXIT;
    text += &format!(
        "li s1, {STATE_WORDS}; la s2, printed
         1: lw t0, 0(s0); li t1, 8
         2: srli t2, t0, 28; addi t2, t2, 'a'; sb t2, 0(s2); slli t0, t0, 4
         addi s2, s2, 1; addi t1, t1, -1; bnez t1, 2b
         li t2, 10; sb t2, 0(s2); addi s2, s2, 1; addi s0, s0, 4; addi s1, s1, -1; bnez s1, 1b
         li a0, 1; la a1, open; call host
         la a1, write; sw a0, 0(a1); li a0, 5; call host
         {exit}
         .data; .balign 4096
         open: .word console, 4, 3
         write: .word 0, printed, 9 * {STATE_WORDS}
         state: .fill {STATE_WORDS}, 4, 0x80f07f01
         printed: .zero 9 * {STATE_WORDS}
         console: .asciz \":tt\""
    );
    text
}
