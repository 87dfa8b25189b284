//! Streams, arguments and the exit status, on every way of running a program.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Output;

use crate::matrix::expand;
use crate::sandbox::Sandbox;

const BUILDS: &str = "-O2 {|--policy=duplicate|--policy=policies/scrambled.c}";
const BARE_QEMU: &str =
    "qemu-system-riscv32 -M virt -bios none -display none -semihosting -kernel echo";
const AWKWARD: [&str; 8] = ["two words", "", "a,b,,c", "back\\slash\\", "\\0", "--stats", "é", " "];

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        stats_count_more_under_a_policy,
        a_trap_ends_the_program,
        extensions_that_qemu_lacks_run_on_the_simulator,
        a_program_for_another_board_is_refused
    ];
    for flags in expand(BUILDS) {
        trials.push(crate::trial(format!("hosting::echo {flags}"), move |sandbox| {
            echo(sandbox, &flags)
        }));
    }
    trials
}

fn expect_echo(output: Output, arguments: &[&str], input: &str) -> Result<()> {
    let output = output.expect_status(arguments.len().try_into()?)?;
    let expected: String = arguments.iter().map(|argument| format!("[{argument}]")).collect();
    ensure!(output.stderr.lines().next() == Some(&expected), "expected {expected}, but {output}");
    ensure!(output.stdout == input, "expected a copy of the input, but {output}");
    Ok(())
}

fn echo(sandbox: &Sandbox, flags: &str) -> Result<()> {
    sandbox.build(&format!("{flags} subjects/echo.c"), "echo")?;
    let large: String = (0..5000).map(|number| format!("{number}\0ÿ\x01\x04\r\n")).collect();
    expect_echo(sandbox.tool(BARE_QEMU).run()?, &[], "")?;
    expect_echo(sandbox.tool(BARE_QEMU).stdin("no newline").run()?, &[], "no newline")?;
    expect_echo(sandbox.qemu("echo").args(["one", "t,wo"]).run()?, &["one", "t,wo"], "")?;
    for command in ["run echo --", "run echo --qemu --", "run echo --stats --"] {
        expect_echo(sandbox.tool(command).run()?, &[], "")?;
        expect_echo(sandbox.tool(command).args(AWKWARD).stdin(&*large).run()?, &AWKWARD, &large)?;
    }
    Ok(())
}

/// Instructions, loads and stores.
fn counts_from_main(sandbox: &Sandbox, flags: &str) -> Result<Vec<u64>> {
    sandbox.build(&format!("-O2 {flags} subjects/sort.c"), "sort")?;
    let output = sandbox.run("run sort --stats")?;
    let row = output.stderr.lines().find_map(|line| line.strip_prefix("from main"));
    Ok(row.unwrap_or_default().split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

fn stats_count_more_under_a_policy(sandbox: &Sandbox) -> Result<()> {
    let plain = counts_from_main(sandbox, "")?;
    let protected = counts_from_main(sandbox, "--policy=duplicate")?;
    let grew = plain.iter().zip(&protected).filter(|(plain, protected)| protected > plain);
    ensure!(grew.count() == 3, "{plain:?} became {protected:?}");
    Ok(())
}

fn a_trap_ends_the_program(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("trap.c", "int main(int count, char **) { return *(int *)(count * 16); }")?;
    sandbox.build("-std=c23 -O2 trap.c", "plain")?;
    sandbox.build("-std=c23 -O2 --policy=duplicate trap.c", "protected")?;
    let plain = sandbox.qemu("plain").run()?;
    for protected in
        [sandbox.qemu("protected").run()?, sandbox.tool("run protected --stats").run()?]
    {
        ensure!(!plain.succeeded() && protected.status == plain.status, "{plain}\n{protected}");
    }
    Ok(())
}

/// The long codec has the runtime perform every access, in each of its compressed forms.
fn extensions_that_qemu_lacks_run_on_the_simulator(sandbox: &Sandbox) -> Result<()> {
    for base in ["rv32imac", "rv64imac"] {
        sandbox.build(&format!("-O2 -march={base} programs/widths.c"), "plain")?;
        let expected = sandbox.qemu("plain").succeed()?;
        for policy in ["duplicate", "policies/table.c"] {
            let flags = format!("-Os -march={base}_zcb_zcmp --policy={policy}");
            sandbox.build(&format!("{flags} programs/widths.c"), "protected")?;
            sandbox.run("run protected")?.expect_same_as(&expected)?;
        }
    }
    Ok(())
}

fn a_program_for_another_board_is_refused(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("--flash=0x20000000:512K --ram=0x80000000:64K subjects/hello.c", "elsewhere")?;
    let output = sandbox.tool("run elsewhere").run()?.expect_status(1)?;
    ensure!(output.stderr.contains("not linked for QEMU's virt board"), "{output}");
    Ok(())
}
