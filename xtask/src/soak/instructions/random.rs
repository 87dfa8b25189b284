//! Random instructions, and a program of near misses: their expressions again, with other types,
//! swapped operands and other constants. Whatever fusion takes for a match must then compute the same.

use fastrand::Rng;

const INSTRUCTIONS: u32 = 24;
const VARIANTS: u32 = 8;
const TYPES: [&str; 8] =
    ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];
const CONSTANTS: [i64; 12] = [1, 2, 3, 7, 15, 16, 31, 255, 65535, -1, -16, -17];
/// None has undefined behaviour under `-fwrapv`.
const OPERATIONS: [&str; 14] = [
    "X + Y",
    "X + Y",
    "X - Y",
    "X * Y",
    "X & Y",
    "X | Y",
    "X ^ Y",
    "X << (Y & 31)",
    "X >> (Y & 31)",
    "X < Y",
    "MIN(X, Y)",
    "__builtin_rotateleft32(X, Y)",
    "__builtin_rotateright32(X, Y)",
    "__builtin_rotateleft16(X, Y)",
];
const PRELUDE: &str = "#pragma clang diagnostic ignored \"-Weverything\"\n#include <memloom.h>\n\
    #define MIN(x, y) (x) < (y) ? (x) : (y)\n";
const MAIN: &str = "#include <stdio.h>\n\
    static const int64_t inputs[] = {0, 1, -1, 5, 127, 128, -32768, 0x7fffffff, 0x89abcdef, -0x123456789abcdef};\n\
    int main(void) {\n\
      for (unsigned f = 0; f < sizeof all / sizeof *all; f++) {\n\
        uint64_t sum = 0;\n\
        for (int i = 0; i < 100; i++) sum = sum * 1000003 + all[f](inputs[i / 10], inputs[i % 10]);\n\
        printf(\"%u %llx\\n\", f, (unsigned long long)sum);\n\
      }\n\
    }\n";

enum Expression {
    Variable(&'static str),
    Immediate,
    Constant(i64),
    Cast(&'static str, Box<Self>),
    Operation(&'static str, Box<[Self; 2]>),
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Expression {
    fn random(random: &mut Rng, depth: u32) -> Self {
        match (depth, random.u32(..8)) {
            (0, 0..=2) => Self::Variable("A"),
            (0, 3..=4) => Self::Variable("b"),
            (0, 5..=6) => Self::Immediate,
            (0, _) => Self::Constant(pick(random, &CONSTANTS)),
            (_, 0) => Self::Cast(pick(random, &TYPES), Self::random(random, depth).into()),
            _ => {
                let depths = [depth - 1, random.u32(..depth)];
                let operands = depths.map(|depth| Self::random(random, depth));
                Self::Operation(pick(random, &OPERATIONS), operands.into())
            }
        }
    }

    /// `changes` says at each part whether to alter it.
    fn write(&self, immediate: &str, changes: &mut dyn FnMut() -> Option<Rng>) -> String {
        match (self, changes()) {
            (Self::Variable(name), _) => (*name).to_owned(),
            (Self::Immediate, None) => immediate.to_owned(),
            (Self::Constant(number), None) => format!("({number})"),
            (Self::Immediate | Self::Constant(_), Some(mut random)) => {
                format!("({})", pick(&mut random, &CONSTANTS))
            }
            (Self::Cast(to, inner), change) => {
                let to = change.map_or(*to, |mut random| pick(&mut random, &TYPES));
                format!("({to}){}", inner.write(immediate, changes))
            }
            (Self::Operation(text, operands), change) => {
                let mut parts = operands.each_ref().map(|it| it.write(immediate, changes));
                change.inspect(|_| parts.reverse());
                format!("({})", text.replace('X', &parts[0]).replace('Y', &parts[1]))
            }
        }
    }
}

pub fn policy_and_program(seed: u32, is_64_bit: bool) -> (String, String) {
    let random = &mut Rng::with_seed(seed.into());
    let in_a_register = &TYPES[..if is_64_bit { 8 } else { 6 }];
    let (mut policy, mut program, mut names) =
        (PRELUDE.to_owned(), PRELUDE.to_owned(), String::new());
    for index in 0..INSTRUCTIONS {
        let depth = random.u32(1..=3);
        let expression = Expression::random(random, depth);
        let types = [(); 3].map(|()| pick(random, in_a_register));
        let ([first, second, result], is_in_memory) = (types, index % 3 == 0);
        let first_operand = if is_in_memory { "(*p)" } else { "a" };
        let body = expression.write("n", &mut || None).replace('A', first_operand);
        let (function, target) = if is_in_memory {
            (format!("void i{index}({first} *p, {second} b, int n) {{ *p = {body}; }}"), "rd=0")
        } else {
            (format!("{result} i{index}({first} a, {second} b, int n) {{ return {body}; }}"), "rd")
        };
        let (sign, high, low) = (pick(random, &['s', 'u']), index / 8, index % 8);
        policy += &format!(
            "static {function}\nML_INSTRUCTION(i{index}, \
             \"{target} rs1 rs2 {sign}imm[31..27] 26..25={high} 14..12={low} 6..0=0x5b\");\n"
        );
        for variant in 0..VARIANTS {
            let [first, second, result] = types.map(|it| {
                if random.u32(..VARIANTS * 2) < variant { pick(random, &TYPES) } else { it }
            });
            let immediate = format!("({})", random.i32(-18..34));
            let body = expression
                .write(&immediate, &mut || {
                    (random.u32(..VARIANTS * 4) < variant).then(|| random.fork())
                })
                .replace('A', first_operand);
            let name = format!("f{index}_{variant}");
            let (function, call) = if is_in_memory {
                (
                    format!("void {name}({first} *p, {second} b) {{ *p = {body}; }}"),
                    format!("{first} m = a; {name}(&m, b); return m;"),
                )
            } else {
                (
                    format!("{result} {name}({first} a, {second} b) {{ return {body}; }}"),
                    format!("return {name}(a, b);"),
                )
            };
            program += &format!(
                "__attribute__((noinline)) {function}\nuint64_t call_{name}(int64_t a, int64_t b) {{ {call} }}\n"
            );
            names += &format!("call_{name}, ");
        }
    }
    (policy, format!("{program}uint64_t (*all[])(int64_t, int64_t) = {{{names}}};\n{MAIN}"))
}
