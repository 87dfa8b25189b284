//! Random steps of F and D, whose operands favour the places where rounding is delicate.

use crate::Variant;
use crate::random::{integer, one_for, one_of};
use fastrand::Rng;

/// The bits of a register that holds a number with these fields.
fn number(random: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (top, ones) = ((1 << exponent_bits) - 1, (1 << fraction_bits) - 1);
    let bias = top / 2;
    let exponent = match random.u8(..10) {
        0 | 1 => random.u64(..2),
        2 | 3 => top - random.u64(..2),
        4..7 => bias - random.u64(..2),
        // The bounds of the integers, and of the singles among the doubles.
        7 => bias + random.choice([30, 31, 32, 62, 63, 64, 127]).unwrap(),
        8 => bias - random.choice([23, 24, 52, 53, 126, 127]).unwrap(),
        _ => random.u64(..=top),
    };
    let fraction = match random.u8(..5) {
        0 => 0,
        1 => random.u64(..3),
        2 => ones - random.u64(..2),
        3 => random.u64(..) << random.u32(..fraction_bits) & ones,
        _ => random.u64(..=ones),
    };
    // Now and then a single lacks its padding.
    let padding_and_sign = if random.u8(..40) == 0 { 0 } else { u64::MAX << 1 } | random.u64(..2);
    (padding_and_sign << exponent_bits | exponent) << fraction_bits | fraction
}

/// One instruction, as three steps: the two halves of its result, and the flags.
fn instruction(variant: Variant, random: &mut Rng) -> [String; 3] {
    let (own, other) = if random.bool() { ('s', 'd') } else { ('d', 's') };
    let kind = random.u8(..18);
    let source = if kind == 0 { other } else { own };
    let mut operand = || if source == 's' { number(random, 8, 23) } else { number(random, 11, 52) };
    let operands = format!(
        ".pushsection .rodata; .balign 8; 1: .8byte {:#x}, {:#x}, {:#x}; .popsection
         lla a1, 1b; fld fa1, 0(a1); fld ft11, 8(a1); fld fs2, 16(a1)",
        operand(),
        operand(),
        operand()
    );
    // Rounding to nearest with the inexact flag raised already is left to the host's arithmetic.
    let (value, is_usual) = (integer(variant, random), random.u8(..3) == 0);
    let control = if is_usual { 1 } else { random.u8(..5) << 5 };
    let mode = one_of(random, if is_usual { "rne dyn" } else { "rne rtz rdn rup rmm dyn" });
    let second = if random.u8(..10) == 0 { "fa1" } else { "ft11" };
    let mut name = |names| one_for(variant, random, names);
    let text = match kind {
        0 => format!("fcvt.{own}.{other} fa0, fa1, {mode}"),
        1..7 => format!("{}.{own} fa0, fa1, {second}, {mode}", name(["fadd fsub fmul fdiv", ""])),
        7..10 => {
            let name = name(["fmadd fmsub fnmsub fnmadd", ""]);
            format!("{name}.{own} fa0, fa1, {second}, fs2, {mode}")
        }
        10 => format!("fsqrt.{own} fa0, fa1, {mode}"),
        11 | 12 => {
            format!("{}.{own} fa0, fa1, {second}", name(["fsgnj fsgnjn fsgnjx fmin fmax", ""]))
        }
        13 => format!("{}.{own} a0, fa1, {second}", name(["feq flt fle", ""])),
        14 => format!("fcvt.{}.{own} a0, fa1, {mode}", name(["w wu", "l lu"])),
        15 => format!("fcvt.{own}.{} fa0, a0, {mode}", name(["w wu", "l lu"])),
        16 => format!("fclass.{own} a0, fa1"),
        _ => name([
            "fmv.x.w@a0,fa1 fmv.w.x@fa0,a0 flw@fa0,4(a1) fsw@fa1,4(s0);fld@fa0,0(s0) \
             fscsr@a0,a0 fsflags@a0,a0 fsrm@a0,a0",
            "fmv.x.d@a0,fa1 fmv.d.x@fa0,a0",
        ])
        .replace('@', " "),
    };
    let run = format!("{operands}; li a0, {value}; li t0, {control}; fscsr t0; {text}");
    let remark = format!("# {}", run.replace('\n', ";"));
    [
        format!("{run}; fsd fa0, 0(s0); lw tp, 0(s0); xor tp, tp, a0"),
        format!("lw tp, 4(s0) {remark}"),
        format!("frcsr tp {remark}"),
    ]
}

pub fn steps(variant: Variant, seed: u64, length: usize) -> Vec<String> {
    let random = &mut Rng::with_seed(seed);
    // Switch the unit on, and see that its first use marks it as dirty.
    let start = "li t0, 0x2000; csrs mstatus, t0; fmv.w.x fa0, zero
                 csrr tp, mstatus; sltz t0, tp; srli tp, tp, 12; andi tp, tp, 6; or tp, tp, t0";
    let rest = (0..length).flat_map(|_| instruction(variant, random));
    [start.to_owned()].into_iter().chain(rest).collect()
}
