//! Passes that users write on the bridge: built by themselves, and loaded in stock LLVM.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use memloom_testkit::{Output, Platform, build_rust_plugin, repository_root};

use crate::sandbox::{Sandbox, inputs};
use crate::trials;

const PLATFORMS: [Platform; 3] = [Platform::Rv32, Platform::X86_64, Platform::AArch64];
const MEMLOOM: &str = env!("CARGO_BIN_EXE_memloom");

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials![
        spills,
        scrub,
        tags,
        positions_and_registers,
        mistakes,
        no_symbol_of_the_bridge_is_shared
    ]
}

/// From a copy in the sandbox, as `./plugin.so`.
fn build(sandbox: &Sandbox, source: &Path) -> Result<()> {
    sandbox.write("plugin.rs", std::fs::read(source)?)?;
    build_rust_plugin(Path::new(MEMLOOM), &sandbox.path("plugin.rs"), &sandbox.path("plugin.so"))
}

fn build_example(sandbox: &Sandbox, name: &str) -> Result<()> {
    build(sandbox, &repository_root().join(format!("crates/llvm/examples/{name}.rs")))
}

fn run(sandbox: &Sandbox, platform: Platform, arguments: &str) -> Result<Output> {
    sandbox.run(&format!("cc {} {arguments} -o program", platform.flags().join(" ")))?;
    platform.run(sandbox.path("program")).current_dir(sandbox.path("")).run()
}

/// What the example should print, from the comments that LLVM's printer puts in assembly.
fn commented_spills(assembly: &str) -> String {
    let (mut counts, mut function) = (BTreeMap::new(), (0, ""));
    for (number, line) in assembly.lines().enumerate() {
        if let Some((_, name)) = line.split_once("-- Begin function ") {
            function = (number, name);
            counts.insert(function, [0, 0]);
        }
        if let Some(kind) = [" Spill", " Reload"].iter().position(|word| line.ends_with(word)) {
            counts.entry(function).or_default()[kind] += 1;
        }
    }
    let line = |((_, name), [spills, reloads]): (_, [u32; 2])| {
        format!("{name}: {spills} spills, {reloads} reloads\n")
    };
    counts.into_iter().map(line).collect()
}

fn expect_counts(output: &Output, assembly: &str) -> Result<()> {
    let expected = commented_spills(assembly);
    ensure!(expected.lines().any(|line| !line.contains(" 0 spills")), "no spill in {assembly}");
    ensure!(
        output.stderr == expected,
        "expected\n{expected}but `{}` said\n{}",
        output.command,
        output.stderr
    );
    Ok(())
}

fn spills(sandbox: &Sandbox) -> Result<()> {
    build_example(sandbox, "spills")?;
    for target in ["riscv32", "x86_64", "aarch64", "armv7a-none-eabi", "powerpc64le"] {
        for level in ["-O0", "-O2"] {
            let line = format!("clang-22 --target={target} {level} -S passes/pressure.c -o -");
            let output = sandbox.run(&format!("{line} -fpass-plugin=./plugin.so"))?;
            expect_counts(&output, &output.stdout)?;
        }
    }
    sandbox.run("clang-22 -O2 -fPIC -flto -c passes/pressure.c -o bitcode.o")?;
    let output = sandbox.run("llc-22 --load-pass-plugin=./plugin.so bitcode.o -o -")?;
    expect_counts(&output, &output.stdout)?;
    let link =
        "ld.lld-22 --load-pass-plugin=./plugin.so -shared --lto-emit-asm bitcode.o -o linked";
    let output = sandbox.run(link)?;
    expect_counts(&output, &String::from_utf8(sandbox.read("linked.lto.s")?)?)
}

