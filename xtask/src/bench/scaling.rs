//! Whether a protected build grows faster than the plain one, on generated programs.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use memloom_testkit::{Memloom, Tool};

use super::report::Table;
use crate::workspace::fresh_directory;

const FACTOR: usize = 10;

struct Shape {
    name: &'static str,
    count: usize,
    source: fn(usize) -> String,
    /// GCC compiles it beforehand, so that only the link is timed, which does all the weaving.
    is_prebuilt: bool,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "many functions", count: 150, source: many_functions, is_prebuilt: false },
    Shape { name: "one function", count: 400, source: one_function, is_prebuilt: false },
    Shape { name: "initial data", count: 300_000, source: initial_data, is_prebuilt: false },
    Shape { name: "an object from GCC", count: 150, source: many_functions, is_prebuilt: true },
];

fn statement(number: usize) -> String {
    let [a, b, c] = [7, 11, 13].map(|step| number * step % 97);
    format!("if (p[{a}] > {number}) p[{b}] += q[p[{c}] & 63]; else q[{a}] ^= p[{c}] + {number};\n")
}

fn with_main(functions: String) -> String {
    format!("{functions}int cells[128];\nint main(void) {{ first(cells, cells + 8); }}\n")
}

fn many_functions(count: usize) -> String {
    let mut text = "void f0(int *p, int *q) {}\n".to_owned();
    for number in 1..=count {
        let body: String = (8 * number..8 * number + 8).map(statement).collect();
        let head = format!("__attribute__((noinline)) void f{number}(int *p, int *q)");
        let _ = writeln!(text, "{head} {{ {body} f{}(q, p); }}", number - 1);
    }
    with_main(format!("{text}#define first f{count}\n"))
}

fn one_function(count: usize) -> String {
    let body: String = (0..count).map(statement).collect();
    with_main(format!("__attribute__((noinline)) void first(int *p, int *q) {{ {body} }}\n"))
}

fn initial_data(bytes: usize) -> String {
    let letters: String = (0..bytes).map(|at| char::from(b'a' + (at * at % 26) as u8)).collect();
    format!(
        "char text[] = \"{letters}\";\nint main(int count, char **_) {{ return text[count]; }}\n"
    )
}

/// CPU seconds, and the MiB of the largest process.
type Cost = [f64; 2];

fn build(memloom: &Memloom, input: &Path, flags: &[&str]) -> Result<Cost> {
    let compiler = memloom.cc().args(["-O2", "-w"]).args(flags).arg(input).arg("-o");
    let command = compiler.arg(input.with_extension("elf")).to_string();
    let timed = Tool::new("time").args(["--format=%U %S %M", "sh", "-c", &command]);
    let figures = timed.succeed()?.stderr;
    let figures = figures.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok([figures[0] + figures[1], figures[2] / 1024.0])
}

pub fn run(memloom: &Memloom) -> Result<()> {
    let directory = fresh_directory("bench-scaling")?;
    let mut rows = Vec::new();
    for shape in &SHAPES {
        let costs = |count: usize| -> Result<[Cost; 2]> {
            let mut input = directory.join("program.c");
            std::fs::write(&input, (shape.source)(count))?;
            if shape.is_prebuilt {
                let gcc = Tool::new("riscv64-unknown-elf-gcc").current_dir(&directory);
                gcc.args(["-march=rv32imac", "-mabi=ilp32", "-O1", "-c"]).arg(&input).succeed()?;
                input.set_extension("o");
            }
            Ok([build(memloom, &input, &[])?, build(memloom, &input, &["--policy=duplicate"])?])
        };
        // The first build fills the cache.
        costs(1)?;
        rows.push((shape.name, costs(shape.count)?, costs(FACTOR * shape.count)?));
    }
    let mut table = Table::new("program", rows, |row| row.0);
    for (build, name) in ["plain", "protected"].into_iter().enumerate() {
        table.amount(&format!("{name}, s"), 2, |(_, small, _)| small[build][0]);
        table.ratio("at ten times", |(_, small, large)| large[build][0] / small[build][0]);
        table.amount("MiB at ten times", 0, |(_, _, large)| large[build][1]);
    }
    table.print();
    Ok(())
}
