//! `memloom inject`: shards, interruptions, replays, inputs and reports.

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;

use super::{build, campaigns, count};
use crate::sandbox::Sandbox;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        threads_and_shards_change_nothing,
        separate_campaigns_are_set_side_by_side,
        an_interrupted_campaign_resumes,
        each_example_replays_to_its_outcome,
        files_are_a_part_of_the_result_and_stay_in_memory,
        names_stay_text_in_reports,
        results_of_version_1_still_open,
        bad_requests_are_refused,
    ]
}

fn expect_error(sandbox: &Sandbox, arguments: &str, message: &str) -> Result<()> {
    let output = sandbox.tool(&format!("inject {arguments}")).run()?;
    let is_refused = !output.succeeded() && output.stdout.is_empty();
    ensure!(is_refused && output.stderr.contains(message), "expected `{message}`, but {output}");
    Ok(())
}

fn threads_and_shards_change_nothing(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "loops", "--policy=campaigns/blind.c")?;
    for method in ["--exhaustive --memory protected", "--samples 300 --model flip,register"] {
        let run = |more: &str| sandbox.run(&format!("inject loops --json {method} {more}"));
        let expected = run("--threads 1")?.stdout;
        ensure!(run("--threads 5")?.stdout == expected, "five threads differ with {method}");
        for shard in 1..=3 {
            sandbox.write(&shard.to_string(), run(&format!("--shard {shard}/3"))?.stdout)?;
        }
        let merged = sandbox.run("inject --merge 3 1 2 --json")?.stdout;
        ensure!(merged == expected, "the shards give\n{merged}\nand not\n{expected}");
    }
    expect_error(sandbox, "--merge 1 3", "shard 2/3 of loops (flip, protected) is missing")?;
    expect_error(
        sandbox,
        "--merge 1 2 3 2",
        "shard 2/3 of loops (flip, protected) is given twice",
    )?;
    sandbox.write(
        "2",
        sandbox.run("inject loops --json --samples 300 --seed 9 --shard 2/3")?.stdout,
    )?;
    expect_error(sandbox, "--merge 1 2 3", "were run with different options")
}

fn separate_campaigns_are_set_side_by_side(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "tiny", "")?;
    let script = "cp tiny twin
        memloom inject tiny --samples 20 --json > sampled
        for part in 1 2; do memloom inject tiny twin --exhaustive --json --shard $part/2 > $part; done";
    sandbox.shell(script).succeed()?;
    let mut expected = campaigns(sandbox, "tiny --samples 20")?;
    expected.extend(campaigns(sandbox, "tiny twin --exhaustive")?);
    let merged = campaigns(sandbox, "--merge sampled 1 2")?;
    ensure!(merged == expected && merged.len() == 3, "{merged:?}");
    Ok(())
}

fn an_interrupted_campaign_resumes(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "loops", "")?;
    let inject = |programs: &str| {
        let tool = sandbox.tool(&format!("inject --exhaustive --json {programs}"));
        tool.env("MEMLOOM_CACHE_DIR", sandbox.path("cache"))
    };
    let expected = inject("loops").succeed()?;
    ensure!(sandbox.path("cache").read_dir()?.count() == 0, "a finished campaign left a journal");

    // A command that fails keeps its journal, which is then cut in the middle of a line.
    inject("loops absent").run()?.expect_status(1)?;
    let mut entries =
        sandbox.path("cache").read_dir()?.flatten().map(|it| it.path().join("journal"));
    let journal = entries.find(|path| path.exists()).context("there is no journal")?;
    let lines = std::fs::read(&journal)?;
    std::fs::write(&journal, &lines[..lines.len() / 2])?;
    let resumed = inject("loops").succeed()?;
    ensure!(resumed.stderr.contains("resuming") && resumed.stdout == expected.stdout, "{resumed}");
    Ok(())
}

fn each_example_replays_to_its_outcome(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "loops", "-g --policy=duplicate")?;
    let (right, mut seen) = (sandbox.run("run loops")?.stdout, std::collections::BTreeSet::new());
    for campaign in
        campaigns(sandbox, &format!("loops --samples 400 --model {}", super::ALL_MODELS))?
    {
        for (outcome, ids) in campaign["tally"]["examples"].as_object().into_iter().flatten() {
            let Some(id) = ids[0].as_str() else { continue };
            let output = sandbox.run(&format!("inject loops --replay {id}"))?;
            let verdict = format!("memloom: {}, after", outcome.replace('_', " "));
            let shows_it = match outcome.as_str() {
                "no_effect" => output.stdout == right,
                "silent" => output.stdout != right || !output.stderr.starts_with("memloom: "),
                "detected" => output.stdout.contains("memloom: memory fault"),
                _ => true,
            };
            ensure!(
                output.stderr.contains(&verdict) && shows_it,
                "expected {outcome}, but {output}"
            );
            seen.insert(outcome.clone());
        }
    }
    ensure!(seen.len() == 5, "only {seen:?} were replayed");
    Ok(())
}

