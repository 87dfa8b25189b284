//! The policy `call-path`, and its decoders.

use super::{build_and_run, compile};
use crate::sandbox::{Sandbox, memloom};
use anyhow::{Result, ensure};
use memloom_testkit::Platform::{self, Rv32, X86_64};
use memloom_testkit::compare_call_paths;

const TREE: &str = "--policy=call-path -O2 context/tree.c";

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        paths_agree_with_backtraces,
        both_decoders_and_all_runs_agree,
        a_full_table_says_so,
        threads_and_processes_share_the_file,
        the_sample_opens_and_bad_files_do_not,
    ]
}

fn paths_agree_with_backtraces(sandbox: &Sandbox) -> Result<()> {
    for platform in Platform::ALL {
        compile(sandbox, platform, &format!("{TREE} -g -fno-optimize-sibling-calls -o tree"))?;
        let depths =
            compare_call_paths(&memloom(), platform, &sandbox.path("tree"), &["leaf"], (8, 9))?;
        ensure!(depths.len() == 8 && depths[0] == 20, "the depths are {depths:?}");
    }
    Ok(())
}

fn both_decoders_and_all_runs_agree(sandbox: &Sandbox) -> Result<()> {
    for (platform, more) in [(X86_64, ""), (Rv32, "--policy=duplicate")] {
        let printed = build_and_run(sandbox, platform, &format!("{TREE} {more}"))?;
        let value = printed.stdout.lines().next().unwrap_or_default();
        let decoded = sandbox.run(&format!("path {value}"))?;
        ensure!(decoded.stdout == printed.stdout, "{printed}\nbut {decoded}");
        ensure!(decoded.stdout.ends_with("  main at context/tree.c:36\n"), "{decoded}");
        build_and_run(sandbox, platform, &format!("{TREE} {more}"))?.expect_same_as(&printed)?;
    }
    Ok(())
}

fn a_full_table_says_so(sandbox: &Sandbox) -> Result<()> {
    for platform in [X86_64, Rv32] {
        let output = build_and_run(sandbox, platform, &format!("{TREE} -DBITS=4"))?;
        let warning = "memloom: call-path has no room for more paths; raise ML_CALL_PATH_BITS\n";
        ensure!(output.stdout == "0x1\n" && output.stderr == warning, "{output}");
    }
    Ok(())
}

fn threads_and_processes_share_the_file(sandbox: &Sandbox) -> Result<()> {
    let output = build_and_run(sandbox, X86_64, "--policy=call-path -O1 context/threads.c")?;
    let decoded = sandbox.run(&format!("path {}", output.stdout))?.stdout;
    let count = |text: &str| decoded.matches(text).count();
    ensure!(count("0x") == 5 && count("  descend at") == 5 * 13, "{decoded}");
    ensure!(count("  work at") == 5 && count("  main at") == 1, "{decoded}");
    Ok(())
}

fn the_sample_opens_and_bad_files_do_not(sandbox: &Sandbox) -> Result<()> {
    let expected = String::from_utf8(sandbox.read("context/version-1.txt")?)?;
    let value = expected.lines().next().unwrap_or_default();
    let decoded = sandbox.run(&format!("path --paths context/version-1.paths {value}"))?;
    ensure!(decoded.stdout == expected, "{decoded}");

    let sample = sandbox.read("context/version-1.paths")?;
    let changed = |at: usize, byte: u8| [&sample[..at], &[byte], &sample[at + 1..]].concat();
    for (bytes, message) in [
        (b"text".to_vec(), "cannot read bad: it is not a file of call paths"),
        (changed(8, 2), "cannot read bad: it has format version 2, which needs a newer memloom"),
        (changed(28, 9), "cannot read bad: it is damaged at byte 12"),
        (sample[..40].to_vec(), "bad has no path for 0x"),
    ] {
        sandbox.write("bad", bytes)?;
        let output = sandbox.tool(&format!("path --paths bad {value}")).run()?.expect_status(1)?;
        ensure!(output.stderr.starts_with(&format!("memloom: error: {message}")), "{output}");
    }
    Ok(())
}
