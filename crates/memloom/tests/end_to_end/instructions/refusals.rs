//! Declarations, uses and combinations that cannot work.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;

use crate::sandbox::Sandbox;

pub fn trials() -> Vec<Trial> {
    crate::trials![bad_declarations, bad_uses, bad_combinations]
}

fn expect_complaint(sandbox: &Sandbox, arguments: &str, complaint: &str) -> Result<()> {
    let output = sandbox.tool(&format!("cc {arguments} -o refused")).run()?.expect_status(1)?;
    ensure!(output.stderr.contains(complaint), "expected\n{complaint}\nbut {output}");
    ensure!(!sandbox.path("refused").exists(), "an output file is left after {output}");
    Ok(())
}

fn bad_declarations(sandbox: &Sandbox) -> Result<()> {
    const SUM: &str = "int f(int a, int b) { return a + b; }";
    let cases = [
        (
            SUM,
            "ML_R(0x0b, 0, 5)",
            "its encoding overlaps that of `sladdi` at sladdi.c:6: 0x0a00000b would be both",
        ),
        (SUM, "ML_R(0x33, 0, 1)", "its encoding overlaps the standard instruction `mul`"),
        (SUM, "ML_R(0x5b, 8, 0)", "the value in `14..12=0x8` does not fit its bits"),
        (SUM, "ML_R4(0x5b, 0, 0)", "the encoding has 3 source operands, but the function takes 2"),
        (SUM, "ML_S(0x5b, 0)", "the function returns a value, but the encoding has no rd"),
        (SUM, "\"rd rs1 rs2 6..0=0x5b\"", "bit 31 belongs to no field"),
        (
            "int f(int a, char b) { return a + b; }",
            "ML_I(0x5b, 0)",
            "parameter 2 is an immediate, and must be an integer of at least 12 bits",
        ),
        (
            "int f(int a, float b) { return a + b; }",
            "ML_I(0x5b, 0)",
            "parameter 2 must be a pointer or an integer that fits one register",
        ),
        (
            "long long f(int a) { return a; }",
            "ML_U(0x5b)",
            "the result must be a pointer or an integer that fits one register",
        ),
        ("int f(int a);", "ML_U(0x5b)", "its policy defines no such function"),
    ];
    for (function, encoding, complaint) in cases {
        sandbox.write(
            "mine.c",
            format!("#include <memloom.h>\n{function}\nML_INSTRUCTION(f, {encoding});\n"),
        )?;
        let complaint = format!("mine.c:3: instruction `f`: {complaint}");
        expect_complaint(sandbox, "--policy=sladdi --policy=mine.c subjects/hello.c", &complaint)?;
    }
    Ok(())
}

fn bad_uses(sandbox: &Sandbox) -> Result<()> {
    const RANGE: &str = "operand 2 of `sladdi` must be a constant from -16 to 15";
    for (statement, complaint) in [
        ("__builtin_ml_sladdi(v, 16)", RANGE),
        ("__builtin_ml_sladdi(v, n)", RANGE),
        (
            "*v = (char *)__builtin_ml_sladdi",
            "`__builtin_ml_sladdi` is an instruction, and has no address",
        ),
    ] {
        sandbox.write(
            "use.c",
            format!("#include <memloom.h>\nint main(int n, char **v) {{ {statement}; }}"),
        )?;
        expect_complaint(sandbox, "-O2 --policy=sladdi use.c", complaint)?;
    }
    Ok(())
}

fn bad_combinations(sandbox: &Sandbox) -> Result<()> {
    let unaware =
        "--policy=sladdi -DIN_ASSEMBLY -DUNAWARE instructions/traps.c instructions/handler.S";
    let forgetful = unaware.replace("UNAWARE", "FORGETFUL");
    for (arguments, complaint) in [
        (&*forgetful, "`handler` returns from a trap behind a call"),
        (
            "--policy=sladdi --policy=duplicate subjects/hello.c",
            "sladdi.c:6: instruction `sladdi`: it cannot be combined with encoded memory",
        ),
        (
            "--policy=sladdi --target=x86_64-linux-gnu subjects/hello.c",
            "policy sladdi: custom instructions are only for RISC-V",
        ),
        (
            "--policy=instructions/forms.c --policy=trace subjects/hello.c",
            "instruction `element`: it cannot be combined with the hooks of trace",
        ),
        (unaware, "`handler` is a trap handler that memloom did not compile"),
    ] {
        expect_complaint(sandbox, arguments, complaint)?;
    }
    sandbox.build(&format!("{unaware} --no-emulation"), "program").map(drop)
}
