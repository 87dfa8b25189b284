//! `memloom inject`: that its counts are right.

mod handling;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Elf, FAULT_STATUS, Status};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// So that start-up has little to encode.
const SMALL: &str = "-O2 -Wl,--defsym=__heap_size=0,--defsym=__stack_size=8K";
const ALL_MODELS: &str = "flip,burst3,stuck,misdirect,register,skip";
const DETECTING: [&str; 4] = ["duplicate", "complement", "address", "an"];

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        qemu_gives_the_same_outcomes,
        no_flip_in_protected_memory_survives,
        each_model_shows_what_a_codec_does_not_cover,
        samples_estimate_the_exhaustive_counts,
        only_fresh_cells_never_repeat,
        lockstep_changes_no_outcome,
        a_repair_does_not_show_on_the_hosts_clock,
    ];
    for (flags, models) in [
        ("", ALL_MODELS),
        ("-march=rv64imac_zcmp -Os", ALL_MODELS),
        ("--policy=duplicate", ALL_MODELS),
        ("--policy=correct", "flip,burst2,misdirect"),
        ("--policy=correct -DTIMED", "flip"),
        ("--policy=an --layout=interleaved -march=rv64imac", "flip"),
        ("--policy=duplicate -DINTERRUPTED", "flip,register,skip"),
        ("--policy=counter", "flip"),
        ("--policy=campaigns/blind.c", "flip,burst"),
        ("--policy=campaigns/fickle.c", "flip"),
    ] {
        let name = format!("campaigns::pruning_equals_brute_force {flags}");
        trials.push(crate::trial(name, move |sandbox| {
            expect_same_counts(
                sandbox,
                "tiny",
                flags,
                &format!("--model {models}"),
                "--brute-force",
            )
        }));
    }
    for flags in [
        "--policy=correct --layout=interleaved",
        "--policy=an",
        "--policy=campaigns/blind.c",
        "--policy=campaigns/fickle.c",
    ] {
        trials.push(crate::trial(
            format!("campaigns::shortcuts_change_no_count {flags}"),
            move |sandbox| {
                expect_same_counts(
                    sandbox,
                    "loops",
                    flags,
                    "--memory protected",
                    "--exhaustive --no-shortcuts",
                )
            },
        ));
    }
    trials.extend(handling::trials());
    trials
}

fn build(sandbox: &Sandbox, program: &str, flags: &str) -> Result<Elf> {
    sandbox.build(&format!("{SMALL} {flags} campaigns/{program}.c"), program)
}

fn campaigns(sandbox: &Sandbox, arguments: &str) -> Result<Vec<Value>> {
    let results: Value =
        serde_json::from_str(&sandbox.run(&format!("inject --json {arguments}"))?.stdout)?;
    results["campaigns"].as_array().filter(|all| !all.is_empty()).cloned().context("no campaign")
}

fn count(campaign: &Value, outcome: &str) -> u64 {
    campaign["outcomes"][outcome].as_u64().expect("every outcome has a count")
}

fn expect_same_counts(
    sandbox: &Sandbox,
    program: &str,
    flags: &str,
    which: &str,
    slowly: &str,
) -> Result<()> {
    build(sandbox, program, flags)?;
    let quick = campaigns(sandbox, &format!("{program} {which} --exhaustive"))?;
    let slow = campaigns(sandbox, &format!("{program} {which} {slowly}"))?;
    ensure!(quick.len() == slow.len());
    for (quick, slow) in quick.iter().zip(&slow) {
        let counts = |it: &Value| (it["outcomes"].clone(), it["tally"]["by_variable"].clone());
        ensure!(counts(quick) == counts(slow), "{quick}\nis not\n{slow}");
        ensure!(count(slow, "no_effect") < slow["space"].as_u64().unwrap_or(0), "{slow}");
    }
    Ok(())
}

fn lockstep_changes_no_outcome(sandbox: &Sandbox) -> Result<()> {
    for flags in ["-march=rv32imafdc", "-march=rv64imac_zcmp -Os"] {
        build(sandbox, "digests", flags)?;
        // Between so few faults the golden run goes on alone.
        for which in ["--samples 600 --model flip,register", "--samples 12 --model burst,register"]
        {
            let quick = campaigns(sandbox, &format!("digests {which}"))?;
            let slow = campaigns(sandbox, &format!("digests {which} --no-shortcuts"))?;
            for (quick, slow) in quick.iter().zip(&slow) {
                for part in ["experiments", "by_variable", "by_function", "examples"] {
                    ensure!(quick["tally"][part] == slow["tally"][part], "{quick}\nis not\n{slow}");
                }
                ensure!(count(slow, "silent") > 0, "{slow}");
            }
        }
    }
    Ok(())
}

fn a_repair_does_not_show_on_the_hosts_clock(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "timed", "--policy=correct")?;
    let [protected, plain] = &campaigns(sandbox, "timed --exhaustive --samples 9")?[..] else {
        anyhow::bail!("expected a campaign for each kind of memory");
    };
    ensure!(protected["method"] == "exhaustive" && plain["samples"] == 9, "{protected}\n{plain}");
    ensure!(protected["live"] == count(protected, "repaired"), "{protected}");
    Ok(())
}