fn scrub(sandbox: &Sandbox) -> Result<()> {
    build_example(sandbox, "scrub")?;
    let report =
        |state| format!("reads 100 {state}\ncalls_a_reader 101 {state}\ninnocent 5 dirty\n");
    let check = |output: Output, state| {
        let text = format!("{}{}", output.stdout, output.stderr);
        ensure!(output.succeeded() && text == report(state), "expected {state}, but {output}");
        Ok(())
    };
    for platform in PLATFORMS {
        let clang = format!("clang-22 {} -c passes/secrets.c", platform.flags()[0]);
        let plugin = "-fpass-plugin=./plugin.so";
        for (level, plugin, state) in [(2, "", "dirty"), (2, plugin, "clean"), (0, plugin, "clean")]
        {
            sandbox.run(&format!("{clang} -O{level} {plugin}"))?;
            check(run(sandbox, platform, "-O1 passes/leftovers.c secrets.o")?, state)?;
        }
        // Both plugins in one clang. The audit, or the inner entry, shows that memloom's has run.
        let policy = if platform == Platform::Rv32 { "duplicate" } else { "call-path" };
        let both = format!("-O2 --policy={policy} {plugin} passes/leftovers.c passes/secrets.c");
        check(run(sandbox, platform, &both)?, "clean")?;
        let (tool, sign) = match platform {
            Platform::Rv32 => ("disasm program", "# program, encoded"),
            _ => ("llvm-nm-22 program", "reads.with_context"),
        };
        ensure!(sandbox.run(tool)?.stdout.contains(sign), "no `{sign}` from `{tool}`");
    }
    Ok(())
}

fn tags(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, &inputs().join("passes/tag_reader.rs"))?;
    for platform in PLATFORMS {
        let target = platform.flags()[0];
        let line =
            format!("cc {target} -O2 -g --tags -fpass-plugin=./plugin.so -c passes/tagged.c");
        let output = sandbox.run(&line)?;
        ensure!(output.stderr == "line 5 loads in\nline 5 stores out\n".repeat(2), "{output}");
    }
    Ok(())
}

fn compile_case(sandbox: &Sandbox, case: &str, arguments: &str) -> Result<Output> {
    let line = format!("clang-22 -fpass-plugin=./plugin.so -c {arguments} -o case.o");
    sandbox.tool(&line).env("CASE", case).run()
}

fn positions_and_registers(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, &inputs().join("passes/cases.rs"))?;
    sandbox.write("one.c", "int main(int count, char **arguments) { return count * 40; }")?;
    let always = "AfterSelection BeforeCoalescing AfterPrologue AfterLayout BeforeEmission";
    let all = "AfterSelection AfterOptimisation BeforeCoalescing BeforeRegisterAllocation \
        AfterRegisterAllocation AfterPrologue AfterLayout BeforeEmission";
    for platform in PLATFORMS {
        let (target, plain) = (platform.flags()[0], run(sandbox, platform, "passes/pressure.c")?);
        for (level, expected) in [("-O0", always), ("-O2", all)] {
            let output = compile_case(sandbox, "positions", &format!("{target} {level} one.c"))?;
            ensure!(output.stderr.lines().eq(expected.split(' ')), "{output}");
            let arguments = format!("{target} {level} passes/pressure.c");
            compile_case(sandbox, "ruin free registers", &arguments)?.expect_status(0)?;
            run(sandbox, platform, "case.o")?.expect_status(0)?.expect_same_as(&plain)?;
        }
    }
    // In each of these, LLVM's code uses registers that its instructions do not list.
    let plain = run(sandbox, Platform::Rv32, "passes/pressure.c")?;
    for flags in ["-Os -msave-restore", "-Oz -march=rv32imac_zcmp"] {
        let arguments = format!("--target=riscv32-unknown-elf {flags} passes/pressure.c");
        compile_case(sandbox, "ruin free registers", &arguments)?.expect_status(0)?;
        sandbox.run("cc case.o -o program")?;
        let output = sandbox.run("run program")?;
        ensure!(output.stdout == plain.stdout, "expected {plain}\nbut {output}");
    }
    // memloom's passes come later, and encode what a user's has added.
    let line = "cc --policy=duplicate -fpass-plugin=./plugin.so one.c -o program";
    sandbox.tool(line).env("CASE", "extra load").succeed()?;
    let listing = sandbox.run("disasm program")?.stdout;
    let is_added = |line: &&str| line.contains("lhu t0, -2(sp)");
    ensure!(listing.lines().find(is_added).is_some_and(|it| it.contains("encoded")), "{listing}");
    for (case, platform) in [("new register", Platform::Rv32), ("x86 address", Platform::X86_64)] {
        sandbox.write("one.c", "volatile int forty = 40; int main(void) { return forty; }")?;
        compile_case(sandbox, case, &format!("{} -O2 one.c", platform.flags()[0]))?
            .expect_status(0)?;
        run(sandbox, platform, "case.o")?.expect_status(42)?;
    }
    Ok(())
}

