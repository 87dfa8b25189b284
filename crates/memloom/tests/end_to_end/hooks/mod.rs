//! Hooks at the IR level, on the files of `tests/hooks/`.

mod sites;

use crate::sandbox::{Sandbox, memloom};
use crate::{trial, trials};
use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Output, Platform, Workload};

pub fn trials() -> Vec<Trial> {
    let mut all = trials![
        the_model_predicts_x86_intrinsics,
        the_model_predicts_neon_and_sve,
        the_model_predicts_gathers_and_strides,
        each_lane_of_avx512_is_reported,
        the_model_predicts_sized_atomic_calls,
        a_guard_can_be_asked_for,
        the_model_predicts_under_each_kind_of_lto,
        the_model_predicts_in_encoded_memory,
        the_model_notices_an_access_that_is_not_reported,
        hooks_are_inlined_and_unused_arguments_cost_nothing,
        state_is_read_once_in_a_loop,
        state_is_written_once_in_a_round_with_a_call,
        state_in_registers_counts_as_state_in_memory_does,
        a_library_that_hides_the_state_gets_a_warning,
        bitcode_needs_its_policy_in_the_link,
        a_shared_helper_of_memset_gets_a_warning,
        an_unknown_intrinsic_is_refused,
    ];
    all.extend(sites::trials());
    type Test = fn(&Sandbox, Platform) -> Result<()>;
    let two = &[Platform::Rv32, Platform::X86_64];
    let by_platform: [(&str, Test, &[Platform]); 4] = [
        (
            "the_model_predicts_each_kind_of_access",
            the_model_predicts_each_kind_of_access,
            &Platform::ALL,
        ),
        ("the_model_predicts_a_real_program", the_model_predicts_a_real_program, two),
        ("a_hook_is_not_entered_again", a_hook_is_not_entered_again, &Platform::ALL),
        (
            "state_is_one_and_right_wherever_control_goes",
            state_is_one_and_right_wherever_control_goes,
            &Platform::LINUX,
        ),
    ];
    for (name, test, platforms) in by_platform {
        for &platform in platforms {
            all.push(trial(format!("hooks::{name}::{platform:?}"), move |it| test(it, platform)));
        }
    }
    all
}

/// `line` is `cc` or `c++` with its arguments.
fn build(sandbox: &Sandbox, platform: Platform, line: &str, output: &str) -> Result<()> {
    let compiler = sandbox.tool(line).args(platform.flags());
    compiler.args(["-Werror", "-Wno-override-module", "-o", output]).succeed().map(drop)
}

fn run(sandbox: &Sandbox, platform: Platform, line: &str) -> Result<Output> {
    build(sandbox, platform, line, "program")?;
    platform.run(sandbox.path("program")).succeed()
}

/// The policy ends the program at the first load that it did not foresee.
fn expect_predictions(output: &Output, least: u64) -> Result<()> {
    let text = format!("{}{}", output.stdout, output.stderr);
    let count = text.lines().find_map(|line| line.strip_prefix("predicted ")?.parse::<u64>().ok());
    ensure!(count.is_some_and(|count| count >= least), "too few loads were predicted: {output}");
    Ok(())
}

fn model(sandbox: &Sandbox, platform: Platform, line: &str) -> Result<()> {
    expect_predictions(&run(sandbox, platform, &format!("{line} --policy=hooks/model.c"))?, 40)
}

fn the_model_predicts_each_kind_of_access(sandbox: &Sandbox, platform: Platform) -> Result<()> {
    let variadic = if platform == Platform::AArch64 { "" } else { "hooks/va_arg.ll" };
    for level in ["-O0", "-O2"] {
        model(sandbox, platform, &format!("cc {level} hooks/accesses.c"))?;
        model(
            sandbox,
            platform,
            &format!("cc {level} hooks/unusual.c hooks/unusual.ll {variadic}"),
        )?;
        model(sandbox, platform, &format!("c++ {level} hooks/objects.cpp"))?;
    }
    model(sandbox, platform, "cc -Os -fno-builtin hooks/own_memcpy.c")
}

fn run_workload(
    sandbox: &Sandbox,
    platform: Platform,
    name: &str,
    policy: &str,
    more: &[&str],
) -> Result<Output> {
    let policy = format!("--policy={}", sandbox.path(policy).display());
    let flags = [platform.flags(), &["-O2", "-Qunused-arguments", &policy], more].concat();
    let build = Workload::named(name)?.build(&memloom(), &flags, &sandbox.path("out"))?;
    platform.run(build.program).succeed()
}

