//! The context register, on the inputs in `tests/context`.

mod call_paths;
mod refusals;

use crate::sandbox::Sandbox;
use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Output;
use memloom_testkit::Platform::{self, AArch64, Rv32, Rv64, X86_64};

const CALLS: &str = "context/calls.c context/other.c context/probe.S";
const WRAPPED: &str = "-Wl,--wrap=memcpy,--wrap=__multf3";
const HARDENED: &str = "-O2 -fstack-clash-protection -fstack-protector-all";

/// The register, and more flags.
const BUILDS: &[(Platform, &str, &str)] = &[
    (Rv32, "t6", "-O0"),
    (Rv32, "t6", "-O2"),
    (Rv32, "t6", "-Oz -msave-restore --policy=duplicate"),
    (Rv32, "s11", "-Os -flto --policy=duplicate"),
    (Rv32, "t6", "-O2 --policy=duplicate --policy=context/counting.c --hook-level=machine"),
    (Rv32, "s11", "-O2 --policy=context/counting.c --hook-level=machine"),
    (Rv32, "t2", "-O1 -march=rv32emac"),
    (Rv64, "t6", "-O3 -flto=thin"),
    (Rv64, "s11", "-Oz -msave-restore"),
    (X86_64, "r11", "-O0 -fno-plt"),
    (X86_64, "r11", "-O2 -fno-pic -no-pie -finstrument-functions-after-inlining"),
    (X86_64, "r11", HARDENED),
    (X86_64, "rbx", "-Oz -flto -fcf-protection"),
    (AArch64, "x14", "-O0"),
    (AArch64, "x14", "-Oz -mbranch-protection=standard"),
    (AArch64, "x13", "-Oz -moutline"),
    (AArch64, "x9", HARDENED),
    (AArch64, "x28", "-O2 -flto"),
];

pub fn trials() -> Vec<Trial> {
    let mut all = crate::trials![
        exceptions_keep_it,
        it_crosses_shared_libraries,
        a_wrapped_function_stays_wrapped,
        it_can_be_the_frame,
        hooks_read_it,
        a_leaf_pays_nothing_and_a_tail_call_stays_one,
        it_is_zero_without_a_policy,
        a_shared_prologue_keeps_it_under_a_codec,
    ];
    all.extend(BUILDS.iter().map(|&(platform, register, flags)| {
        crate::trial(format!("context::calls::{platform:?} {register} {flags}"), move |sandbox| {
            let policies = policies(sandbox, register)?;
            expect_done(sandbox, platform, &format!("{policies} {flags} {WRAPPED} {CALLS}"))?;
            if flags.contains("-Oz") && [Rv32, AArch64].contains(&platform) {
                let symbols = sandbox.run("llvm-nm-22 program")?.stdout;
                ensure!(symbols.contains("OUTLINED_FUNCTION"), "nothing was outlined");
            }
            if flags.contains("duplicate") {
                sandbox.expect_clean_audit("program")?;
            }
            Ok(())
        })
    }));
    all.extend(call_paths::trials().into_iter().chain(refusals::trials()));
    all
}

/// The flags for `lines.c` in a register.
fn policies(sandbox: &Sandbox, register: &str) -> Result<String> {
    let text = format!("#include <memloom.h>\nML_CONTEXT_REGISTER(\"{register}\");\n");
    sandbox.write("register.c", text)?;
    let saved = if ["s11", "rbx", "x28"].contains(&register) { "-DCALLEE_SAVED" } else { "" };
    Ok(format!("--policy=context/lines.c --policy=register.c -DREGISTER={register} {saved}"))
}

fn compile(sandbox: &Sandbox, platform: Platform, line: &str) -> Result<Output> {
    let command = if line.contains(".cpp") { "c++ -Wno-deprecated" } else { "cc" };
    let target = platform.flags().join(" ");
    sandbox.run(&format!("{command} {target} -mllvm -verify-machineinstrs {line}"))
}

fn build_and_run(sandbox: &Sandbox, platform: Platform, line: &str) -> Result<Output> {
    compile(sandbox, platform, &format!("{line} -o program"))?;
    platform.run(sandbox.path("program")).current_dir(sandbox.path("")).succeed()
}

fn expect_done(sandbox: &Sandbox, platform: Platform, line: &str) -> Result<()> {
    let output = build_and_run(sandbox, platform, line)?;
    ensure!(output.stdout == "done\n", "{output}");
    Ok(())
}

