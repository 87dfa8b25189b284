//! Register windows. The files in `refusals/` whose names start with `window` test them too.

mod code;
mod declarations;

use crate::sandbox::{Sandbox, memloom};
use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Platform::{self, AArch64, Rv32, Rv64};
use memloom_testkit::windows::{SETTINGS, Setting};
use memloom_testkit::{Output, Tool};

/// The files in `windows/`, where they run, and the arguments of each build with a window. A word
/// that starts with `@` is a policy in `windows/banks/`.
const PROGRAMS: &[(&str, Platform, &[&str])] = &[
    ("packet.c", Rv32, &["-O2 --policy=csr-window", "-O0 --policy=csr-window"]),
    ("packet.c", Rv64, &["-O2 --policy=csr-window"]),
    (
        "chacha20.c",
        Rv32,
        &["-O2 --policy=csr-window", "-Os --policy=csr-window --policy=duplicate"],
    ),
    ("chacha20.c", Rv64, &["-O2 --policy=csr-window"]),
    ("language.c", Rv32, &["-O0 -ffreestanding @instructions", "-O3 @integers"]),
    ("language.c", Rv64, &["-O2 -g @csrs", "-Os @narrow_integers --policy=correct"]),
    ("language.c", AArch64, &["-O0 @integers", "-O2 @floats"]),
    (
        "language.c",
        Rv32,
        &[
            "-O2 @integers @watcher --policy=call-path --policy=duplicate",
            "-O2 @csrs @watcher @context",
            "-O2 @integers @watcher --hook-level=machine",
        ],
    ),
    ("classes.cpp", Rv32, &["-O0 @csrs", "-O2 @integers"]),
    ("classes.cpp", AArch64, &["-O0 @floats", "-O2 @integers @watcher --policy=call-path"]),
    ("library.cpp", AArch64, &["-O0 @integers", "-O2 -D_FORTIFY_SOURCE=2 @integers"]),
    ("interrupts.c", Rv32, &["-O2 --policy=csr-window @integers"]),
    ("caller.c callee.c", Rv32, &["-O2 @integers", "-O2 -flto=thin @integers", "-O2 -flto @csrs"]),
    ("caller.c callee.c", AArch64, &["-O2 -flto @integers"]),
];

pub fn trials() -> Vec<Trial> {
    let mut trials =
        [code::trials(), declarations::trials()].into_iter().flatten().collect::<Vec<_>>();
    trials.extend(crate::trials![a_linux_link_checks_calls]);
    for &(files, platform, builds) in PROGRAMS {
        let name = format!("windows::{files} {platform:?}");
        trials.push(crate::trial(name, move |sandbox| program(sandbox, files, platform, builds)));
    }
    for (index, setting) in (0..).zip(SETTINGS) {
        let name = format!("windows::generated {}", setting.name);
        trials.push(crate::trial(name, move |sandbox| generated(sandbox, setting, index)));
    }
    trials
}

fn compile(sandbox: &Sandbox, files: &str, platform: Platform, arguments: &str) -> Tool {
    let arguments = arguments.split_whitespace().map(|word| match word.strip_prefix('@') {
        Some(bank) => format!("--policy=windows/banks/{bank}.c"),
        None => word.to_owned(),
    });
    let command = sandbox.tool(if files.ends_with(".cpp") { "c++ -std=c++20" } else { "cc" });
    let command = command.args(platform.flags()).args(arguments);
    let command = command.args(["-mllvm", "-verify-machineinstrs", "-Qunused-arguments"]);
    command.args(files.split(' ').map(|file| format!("windows/{file}")))
}

fn program(sandbox: &Sandbox, files: &str, platform: Platform, builds: &[&str]) -> Result<()> {
    let run = |arguments| -> Result<Output> {
        let built =
            compile(sandbox, files, platform, arguments).args(["-o", "program"]).succeed()?;
        ensure!(built.stderr.is_empty(), "expected a silent build, but {built}");
        match platform {
            Rv32 | Rv64 => sandbox.qemu("program").with_instruction_clock().succeed(),
            _ => platform.run(sandbox.path("program")).current_dir(sandbox.path("")).succeed(),
        }
    };
    let plain = run("-O1")?;
    builds.iter().try_for_each(|arguments| run(arguments)?.expect_same_as(&plain))
}

fn a_linux_link_checks_calls(sandbox: &Sandbox) -> Result<()> {
    let build = compile(sandbox, "caller.c callee.c", AArch64, "-DUNHELD @integers");
    let output = build.run()?.expect_status(1)?;
    let expected = "memloom: error: windows/caller.c:8: `step` has its window `bank` in ordinary";
    ensure!(output.stderr.starts_with(expected) && !sandbox.path("a.out").exists(), "{output}");
    Ok(())
}

fn generated(sandbox: &Sandbox, setting: Setting, index: u32) -> Result<()> {
    let level = ["-O2", "-O0", "-Os"][index as usize % 3];
    let seeds = [2 * index, 2 * index + 1];
    let failed = setting.compare(&memloom(), level, &seeds, &sandbox.path(""))?;
    ensure!(failed.is_empty(), "at {level} the seeds {failed:?} differ from the plain build");
    Ok(())
}
