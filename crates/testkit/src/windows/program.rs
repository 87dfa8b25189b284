//! Random sequences of accesses to a random record.
//!
//! A program has no undefined behaviour under `-fno-strict-aliasing`, and prints nothing unspecified:
//! arithmetic is unsigned, no NaN is computed with, and padding is never read as a value of its own
//! after a copy that could have left it out.

use super::layout::{self, Part, Record, Type};
use fastrand::Rng;
use std::fmt::Write;

const PRELUDE: &str = r#"#include <memloom.h>
#include <stdio.h>
#include <string.h>
#define WINDOW ML_WINDOW("bank")
#define BITS(x) ({ __auto_type value = (x); uint64_t bits = 0; memcpy(&bits, &value, sizeof value); bits; })
static uint64_t mix(uint64_t a, uint64_t b) { return (a ^ b ^ a >> 29) * 0x9e3779b97f4a7c15; }
static _Alignas(8) unsigned char outside[64];
static volatile unsigned beacon;
__attribute__((noinline)) static uint64_t digest(const void *start, size_t size) {
  uint64_t sum = 0;
  for (const unsigned char *at = start; size--; at++) sum = mix(sum, *at);
  return sum;
}
__attribute__((noinline)) static void scramble(void *start, size_t size, uint64_t state) {
  for (unsigned char *at = start; size--; at++) *at = (state = mix(state, size + 1)) >> 56;
}
"#;

/// One C file with a program for each seed, on a bank named `bank` of `room` bytes. It prints a line
/// for each. With `-DDETACHED` the window functions get a null pointer, so memory cannot serve them.
pub fn source(seeds: &[u32], room: usize) -> String {
    let mut text = PRELUDE.to_owned();
    text +=
        "#ifdef DETACHED\n#define GIVEN(memory) 0\n#else\n#define GIVEN(memory) memory\n#endif\n";
    for &seed in seeds {
        let (mut random, name) = (Rng::with_seed(seed.into()), format!("p{seed}"));
        let record = layout::generate(&mut random, &name, room, &mut text);
        Program { random, name, record, text: &mut text, functions: 0 }.write(seed);
    }
    text += "int main(void) {\n";
    seeds.iter().for_each(|seed| _ = writeln!(text, "  p{seed}_run();"));
    text + "}\n"
}

struct Program<'a> {
    random: Rng,
    name: String,
    record: Record,
    /// Takes whole functions, so a callee comes before its caller.
    text: &'a mut String,
    functions: usize,
}

fn is_integer(part: &Part) -> bool {
    matches!(part.of, Type::Integer(_) | Type::BitField)
}