fn the_model_predicts_a_real_program(sandbox: &Sandbox, platform: Platform) -> Result<()> {
    // Its AES reads variables that it has not set, where spills have been.
    let flags = ["-ftrivial-auto-var-init=pattern"];
    let output = run_workload(sandbox, platform, "ml-kem", "hooks/model.c", &flags)?;
    expect_predictions(&output, 1_000_000)
}

fn the_model_predicts_x86_intrinsics(sandbox: &Sandbox) -> Result<()> {
    // Not every machine has AVX2, but QEMU does.
    for level in ["-O0", "-O2"] {
        let line = format!("cc {level} -mavx2 --policy=hooks/model.c hooks/x86.c");
        build(sandbox, Platform::X86_64, &line, "program")?;
        expect_predictions(&sandbox.run("qemu-x86_64 -cpu max program")?, 200)?;
    }
    Ok(())
}

fn the_model_predicts_neon_and_sve(sandbox: &Sandbox) -> Result<()> {
    model(sandbox, Platform::AArch64, "cc -O0 -march=armv8-a+sve hooks/aarch64.c")?;
    model(sandbox, Platform::AArch64, "cc -O2 -march=armv8-a+sve hooks/aarch64.c")
}

fn the_model_predicts_gathers_and_strides(sandbox: &Sandbox) -> Result<()> {
    let line = "cc -O2 --policy=hooks/model.c hooks/strides.c hooks/strides.ll";
    build(sandbox, Platform::Rv64, line, "program")?;
    let qemu = sandbox.qemu("program").into_tool().args(["-cpu", "rv64,v=true,vext_spec=v1.0"]);
    expect_predictions(&qemu.succeed()?, 36)
}

fn each_lane_of_avx512_is_reported(sandbox: &Sandbox) -> Result<()> {
    let line = "cc -O1 -Xclang -disable-llvm-passes --policy=hooks/lanes.c hooks/avx512.ll";
    build(sandbox, Platform::X86_64, line, "program")?;
    let output = sandbox.run("qemu-x86_64 -cpu max program")?;
    ensure!(output.stdout == "r144+4 r104+4 r128+4 r120+8 r152+8 w124+4=7 w140+4=99 ", "{output}");
    Ok(())
}

fn the_model_predicts_sized_atomic_calls(sandbox: &Sandbox) -> Result<()> {
    model(sandbox, Platform::Rv32, "cc -O2 hooks/sized.c")?;
    model(sandbox, Platform::X86_64, "cc -O0 hooks/sized.c")
}

/// The hook calls nothing, and raises a signal by a trap. Only a guard keeps it from the handler.
fn a_guard_can_be_asked_for(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "signal.c",
        "#include <signal.h>\nint count_stores(void); volatile int word;\n\
         static void on_trap(int number) { word = 2; }\n\
         int main(void) { signal(SIGTRAP, on_trap); word = 1; return count_stores(); }",
    )?;
    let policy = "#include <memloom.h>\nstatic volatile int stores;\n\
         int count_stores(void) { return stores; }\n\
         void ml_on_store(const void *a, size_t n, uint64_t value, const ml_site *at) {\n\
         stores++; if (value == 1) __asm__ volatile(\"int3\"); }\n";
    for (name, more, stores) in [("open.c", "", 2), ("guarded.c", "ML_HOOK_GUARD(1);", 1)] {
        sandbox.write(name, format!("{policy}{more}"))?;
        build(sandbox, Platform::X86_64, &format!("cc -O2 --policy={name} signal.c"), "program")?;
        Platform::X86_64.run(sandbox.path("program")).run()?.expect_status(stores)?;
    }
    Ok(())
}

fn the_model_predicts_under_each_kind_of_lto(sandbox: &Sandbox) -> Result<()> {
    for (platform, flags) in [
        (Platform::X86_64, "-O2 -flto"),
        (Platform::X86_64, "-O0 -flto=thin"),
        (Platform::AArch64, "-O3 -flto=thin"),
        (Platform::X86_64, "-O1 -flto -ffat-lto-objects"),
        (Platform::X86_64, "-O2 -save-temps -Ihooks"),
        (Platform::Rv32, "-Oz -flto"),
    ] {
        let line = format!("cc {flags} hooks/accesses.c");
        model(sandbox, platform, &line)?;
    }
    Ok(())
}

fn the_model_predicts_in_encoded_memory(sandbox: &Sandbox) -> Result<()> {
    model(sandbox, Platform::Rv32, "cc -O2 --policy=complement hooks/accesses.c")?;
    sandbox.expect_clean_audit("program").map(drop)
}

