//! The instructions that a context adds: in memloom's register, in a reserved one, and in a
//! thread-local variable.
//!
//! All builds start from the same optimised IR, and give each call `3 * current + line`. The two
//! others are put into that IR as a careful programmer would: a function that calls reads the
//! variable once, sets it before each call, and puts it back before it returns.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Elf, Memloom, Platform, Tool, Workload};
use rayon::prelude::*;

use super::Options;
use super::report::Table;
use crate::workspace::fresh_directory;

const POLICY: &str = "#include <memloom.h>
uintptr_t ml_next_context(uintptr_t current, const ml_site *call) { return 3 * current + call->line; }
";
const VARIABLE: &str = "_Thread_local unsigned long context_variable;\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Plain,
    Memloom,
    ThreadLocal,
    Reserved,
}

/// clang can reserve no register on x86-64.
const PLATFORMS: [(Platform, &[Way]); 2] = [
    (Platform::Rv32, &[Way::Plain, Way::Memloom, Way::ThreadLocal, Way::Reserved]),
    (Platform::X86_64, &[Way::Plain, Way::Memloom, Way::ThreadLocal]),
];

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-context")?;
    std::fs::write(directory.join("policy.c"), POLICY)?;
    std::fs::write(directory.join("variable.c"), VARIABLE)?;
    for (platform, ways) in PLATFORMS {
        let mut rows = Vec::new();
        for workload in options.workloads() {
            let counts = measure(memloom, workload, platform, ways, &directory)?;
            eprintln!("{} on {platform:?}: {counts:?}", workload.name);
            rows.push((workload.name, counts));
        }
        let mut table = Table::new("workload", rows, |row| row.0);
        table.amount("plain, millions", 1, |(_, counts)| counts[0] / 1e6);
        for (index, way) in ways.iter().enumerate().skip(1) {
            table.with_mean(&format!("{way:?}"), 4, |(_, counts)| counts[index] / counts[0]);
        }
        println!("\n## Instructions on {platform:?} at -O2");
        table.print();
    }
    Ok(())
}

fn measure(
    memloom: &Memloom,
    workload: &Workload,
    platform: Platform,
    ways: &[Way],
    top: &Path,
) -> Result<Vec<f64>> {
    let directory = top.join(format!("{}-{platform:?}", workload.name));
    std::fs::create_dir_all(&directory)?;
    let compiler = || memloom.cc().args(platform.flags()).args(["-O2", "-w"]);
    let (flags, mut sources) = (workload.library_flags()?, workload.library_sources()?);
    sources.push(workload.driver());
    let optimise = |source: &PathBuf| {
        // Valgrind reads no DWARF 5.
        let as_text =
            ["-std=gnu23", "-gdwarf-4", "-gline-tables-only", "-S", "-emit-llvm", "-o", "-"];
        Ok(compiler().args(&flags).args(as_text).arg(source).succeed()?.stdout)
    };
    let modules: Vec<String> = sources.par_iter().map(optimise).collect::<Result<_>>()?;

    let build_and_run = |&way: &Way| {
        let mut compiler = compiler().args(["-Xclang", "-disable-llvm-passes"]);
        for (index, module) in modules.iter().enumerate() {
            let file = directory.join(format!("{way:?}-{index}.ll"));
            std::fs::write(&file, instrument(module, way, platform)?)?;
            compiler = compiler.arg(file);
        }
        compiler = match way {
            Way::Memloom => compiler.arg("--policy").arg(top.join("policy.c")),
            Way::ThreadLocal => compiler.arg(top.join("variable.c")),
            Way::Plain | Way::Reserved => compiler,
        };
        let program = directory.join(format!("{way:?}.elf"));
        compiler.args(["-lm", "-o"]).arg(&program).succeed()?;
        count(&program, platform)
    };
    let runs: Vec<(u64, String)> = ways.par_iter().map(build_and_run).collect::<Result<_>>()?;
    for (way, (_, output)) in ways.iter().zip(&runs) {
        ensure!(*output == runs[0].1, "{way:?} in {} printed\n{output}", directory.display());
    }
    Ok(runs.into_iter().map(|(instructions, _)| instructions as f64).collect())
}

fn count(program: &Path, platform: Platform) -> Result<(u64, String)> {
    if platform == Platform::Rv32 {
        let (outcome, output) = super::simulate(program, &Elf::read(program)?)?;
        return Ok((outcome.program.instructions, output));
    }
    let counter = ["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"];
    let output = Tool::new("valgrind").args(counter).arg(program).succeed()?;
    let line = output.stderr.lines().find_map(|line| line.split_once("refs:"));
    let number = line.with_context(|| format!("no count in {output}"))?.1.trim().replace(',', "");
    Ok((number.parse()?, output.stdout))
}

fn instrument(module: &str, way: Way, platform: Platform) -> Result<String> {
    let word = if platform == Platform::Rv32 { "i32" } else { "i64" };
    // A write has `VALUE` in the place of what it writes.
    let (read, write, declarations) = match way {
        Way::Plain | Way::Memloom => return Ok(module.to_owned()),
        Way::ThreadLocal => (
            format!("load {word}, ptr @context_variable"),
            format!("store {word} VALUE, ptr @context_variable"),
            format!("@context_variable = external dso_local thread_local(localexec) global {word}"),
        ),
        Way::Reserved => (
            format!("call {word} @llvm.read_register.{word}(metadata !{{!\"s11\"}})"),
            format!("call void @llvm.write_register.{word}(metadata !{{!\"s11\"}}, {word} VALUE)"),
            String::new(),
        ),
    };
    let features = "\"target-features\"=\"";
    let reserved = if way == Way::Reserved { "+reserve-x27," } else { "" };
    let module = module.replace(features, &format!("{features}{reserved}"));
    let lines: HashMap<&str, &str> = (module.lines())
        .filter_map(|text| {
            let (node, rest) = text.split_once(" = ")?;
            Some((node, rest.split_once("!DILocation(line: ")?.1.split(',').next()?))
        })
        .collect();
    let is_call = |text: &&str| {
        (text.contains(" call ") && text.starts_with("  "))
            && !text.contains("@llvm.")
            && !text.contains(" asm ")
    };
    let mut result = String::new();
    for part in module.split_inclusive("\n}\n") {
        let calls = part.lines().any(|text| is_call(&text));
        for (index, text) in part.lines().enumerate() {
            if is_call(&text) {
                let node = text.split("!dbg ").nth(1).and_then(|rest| rest.split(',').next());
                let line = node.and_then(|node| lines.get(node)).unwrap_or(&"0");
                writeln!(result, "  %tripled.{index} = mul {word} %context, 3")?;
                writeln!(result, "  %next.{index} = add {word} %tripled.{index}, {line}")?;
                writeln!(result, "  {}", write.replace("VALUE", &format!("%next.{index}")))?;
            } else if calls && text.starts_with("  ret ") {
                writeln!(result, "  {}", write.replace("VALUE", "%context"))?;
            }
            writeln!(result, "{text}")?;
            if calls && text.starts_with("define ") {
                writeln!(result, "  %context = {read}")?;
            }
        }
    }
    Ok(result + &declarations + "\n")
}