impl Program<'_> {
    fn write(mut self, seed: u32) {
        let entry = self.function(" WINDOW", 3, 6..16);
        let (name, record) = (&self.name, &self.record.name);
        _ = writeln!(
            self.text,
            r#"__attribute__((noinline)) static void {name}_run(void) {{
  static {record} memory;
  uint64_t s = {seed};
  scramble(outside, sizeof outside, s);
  scramble(&memory, sizeof memory, s);
  ml_window_load("bank", &memory, sizeof memory);
  for (unsigned round = 0; round < 4; round++)
    s = mix(s, {entry}(GIVEN(&memory), mix(s, beacon)));
  ml_window_store("bank", &memory, sizeof memory);
  printf("{seed} %08x %08x %08x\n", (unsigned)(s >> 32), (unsigned)(digest(&memory, sizeof memory) >> 32),
         (unsigned)(digest(outside, sizeof outside) >> 32));
}}"#
        );
    }

    /// Returns its name.
    fn function(&mut self, mark: &str, depth: u32, length: std::ops::Range<usize>) -> String {
        let body: String = (0..self.random.usize(length))
            .map(|_| format!("  {}\n", self.statement(depth)))
            .collect();
        self.functions += 1;
        let name = format!("{}_f{}", self.name, self.functions);
        let attribute = if self.random.bool() { "__attribute__((noinline)) " } else { "" };
        let record = &self.record.name;
        _ = writeln!(
            self.text,
            "{attribute}static uint64_t {name}({record} *p{mark}, uint64_t s) {{\n{body}  return s;\n}}"
        );
        name
    }

    fn pick(&mut self, suits: impl Fn(&Part) -> bool) -> Option<Part> {
        let suitable: Vec<&Part> = self.record.parts.iter().filter(|part| suits(part)).collect();
        self.random.choice(suitable).cloned()
    }

    fn integer(&mut self) -> String {
        format!("p->{}", self.pick(is_integer).expect("the first member is one").path)
    }

    fn condition(&mut self) -> String {
        format!("s >> {} & 1", self.random.u8(30..64))
    }

    fn value(&mut self) -> String {
        match self.random.u8(..6) {
            0 => self.random.u8(..40).to_string(),
            1 => format!("s >> {}", self.random.u8(..40)),
            2 => format!("(uint64_t){} + {}", self.integer(), self.integer()),
            3 => {
                let (condition, yes, no) = (self.condition(), self.integer(), self.integer());
                format!("{condition} ? (uint64_t){yes} : (uint64_t){no}")
            }
            _ => self.integer(),
        }
    }

    fn block(&mut self, depth: u32) -> String {
        let statements: Vec<_> = (0..self.random.u8(1..4)).map(|_| self.statement(depth)).collect();
        format!("{{ {} }}", statements.join(" "))
    }

    fn statement(&mut self, depth: u32) -> String {
        loop {
            let found = match self.random.u8(..if depth == 0 { 3 } else { 4 }) {
                0 => Some(self.on_integers()),
                1 => self.on_bytes(),
                2 => self.on_parts(),
                _ => Some(self.control(depth - 1)),
            };
            if let Some(statement) = found {
                return statement;
            }
        }
    }

    fn on_integers(&mut self) -> String {
        let (target, value) = (self.integer(), self.value());
        match self.random.u8(..5) {
            0 | 1 => format!("s = mix(s, {value});"),
            2 => format!("{target} = {value};"),
            _ => {
                let operator = ["+", "-", "^", "|", "&", "*"][self.random.usize(..6)];
                format!("{target} {operator}= (uint64_t)({value});")
            }
        }
    }

    /// At any offset, whatever the members are.
    fn on_bytes(&mut self) -> Option<String> {
        let size = format!("({} % sizeof *p + 1)", self.random.u8(..24));
        let mut place =
            || format!("(char *)p + {} % (sizeof *p - {size} + 1)", self.random.u16(..999));
        let (first, second, memory) =
            (place(), place(), format!("outside + {}", self.random.u8(..32)));
        Some(match self.random.u8(..9) {
            0 => format!("memmove({first}, {second}, {size});"),
            1 => format!("memcpy({first}, {memory}, {size});"),
            2 => format!("memcpy({memory}, {first}, {size});"),
            3 => format!("memset({first}, {}, {size});", self.value()),
            4 => format!(
                "s += *(volatile unsigned char *)({first}), *(volatile char *)({second}) = s;"
            ),
            5 => format!(
                "s = mix(s, (memcmp({first}, {second}, {size}) > 0) + !memcmp({memory}, {first}, 1));"
            ),
            6 => format!("s = mix(s, memcmp({memory}, {first}, {size}) < 0);"),
            _ => return None,
        })
    }

    fn on_parts(&mut self) -> Option<String> {
        let part = self.pick(|part| part.of != Type::BitField)?;
        let other = self.pick(|other| other.of == part.of)?;
        let (of, [first, second]) =
            (part.of.name(), [&part, &other].map(|it| format!("p->{}", it.path)));
        let can_point = !part.is_packed && !other.is_packed;
        let (condition, value) = (self.condition(), self.value());
        Some(match (&part.of, self.random.u8(..3)) {
            (Type::Integer(_), _) if can_point => format!(
                "{{ {of} *q = {condition} ? &{first} : &{second}; *q ^= s; s = mix(s, *q); }}"
            ),
            (Type::Float(_), 0) => format!("s = mix(s, BITS({first}));"),
            (Type::Float(_), 1) => format!("{{ {of} x = {second}; {first} = x; }}"),
            (Type::Float(_), _) => format!(
                "{first} = ({of})(uint16_t)s; {first} = {first} * 0.5f + (int8_t)({value}); s += (int32_t){first};"
            ),
            (Type::Record(_), 0) => format!("memset(&{first}, 0, sizeof {first});"),
            // The language lets an assignment skip padding, but clang copies the whole record.
            (Type::Record(_), _) => format!("{{ {of} x = {second}; s++; {first} = x; }}"),
            (&Type::Array(ref element, length), choice)
                if matches!(**element, Type::Integer(_)) =>
            {
                match choice {
                    0 if can_point => format!(
                        "for ({of} *q = {first}; q != {first} + {length}; q++) s = mix(s, (*q ^= s));"
                    ),
                    1 => format!(
                        "for (int i = 0; i < {length}; i++) {{ {of} x = {first}[i]; s = mix(s, x); if ({condition}) break; }}"
                    ),
                    _ => format!(
                        "for (int i = 0; i < {length}; i++) {first}[i] += (uint64_t){second}[{length} - 1 - i] + i;"
                    ),
                }
            }
            _ => return None,
        })
    }

    fn control(&mut self, depth: u32) -> String {
        match self.random.u8(..8) {
            0 | 1 => {
                format!(
                    "if ({}) {} else {}",
                    self.condition(),
                    self.block(depth),
                    self.block(depth)
                )
            }
            2 | 3 => format!("for (unsigned n = s >> 62; n; n--) {}", self.block(depth)),
            4 => {
                let case = |number| format!("case {number}: s ^= {}; break; ", self.integer());
                let cases: String = (0..6).map(case).collect();
                format!("switch (s >> 61) {{ {cases}default: {} }}", self.block(depth))
            }
            5 => format!("s = {}(p, s);", self.function("", depth, 1..5)),
            6 => format!("s = {}(p, s);", self.function(" WINDOW", depth, 1..5)),
            _ => format!("if ({}) return s; s += digest(outside, 3) + beacon;", self.condition()),
        }
    }
}
