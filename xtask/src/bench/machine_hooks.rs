//! What a small hook costs at the machine level, and that it sees all of a real program's accesses.

use std::path::Path;

use anyhow::{Result, ensure};
use memloom_testkit::{Elf, Memloom};

use super::report::{geometric_mean, markdown};
use super::{FLAGS, Options, simulate};
use crate::workspace::fresh_directory;

const DIGEST: &str = "#include <memloom.h>
struct { uint32_t count, digest; } so_far;
static void add(const void *address) { so_far.count++, so_far.digest = 33 * so_far.digest ^ (uintptr_t)address; }
void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { add(address); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { add(address); }
";

/// Cuts out what lies between the first access of `main` itself and its last.
const WINDOW: &str = r#"#include <memloom.h>
#include <stdio.h>
ML_HOOK_ONLY("function:main");
extern struct seen { uint32_t count, digest; } so_far;
static struct seen in_main;
static int has_begun;
static void mark(void) { in_main = so_far = has_begun++ ? so_far : in_main; }
void ml_on_load(const void *address, size_t size, uint64_t value, const ml_site *site) { mark(); }
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { mark(); }
__attribute__((destructor)) static void print(void) { printf("%lu %lu", (long)in_main.count, (long)in_main.digest); }
"#;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-machine-hooks")?;
    let mut flags = Vec::from(FLAGS.map(str::to_owned));
    flags.push("--hook-level=machine".to_owned());
    for (name, text) in [("window.c", WINDOW), ("digest.c", DIGEST)] {
        std::fs::write(directory.join(name), text)?;
        flags.push(format!("--policy={}", directory.join(name).display()));
    }
    let titles = ["Workload", "Accesses", "Instructions", "Added for each access"];
    let (mut rows, mut ratios) = (Vec::new(), Vec::new());
    for workload in options.workloads() {
        eprintln!("Measuring {}", workload.name);
        let directory = directory.join(workload.name);
        let plain = workload.build(memloom, &FLAGS, &directory.join("plain"))?.program;
        let hooked = workload.build(memloom, &flags, &directory.join("hooked"))?.program;
        let (before, expected) = simulate(&plain, &Elf::read(&plain)?)?;
        let (after, output) = simulate(&hooked, &Elf::read(&hooked)?)?;
        let (count, digest) = accesses_in_main(&plain)?;
        let expected = format!("{expected}{count} {digest}");
        ensure!(output == expected, "{} printed\n{output}\nand not\n{expected}", workload.name);
        let [before, after] = [before, after].map(|outcome| outcome.program.instructions as f64);
        rows.push(vec![
            workload.name.to_owned(),
            count.to_string(),
            format!("{:.2}", after / before),
            format!("{:.1}", (after - before) / f64::from(count)),
        ]);
        ratios.push(after / before);
    }
    println!("\n## A counter and a digest of all addresses, which equal the plain build's\n");
    println!("{}\ngeometric mean: {:.2}", markdown(titles, rows), geometric_mean(&ratios));
    Ok(())
}

/// What the two policies compute, from the simulator's log of the plain program.
fn accesses_in_main(program: &Path) -> Result<(u32, u32)> {
    let main = Elf::read(program)?.symbol("main")?;
    let (mut so_far, mut in_main) = (None::<(u32, u32)>, (0, 0));
    crate::accesses::for_each(program, |pc, access| {
        if main.contains(&pc) {
            in_main = *so_far.get_or_insert_default();
        }
        so_far =
            so_far.map(|(count, digest)| (count + 1, digest.wrapping_mul(33) ^ access.address));
    })?;
    Ok(in_main)
}