fn files_are_a_part_of_the_result_and_stay_in_memory(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "copy", "")?;
    sandbox.write("from", "x")?;
    sandbox.write("to", "kept")?;
    let campaign = &campaigns(sandbox, "copy --exhaustive --allow . --stdin from")?[0];
    ensure!(campaign["tally"]["by_variable"]["bytes"]["silent"].as_u64() > Some(0), "{campaign}");
    ensure!(count(campaign, "crash") > 0 && sandbox.read("to")? == b"kept");
    let output = sandbox.run("inject copy --samples 1")?;
    let says = |text: &str| output.stderr.contains(text);
    ensure!(says("refused the file `from`") && says("ends with status 3"), "{output}");
    Ok(())
}

fn names_stay_text_in_reports(sandbox: &Sandbox) -> Result<()> {
    const NAME: &str = "=<script>é, \"x\"";
    build(sandbox, "tiny", "")?;
    std::fs::rename(sandbox.path("tiny"), sandbox.path(NAME))?;
    let csv = sandbox.tool("inject --csv --html page.html").arg(NAME).succeed()?.stdout;
    ensure!(
        csv.lines().skip(1).all(|it| it.starts_with("\"'=<script>é, \"\"x\"\"\",none,")),
        "{csv}"
    );
    ensure!(csv.contains(",flip,plain,exhaustive,variable,total,silent,"), "{csv}");
    let page = String::from_utf8(sandbox.read("page.html")?)?;
    let is_alone = ["<script", "src=", "href=", "url("].iter().all(|text| !page.contains(text));
    ensure!(
        is_alone && page.contains("=&lt;script&gt;é") && page.contains("<th>halves</th>"),
        "{page}"
    );
    Ok(())
}

fn results_of_version_1_still_open(sandbox: &Sandbox) -> Result<()> {
    let sample = String::from_utf8(sandbox.read("campaigns/version-1.json")?)?;
    sandbox.write("windows.json", format!("\u{feff}{}", sample.replace('\n', "\r\n")))?;
    let again = sandbox.run("inject --merge windows.json --json")?.stdout;
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text);
    ensure!(parse(&again)? == parse(&sample)?, "the sample became {again}");
    sandbox.write("later.json", r#"{"version": 2}"#)?;
    expect_error(
        sandbox,
        "--merge later.json",
        "later.json: format version 2 needs a newer memloom",
    )
}

fn bad_requests_are_refused(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, "tiny", "")?;
    build(sandbox, "loops", "-s --policy=duplicate")?;
    sandbox.write("input", "")?;
    for (arguments, message) in [
        ("loops", "loops: it is protected, but stripped"),
        ("--html loops tiny", "cannot write loops: it is a program"),
        ("tiny --stdin input --html input", "cannot write input: it is an input itself"),
        ("campaigns/tiny.c", "campaigns/tiny.c: not a linked RISC-V program"),
        ("--merge tiny", "tiny: not the results of"),
        ("tiny --samples 0", "0 is not in 1..="),
        ("tiny --model burst33", "expected flip, burst"),
        ("tiny --exhaustive --json --shard 0/2", "expected one of 1/N to N/N"),
        ("tiny --json --shard 1/2", "--exhaustive"),
        ("tiny --from nowhere", "tiny: no symbol `nowhere`"),
        ("tiny --from exit", "the program ends before it reaches"),
        ("tiny --memory protected", "the run touches no protected memory"),
        ("tiny --repeats", "the program's memory is not encoded"),
        ("tiny --replay flip:1", "expected a fault's id"),
        ("tiny --replay skip:99999999", "does not fit this program: its times are"),
        ("tiny --from reset --replay flip:1:0x80000000:8", "it has no such bit"),
        ("tiny --html absent/page.html", "cannot write absent/page.html"),
        ("tiny --html tiny", "cannot write tiny: it is an input itself"),
    ] {
        expect_error(sandbox, arguments, message)?;
    }
    Ok(())
}