fn the_model_notices_an_access_that_is_not_reported(sandbox: &Sandbox) -> Result<()> {
    let line = "cc -O2 --policy=hooks/model.c --hook-skip=kind:atomic hooks/accesses.c";
    build(sandbox, Platform::X86_64, line, "program")?;
    let output = Platform::X86_64.run(sandbox.path("program")).run()?.expect_status(1)?;
    ensure!(output.stdout.starts_with("byte 0 has +0 loads and -1 stores"), "{output}");
    Ok(())
}

fn a_hook_is_not_entered_again(sandbox: &Sandbox, platform: Platform) -> Result<()> {
    for level in ["-O0", "-O2"] {
        let output = run(
            sandbox,
            platform,
            &format!("cc {level} --policy=hooks/calling.c hooks/reentry.c"),
        )?;
        ensure!(format!("{}{}", output.stdout, output.stderr) == "the hook saw 1\n", "{output}");
    }
    Ok(())
}

fn state_is_one_and_right_wherever_control_goes(
    sandbox: &Sandbox,
    platform: Platform,
) -> Result<()> {
    let common = "-O2 --policy=hooks/count.c";
    let library = format!("cc {common} -fPIC -shared hooks/chain.c");
    build(sandbox, platform, &library, "library.so")?;
    build(sandbox, platform, &format!("{library} -Wl,-Bsymbolic"), "symbolic.so")?;
    build(
        sandbox,
        platform,
        &format!("cc {common} -Qunused-arguments -c hooks/chain.c"),
        "chain.o",
    )?;
    build(sandbox, platform, &format!("c++ {common} hooks/state.cpp chain.o"), "program")?;
    ["library.so", "symbolic.so"].into_iter().try_for_each(|library| {
        platform.run(sandbox.path("program")).arg(sandbox.path(library)).succeed().map(drop)
    })
}

fn assembly(sandbox: &Sandbox, platform: Platform, arguments: &str) -> Result<String> {
    build(sandbox, platform, &format!("cc -S -Qunused-arguments {arguments}"), "out.s")?;
    Ok(String::from_utf8(sandbox.read("out.s")?)?)
}

fn hooks_are_inlined_and_unused_arguments_cost_nothing(sandbox: &Sandbox) -> Result<()> {
    for platform in [Platform::Rv32, Platform::X86_64, Platform::AArch64] {
        for level in ["-O0", "-O1", "-O2", "-Oz"] {
            let text = assembly(
                sandbox,
                platform,
                &format!("{level} --policy=hooks/count.c hooks/chain.c"),
            )?;
            ensure!(text.contains("_stores"), "{platform:?} {level} counts nothing:\n{text}");
            for word in ["ml_on_", "ml.site", "ml.text"] {
                ensure!(!text.contains(word), "{platform:?} {level} has `{word}`:\n{text}");
            }
        }
    }
    // Hooks that do nothing leave the instructions of the plain build.
    let empty = "(const void *a, size_t s, uint64_t v, const ml_site *at) {}\n";
    sandbox.write(
        "empty.c",
        format!("#include <memloom.h>\nvoid ml_on_load{empty}void ml_on_store{empty}"),
    )?;
    let instructions = |policy: &str| -> Result<Vec<String>> {
        let text = assembly(sandbox, Platform::X86_64, &format!("-O2 {policy} hooks/chain.c"))?;
        let lines = text.lines().filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
        Ok(lines.map(str::to_owned).collect())
    };
    let (plain, hooked) = (instructions("")?, instructions("--policy=empty.c")?);
    ensure!(plain.len() > 5 && plain == hooked, "{plain:#?} became {hooked:#?}");
    Ok(())
}

fn state_is_read_once_in_a_loop(sandbox: &Sandbox) -> Result<()> {
    let text = assembly(sandbox, Platform::Rv32, "-O2 --policy=hooks/count.c hooks/chain.c")?;
    let body = text.split("Inner Loop Header").nth(1).and_then(|rest| rest.split("\tbnez").next());
    let body = body.with_context(|| format!("there is no loop in\n{text}"))?;
    let count = |mnemonic| body.matches(mnemonic).count();
    ensure!((count("\tlw\t"), count("\tsw\t")) == (1, 3), "the loop is\n{body}");
    Ok(())
}

