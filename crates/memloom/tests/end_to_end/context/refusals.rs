//! What cannot work with a context.

use super::policies;
use crate::sandbox::Sandbox;
use anyhow::{Result, ensure};
use memloom_testkit::Platform::{self, AArch64, Rv32, X86_64};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        unfit_registers,
        policies_that_disagree,
        unfit_functions,
        reading_in_a_machine_hook
    ]
}

fn unfit_registers(sandbox: &Sandbox) -> Result<()> {
    for (platform, register, reason) in [
        (Rv32, "a0", "it carries arguments"),
        (Rv32, "x1", "it holds the return address"),
        (Rv32, "t1", "the linker's stubs overwrite it"),
        (Rv32, "r11", "there is no such integer register"),
        (X86_64, "rsp", "it is the stack pointer"),
        (AArch64, "x16", "the linker's stubs overwrite it"),
    ] {
        let (architecture, usual, saved) = match platform {
            X86_64 => ("x86_64", "r11", "rbx"),
            AArch64 => ("aarch64", "x14", "x28"),
            _ => ("riscv32", "t6", "s11"),
        };
        let line = format!("cc {} -c context/other.c", policies(sandbox, register)?);
        sandbox.expect_refusal(
            sandbox.tool(&line).args(platform.flags()),
            &format!(
                "memloom: error: register.c:2: `{register}` cannot be the context register on {architecture}: {reason}; use {usual}, or the callee-saved {saved}"
            ),
        )?;
    }
    Ok(())
}

fn policies_that_disagree(sandbox: &Sandbox) -> Result<()> {
    let both = policies(sandbox, "t6")?;
    sandbox.write("second.c", "#include <memloom.h>\nML_CONTEXT_REGISTER(\"s11\");\n")?;
    for (flags, message) in [
        (
            "--policy=register.c",
            "register.c:2: a context register is named, but no policy defines ml_next_context",
        ),
        (
            "--policy=call-path --policy=context/lines.c",
            "the policies call-path and context/lines.c cannot be combined: a program has one context",
        ),
        (
            &format!("{both} --policy=second.c"),
            "second.c:2: the context register cannot be s11, since register.c:2 makes it t6",
        ),
    ] {
        let build = sandbox.tool(&format!("cc {flags} -c context/other.c"));
        sandbox.expect_refusal(build, &format!("memloom: error: {message}"))?;
    }
    Ok(())
}

fn unfit_functions(sandbox: &Sandbox) -> Result<()> {
    let call = "void g(void *, void *); void f(int n) { g(0, 0), g(0, 0); }";
    let tail = "int g(int); int f(int n) { __attribute__((musttail)) return g(n); }";
    let aligned =
        "void g(void *, void *); void f(int n) { _Alignas(64) char a[64], b[n]; g(a, b); }";
    let large = "void g(void *); void f(void) { char a[100000]; g(a); }";
    let cases: [(Platform, &str, &str, &str, &str); 6] = [
        (
            Rv32,
            "s11",
            "",
            tail,
            "cannot be a `musttail` call: the context register s11 is callee-saved",
        ),
        (
            Rv32,
            "t6",
            "-ffixed-x31",
            call,
            "needs the register t6, which this function keeps for itself",
        ),
        (
            X86_64,
            "rbx",
            "",
            aligned,
            "needs the register rbx, which this function keeps for itself",
        ),
        (
            X86_64,
            "r11",
            "-mcmodel=large",
            call,
            "called through a register, as under -mcmodel=large",
        ),
        (X86_64, "r11", "-pg -mfentry", call, "the context cannot be combined with -mfentry"),
        (
            Rv32,
            "t2",
            "-march=rv32emac -Xclang -fstack-clash-protection",
            large,
            "this function's frame overwrites t2, which the context needs there",
        ),
    ];
    for (platform, register, flags, source, message) in cases {
        sandbox.write("unfit.c", source)?;
        let line = format!("cc {} -O2 {flags} -c unfit.c", policies(sandbox, register)?);
        let output = sandbox.tool(&line).args(platform.flags()).run()?.expect_status(1)?;
        ensure!(output.stderr.contains("unfit.c:1") && output.stderr.contains(message), "{output}");
        ensure!(!sandbox.path("unfit.o").exists(), "an object is left after {output}");
    }
    Ok(())
}

fn reading_in_a_machine_hook(sandbox: &Sandbox) -> Result<()> {
    let line = "cc --policy=call-path --policy=trace --hook-level=machine context/tree.c";
    let output = sandbox.tool(line).run()?.expect_status(1)?;
    let message =
        "the policy trace reads ml_context(), which a hook cannot do under --hook-level=machine";
    ensure!(output.stderr.contains(message), "{output}");
    Ok(())
}