fn exceptions_keep_it(sandbox: &Sandbox) -> Result<()> {
    for (platform, register, level) in
        [(X86_64, "r11", 0), (X86_64, "rbx", 2), (AArch64, "x14", 2), (AArch64, "x28", 0)]
    {
        let flags = format!("{} -O{level} {WRAPPED}", policies(sandbox, register)?);
        expect_done(sandbox, platform, &format!("{flags} context/exceptions.cpp context/probe.S"))?;
    }
    Ok(())
}

fn it_crosses_shared_libraries(sandbox: &Sandbox) -> Result<()> {
    for (platform, register) in [(X86_64, "r11"), (AArch64, "x14")] {
        let flags = format!("{} -O2", policies(sandbox, register)?);
        let library = format!("{flags} -shared -fPIC context/other.c");
        compile(sandbox, platform, &format!("{library} context/library.c -o early.so"))?;
        compile(sandbox, platform, &format!("{library} -o late.so"))?;
        let program = "context/loader.c context/probe.S ./early.so";
        expect_done(sandbox, platform, &format!("{flags} {WRAPPED} {program}"))?;
    }
    Ok(())
}

fn a_wrapped_function_stays_wrapped(sandbox: &Sandbox) -> Result<()> {
    let line = "--policy=context/lines.c -O2 -Wl,--wrap=other context/wrapped.c context/other.c";
    [Rv32, X86_64].into_iter().try_for_each(|platform| expect_done(sandbox, platform, line))
}

fn it_can_be_the_frame(sandbox: &Sandbox) -> Result<()> {
    let line = "--policy=context/frame.c -O2 context/static_link.c context/other.c";
    [Rv32, X86_64, AArch64].into_iter().try_for_each(|it| expect_done(sandbox, it, line))
}

/// On RISC-V the hook is called through its guard, and on x86-64 it is inlined.
fn hooks_read_it(sandbox: &Sandbox) -> Result<()> {
    let line = "--policy=context/lines.c --policy=context/hooked.c -O2 context/stores.c";
    [Rv32, X86_64].into_iter().try_for_each(|platform| expect_done(sandbox, platform, line))
}

fn a_leaf_pays_nothing_and_a_tail_call_stays_one(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("leaf.c", "int leaf(int *p, int n) { while (n--) *p += p[n]; return *p; }")?;
    sandbox.write("tail.c", "void other(void); void tail(void) { other(); }")?;
    for (platform, jump) in [(Rv32, "tail"), (X86_64, "jmp"), (AArch64, "b")] {
        let code = |flags: &str| -> Result<Vec<String>> {
            let text = compile(sandbox, platform, &format!("-S -o - {flags}"))?.stdout;
            let is_code =
                |line: &&str| line.starts_with('\t') && !line.trim().starts_with(['.', '#', '/']);
            let words = |line: &str| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
            Ok(text.lines().filter(is_code).map(words).collect())
        };
        for level in ["-O0", "-O2"] {
            let plain = code(&format!("{level} leaf.c"))?;
            let own = code(&format!("{level} --policy=context/lines.c leaf.c"))?;
            ensure!(own == plain && !plain.is_empty(), "{own:?} is not {plain:?}");
        }
        let tail = code("-O2 --policy=context/lines.c tail.c")?;
        let is_jump = |line: &String| line.starts_with(&format!("{jump} other.with_context"));
        ensure!(tail.iter().any(is_jump), "no jump in {tail:?}");
    }
    Ok(())
}

fn it_is_zero_without_a_policy(sandbox: &Sandbox) -> Result<()> {
    let text = "#include <memloom.h>\nvolatile int cell;\nint main(void) { cell = 4242; return ml_context(); }";
    sandbox.write("zero.c", text)?;
    build_and_run(sandbox, X86_64, "zero.c")?;
    build_and_run(sandbox, X86_64, "--policy=context/hooked.c zero.c").map(drop)
}

/// A value that is passed on as it came is read by no instruction between the entry and the call.
fn a_shared_prologue_keeps_it_under_a_codec(sandbox: &Sandbox) -> Result<()> {
    let line = "--policy=context/unchanged.c --policy=an -Os -msave-restore context/relay.c";
    expect_done(sandbox, Rv32, line)
}
