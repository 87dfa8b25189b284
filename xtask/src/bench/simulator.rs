//! The simulator against QEMU: that they agree, how fast each runs, and how fast each injects.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use memloom_testkit::{DEMO, Elf, Memloom, Qemu, Workload, repository_root};
use nix::sys::resource::UsageWho;

use super::build_time::{cpu_seconds_of, cpu_seconds_of_children};
use super::report::{geometric_mean, markdown};
use super::{FLAGS, Options, TIMING_ROUNDS};
use crate::variant::Variant;
use crate::workspace::fresh_directory;

/// The name that [`Qemu`] gives every program. Its length shows in the count of instructions.
const NAME: &str = "program";
/// The larger number only where the smaller has shown [`AFFORDABLE_RATE`].
const PLAIN_SAMPLES: [u32; 2] = [1000, 20_000];
const AFFORDABLE_RATE: f64 = 200.0;
const PROTECTED_SAMPLES: u32 = 200_000;
const QEMU_EXPERIMENTS: u32 = 20;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("bench-simulator")?;
    let counter = directory.join("counter.o");
    let source = repository_root().join("xtask/src/bench/counter.c");
    memloom.cc().args(["-O2", "-c", "-o"]).args([&counter, &source]).succeed()?;
    let counter = format!("-Wl,{}", counter.display());
    let common = [FLAGS[0], "-Wno-unused-command-line-argument", &counter];

    let mut variants = vec![Variant::plain()];
    variants.extend(Variant::protected(&["duplicate"], &["split"]));
    let workloads = Vec::from_iter([DEMO].into_iter().chain(options.workloads().iter().copied()));
    let rounds = if options.quick { 1 } else { TIMING_ROUNDS };
    let (mut speeds, mut rates, mut long_ratios) = (Vec::new(), Vec::new(), Vec::new());
    for (index, workload) in workloads.iter().enumerate() {
        for variant in &variants {
            let name = format!("{} {}", workload.name, variant.name);
            eprintln!("Measuring {name}");
            let program =
                build(memloom, workload, &variant.flags(&common), &directory.join(&name))?;
            let instructions = agreed_instructions(memloom, &program)?;
            let [own, qemu] = run_times(memloom, &program, rounds)?;
            long_ratios.extend((index != 0).then_some(qemu / own));
            let times = [own, qemu].map(|seconds| format!("{:.0}", 1e3 * seconds));
            let ratio = format!("{:.2}", qemu / own);
            speeds.push([
                name.clone(),
                instructions.to_string(),
                times[0].clone(),
                times[1].clone(),
                ratio,
            ]);
            if index == 0 || index + 1 == workloads.len() || variant.is_plain() {
                rates.extend(campaign_rates(memloom, &program, &name, variant.is_plain())?);
            }
        }
    }
    print(
        ["program", "instructions, on both", "simulator, ms", "QEMU, ms", "speed, to QEMU's"],
        &speeds,
    );
    println!(
        "Without the demo, the speed is {:.2} of QEMU's in the geometric mean.",
        geometric_mean(&long_ratios)
    );
    print(["campaign", "experiments", "a second", "on QEMU", "times as many"], &rates);
    Ok(())
}

fn print(titles: [&str; 5], rows: &[[String; 5]]) {
    println!("\n{}", markdown(titles, rows.iter().map(|row| row.to_vec())));
}

fn build(
    memloom: &Memloom,
    workload: &Workload,
    flags: &[String],
    directory: &Path,
) -> Result<PathBuf> {
    let program = directory.join(NAME);
    std::fs::rename(workload.build(memloom, flags, directory)?.program, &program)?;
    Ok(program)
}

/// The program prints the core's own count last.
fn agreed_instructions(memloom: &Memloom, program: &Path) -> Result<u64> {
    let expected = Qemu::new(program).with_instruction_clock().succeed()?;
    let output = memloom.command().arg("run").arg(program).succeed()?;
    output.expect_same_as(&expected)?;
    Ok(output.stdout.lines().last().unwrap_or_default().parse()?)
}

/// Of this process too, which drives QEMU.
fn cpu_seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let now = || anyhow::Ok(cpu_seconds_of(UsageWho::RUSAGE_SELF)? + cpu_seconds_of_children()?);
    let before = now()?;
    work()?;
    Ok(now()? - before)
}

/// In the simulator, and on QEMU at its fastest: without counting instructions.
fn run_times(memloom: &Memloom, program: &Path, rounds: usize) -> Result<[f64; 2]> {
    let mut best = [f64::MAX; 2];
    for _ in 0..rounds {
        let tools = [memloom.command().arg("run").arg(program), Qemu::new(program).into_tool()];
        for (best, tool) in best.iter_mut().zip(tools) {
            *best = best.min(cpu_seconds(|| tool.succeed().map(drop))?);
        }
    }
    Ok(best)
}

/// Each experiment starts QEMU, stops it at `main`, flips a harmless bit and lets it finish. To
/// stop at a later time, or to wait for a run that hangs, would cost it more.
fn qemu_rate(program: &Path) -> Result<f64> {
    let (main, mut random) = (Elf::read(program)?.address("main")?, fastrand::Rng::with_seed(1));
    let mut finished = 0;
    let seconds = cpu_seconds(|| {
        for _ in 0..QEMU_EXPERIMENTS {
            let mut debugger = Qemu::new(program).debug()?;
            let stack = debugger.run_to(main)?.sp();
            debugger.flip_bit(stack - 1024, random.u32(..8 * 1024))?;
            finished += u32::from(debugger.finish()?.succeeded());
        }
        Ok(())
    })?;
    ensure!(finished == QEMU_EXPERIMENTS, "a flip in unused stack harmed {}", program.display());
    Ok(f64::from(QEMU_EXPERIMENTS) / seconds)
}

fn campaign_rates(
    memloom: &Memloom,
    program: &Path,
    name: &str,
    is_plain: bool,
) -> Result<Vec<[String; 5]>> {
    let qemu = qemu_rate(program)?;
    let sampled = |samples: u32| format!("--samples={samples}");
    let methods = match is_plain {
        true => PLAIN_SAMPLES.map(sampled),
        false => [sampled(PROTECTED_SAMPLES), "--exhaustive".to_owned()],
    };
    let mut rows = Vec::new();
    for method in methods {
        let title = if method == "--exhaustive" { "exhaustive" } else { "sampled" };
        let memory = if is_plain { "plain" } else { "protected" };
        let inject =
            memloom.command().args(["inject", "--json", "--threads=1", "--memory", memory]);
        let mut json = String::new();
        let seconds =
            cpu_seconds(|| inject.arg(method).arg(program).succeed().map(|it| json = it.stdout))?;
        let results: serde_json::Value = serde_json::from_str(&json)?;
        let counts =
            results["campaigns"][0]["tally"]["experiments"].as_object().into_iter().flatten();
        let experiments: u64 = counts.filter_map(|(_, count)| count.as_u64()).sum();
        let rate = experiments as f64 / seconds;
        let [own, ratio] = [rate, rate / qemu].map(|number| format!("{number:.0}"));
        rows.push([
            format!("{name}, {title}"),
            experiments.to_string(),
            own,
            format!("{qemu:.1}"),
            ratio,
        ]);
        if rate < AFFORDABLE_RATE {
            break;
        }
    }
    Ok(rows)
}