fn state_is_written_once_in_a_round_with_a_call(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "calls.c",
        "int next(int);\nvoid walk(int *a, int *b) { int more; do *a = 1, *b = more = next(0); while (more); }",
    )?;
    let text = assembly(sandbox, Platform::Rv32, "-O2 --policy=hooks/count.c calls.c")?;
    let body = text.split("Inner Loop Header").nth(1).and_then(|rest| rest.split("\tbnez").next());
    let body = body.with_context(|| format!("there is no loop in\n{text}"))?;
    ensure!(body.matches("\tsw\t").count() == 3, "the loop is\n{body}");
    Ok(())
}

fn state_in_registers_counts_as_state_in_memory_does(sandbox: &Sandbox) -> Result<()> {
    let report = r#"
        #include <stdio.h>
        __attribute__((destructor)) static void report(void) { printf("%lu %lu\n", loads, stores); }
    "#;
    let count = |name: &str, qualifier: &str| {
        let text = format!("#define QUALIFIER {qualifier}\n#include \"hooks/count.c\"{report}");
        sandbox.write(name, text)?;
        run_workload(sandbox, Platform::X86_64, "littlefs", name, &[])
    };
    let (fast, slow) = (count("fast.c", "")?, count("slow.c", "volatile")?);
    ensure!(fast.stdout.lines().last().is_some_and(|counts| counts.len() > 12), "{fast}");
    fast.expect_same_as(&slow)
}

fn a_library_that_hides_the_state_gets_a_warning(sandbox: &Sandbox) -> Result<()> {
    for (names, is_hidden) in [("walk;", true), ("walk; __ml_*;", false)] {
        sandbox.write("exports", format!("{{ global: {names} local: *; }};"))?;
        let line =
            "cc --target=x86_64-linux-gnu -fPIC -shared --policy=hooks/count.c hooks/chain.c";
        let output = sandbox.run(&format!("{line} -Wl,--version-script=exports"))?;
        ensure!(
            output.stderr.contains("its own copy of a policy's state") == is_hidden,
            "{output}"
        );
    }
    sandbox.write("exports", "{ local: *; };")?;
    let line = "cc --target=x86_64-linux-gnu --policy=hooks/count.c subjects/hello.c";
    let output = sandbox.run(&format!("{line} -Wl,--version-script=exports"))?;
    ensure!(output.stderr.contains("its own copy of a policy's state"), "{output}");
    Ok(())
}

fn bitcode_needs_its_policy_in_the_link(sandbox: &Sandbox) -> Result<()> {
    let compiler = "cc --target=x86_64-linux-gnu -O2 -flto";
    sandbox.run(&format!("{compiler} --policy=hooks/count.c -c subjects/hello.c"))?;
    sandbox.run("ar rcs libhello.a hello.o")?;
    for (inputs, name) in [("hello.o", "hello.o"), ("-L. -lhello", "./libhello.a")] {
        let message = format!(
            "memloom: error: {name} has code built with --policy=hooks/count.c, but this link has no policy; add --policy=hooks/count.c"
        );
        sandbox.expect_refusal(sandbox.tool(&format!("{compiler} {inputs}")), &message)?;
    }
    Ok(())
}

fn a_shared_helper_of_memset_gets_a_warning(sandbox: &Sandbox) -> Result<()> {
    let source = "void put(char *to, int byte) { *to = byte; }
        void *memset(void *to, int byte, unsigned size) { while (size--) put(to + size, byte); return to; }";
    sandbox.write("own.c", source)?;
    let output = sandbox.run("cc --policy=hooks/count.c -c own.c")?;
    ensure!(output.stderr.contains("`put` may report them again"), "{output}");
    Ok(())
}

fn an_unknown_intrinsic_is_refused(sandbox: &Sandbox) -> Result<()> {
    let line =
        "cc --target=x86_64-linux-gnu -O2 -c --policy=hooks/count.c hooks/unknown.c -o out.o";
    let output = sandbox.tool(line).run()?.expect_status(1)?;
    let messages: Vec<_> = output.stderr.lines().filter(|line| line.contains(": hooks ")).collect();
    let expected = [
        "hooks/unknown.c:4:25: error: hooks cannot report what `llvm.x86.fxsave` reads or writes; to go without, mark the function ML_UNHOOKED, or use --hook-skip",
        "hooks/unknown.c:6:22: warning: hooks at the IR level do not see what inline assembly does with its memory operands",
    ];
    ensure!(messages == expected && !sandbox.path("out.o").exists(), "{output}");
    let output =
        sandbox.run(&format!("{line} --hook-skip=function:save --hook-skip=function:bump"))?;
    ensure!(output.stderr.is_empty(), "{output}");
    Ok(())
}