fn mistakes(sandbox: &Sandbox) -> Result<()> {
    build(sandbox, &inputs().join("passes/cases.rs"))?;
    sandbox.write("one.c", "int f(int x) { return x * 40; }")?;
    let panicked = "internal error: the plugin `cases` panicked";
    let cases = [
        ("unknown name", "riscv32 has no instruction `ADDY`"),
        ("too few", "`ADDI` takes 3 operands, not 2"),
        ("too many", "`LUI` takes 2 operands, not 3"),
        ("register for a number", "`ADDI` takes no register as operand 2"),
        ("number for a register", "`ADD` takes a register of the class GPR as operand 2"),
        ("wrong class", "`ADD` takes a register of the class GPR as operand 2"),
        ("use for a result", "`LUI` takes a definition as operand 0"),
        ("out of range", "`ADDI` is refused by the target: Invalid immediate"),
        ("late copy", "BeforeEmission is too late for `COPY`"),
        ("bare assembly", "`INLINEASM` takes a symbol for its text, and then a number"),
        ("number for a label", "`EH_LABEL` takes one label"),
        ("number for a callee", "`PseudoCALL` takes a symbol as operand 0"),
        ("branch to a number", "`PseudoBR` takes a block to go to"),
        ("one of LLVM's own", "a pass cannot build `CFI_INSTRUCTION`"),
        (
            "edited",
            "the pass `BeforeEmission` has left invalid code: `ADDI` takes 3 operands, not 2",
        ),
        (
            "lost definition",
            "the pass `AfterSelection` has left invalid code: *** Bad machine code: Reading virtual register without a def ***",
        ),
        (
            "no terminator",
            "the plugin `cases` has left invalid IR: Basic Block in function 'f' does not have terminator!",
        ),
        ("attribute without its type", panicked),
        ("float sum of integers", panicked),
        ("impossible cast", panicked),
        ("free too early", panicked),
        ("panic in uses", panicked),
        (
            "on another target",
            "the pass `BeforeEmission` cannot run: this target has no BeforeEmission",
        ),
    ];
    for (case, message) in cases {
        let target = if case == "on another target" { "powerpc64le" } else { "riscv32" };
        let output = compile_case(sandbox, case, &format!("--target={target} -O2 one.c"))?;
        let output = output.expect_status(1)?;
        let errors = output.stderr.lines().filter_map(|line| Some(line.split_once("error: ")?.1));
        ensure!(errors.eq([message]), "expected\n{message}\nbut {output}");
        ensure!(!output.stderr.contains("Stack dump"), "{output}");
        let mut names = std::fs::read_dir(sandbox.path(""))?.flatten().map(|it| it.file_name());
        let is_output = |name: std::ffi::OsString| name.as_encoded_bytes().starts_with(b"case");
        ensure!(!names.any(is_output), "an output file is left after {output}");
    }
    Ok(())
}

/// One that memloom's plugin exports, it also takes from a plugin that was loaded earlier.
fn no_symbol_of_the_bridge_is_shared(sandbox: &Sandbox) -> Result<()> {
    let list = sandbox.tool("llvm-nm-22 --dynamic --defined-only --just-symbol-name");
    let symbols = list.arg(env!("CARGO_BIN_EXE_memloom-plugin")).succeed()?.stdout;
    let is_shared = |name: &&str| name.starts_with("ml_") || name.contains("memloom_llvm");
    ensure!(symbols.lines().any(|name| name == "llvmGetPassPluginInfo"), "{symbols}");
    symbols.lines().find(is_shared).map_or(Ok(()), |name| anyhow::bail!("it exports `{name}`"))
}