/// Injects the examples of each outcome through QEMU's debugger.
fn qemu_gives_the_same_outcomes(sandbox: &Sandbox) -> Result<()> {
    let mut seen = std::collections::BTreeSet::new();
    for flags in ["", "--policy=duplicate", "--policy=correct"] {
        let main = build(sandbox, "tiny", flags)?.address("main")?;
        let qemu = || sandbox.qemu("tiny").uart_to(sandbox.path("uart"));
        let expected = qemu().succeed().and_then(|_| sandbox.read("uart"))?;
        let campaign = &campaigns(sandbox, "tiny --samples 40")?[0];
        for outcome in ["no_effect", "repaired", "detected", "silent"] {
            for id in
                campaign["tally"]["examples"][outcome].as_array().into_iter().flatten().step_by(2)
            {
                let fields: Vec<&str> = id.as_str().unwrap_or_default().split(':').collect();
                let mut debugger = qemu().debug()?;
                debugger.run_to(main)?;
                for _ in campaign["start"].as_u64().unwrap_or(0)..fields[1].parse()? {
                    debugger.step()?;
                }
                debugger.flip_bit(u32::from_str_radix(&fields[2][2..], 16)?, fields[3].parse()?)?;
                let agrees = match (debugger.finish()?.status, sandbox.read("uart")? == expected) {
                    (Status::Exited(FAULT_STATUS), _) => outcome == "detected",
                    (Status::Exited(0), true) => matches!(outcome, "no_effect" | "repaired"),
                    (status, _) => status == Status::Exited(0) && outcome == "silent",
                };
                ensure!(agrees, "on QEMU, {id} in the build with `{flags}` is not {outcome}");
                seen.insert(outcome);
            }
        }
    }
    ensure!(seen.len() == 4, "only {seen:?} were tried");
    Ok(())
}

fn no_flip_in_protected_memory_survives(sandbox: &Sandbox) -> Result<()> {
    let flips = |flags: &str, which: &str| {
        sandbox.build(&format!("{SMALL} {flags} subjects/sort.c"), "sort")?;
        anyhow::Ok(campaigns(sandbox, &format!("sort {which}"))?.remove(0))
    };
    // The program checks its own result.
    ensure!(count(&flips("", "--samples 100")?, "crash") > 0);
    for (policy, layout) in
        DETECTING.into_iter().chain(["correct"]).zip(["split", "interleaved"].iter().cycle())
    {
        let found = flips(
            &format!("--policy={policy} --layout={layout}"),
            "--exhaustive --memory protected",
        )?;
        let good = if policy == "correct" { "repaired" } else { "detected" };
        ensure!(found["live"] == count(&found, good) && count(&found, good) > 0, "{found}");
    }
    Ok(())
}

fn each_model_shows_what_a_codec_does_not_cover(sandbox: &Sandbox) -> Result<()> {
    for (policy, model, found, absent) in [
        ("duplicate", "burst8", "detected", "silent"),
        ("duplicate", "stuck", "detected", "silent"),
        ("duplicate", "misdirect", "silent", "detected"),
        ("duplicate", "register", "silent", "repaired"),
        ("duplicate", "skip", "silent", "repaired"),
        ("correct", "burst2", "detected", "silent"),
        ("correct", "stuck", "repaired", "silent"),
        ("mask", "flip", "silent", "detected"),
    ] {
        build(sandbox, "tiny", &format!("--policy={policy}"))?;
        let campaign =
            &campaigns(sandbox, &format!("tiny --exhaustive --memory protected --model {model}"))?
                [0];
        ensure!(count(campaign, found) > 0 && count(campaign, absent) == 0, "{campaign}");
    }
    // Under `address` a misdirected load fails its check, and the runtime's second one is right.
    let misdirections = |policy: &str| {
        build(sandbox, "tiny", &format!("--policy={policy}"))?;
        anyhow::Ok(count(
            &campaigns(sandbox, "tiny --memory protected --model misdirect")?[0],
            "silent",
        ))
    };
    ensure!(misdirections("address")? < misdirections("duplicate")?);
    Ok(())
}

fn samples_estimate_the_exhaustive_counts(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "loops", "")?;
    let whole = &campaigns(sandbox, "loops")?[0];
    ensure!(whole["method"] == "exhaustive", "a small program was sampled: {whole}");
    let (mut covered, mut estimates) = (0, std::collections::BTreeSet::new());
    for seed in 0..20 {
        let sampled = &campaigns(sandbox, &format!("loops --samples 500 --seed {seed}"))?[0];
        for outcome in ["no_effect", "crash", "silent"] {
            let [low, high] = [0, 1].map(|end| sampled["intervals"][outcome][end].as_u64());
            covered += u32::from((low..=high).contains(&Some(count(whole, outcome))));
        }
        estimates.insert(count(sampled, "silent"));
    }
    ensure!(covered >= 52 && estimates.len() > 5, "{covered} of 60 intervals hold; {estimates:?}");
    Ok(())
}

fn only_fresh_cells_never_repeat(sandbox: &Sandbox) -> Result<()> {
    for (flags, repeats) in [
        ("--policy=mask", false),
        ("--policy=counter --layout=interleaved -march=rv64imac", false),
        ("--policy=address", true),
    ] {
        build(sandbox, "loops", flags)?;
        let output =
            sandbox.tool("inject loops --repeats --json").run()?.expect_status(repeats.into())?;
        let found: Value = serde_json::from_str(&output.stdout)?;
        ensure!(
            found["stores"].as_u64() > Some(1000) && (found["repeats"] != 0) == repeats,
            "{found}"
        );
    }
    Ok(())
}
