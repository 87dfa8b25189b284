//! What the compiler does differently where memory is dear, and the room that woven code takes.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;

use crate::sandbox::Sandbox;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        loops_are_unrolled_unless_the_user_wants_otherwise,
        a_tuned_build_has_the_same_loops_and_results_without_a_codec,
        shared_routines_save_room_and_link_with_inline_code,
        a_path_without_calls_saves_no_register,
        a_function_with_a_section_calls_no_routine,
        weave_refuses_what_it_cannot_do,
    ]
}

/// Each copy of the body of `counted` has one.
fn multiplications(sandbox: &Sandbox, flags: &str) -> Result<usize> {
    let text = sandbox.run(&format!("cc {flags} -S -o - programs/loops.c"))?.stdout;
    Ok(text.matches("\tmul\t").count())
}

fn loops_are_unrolled_unless_the_user_wants_otherwise(sandbox: &Sandbox) -> Result<()> {
    for (flags, copies) in [
        ("-O2", 5),
        ("-O2 -fno-unroll-loops", 1),
        ("-O1", 1),
        ("-Os", 1),
        ("-O2 --weave=shared", 1),
    ] {
        let found = multiplications(sandbox, &format!("{flags} --policy=duplicate"))?;
        ensure!(found == copies, "{flags}: {found} copies of the loop, not {copies}");
    }
    Ok(())
}

fn a_tuned_build_has_the_same_loops_and_results_without_a_codec(sandbox: &Sandbox) -> Result<()> {
    let copies = [multiplications(sandbox, "-O2")?, multiplications(sandbox, "-O2 --tuned")?];
    ensure!(copies == [1, 5], "{copies:?} copies of the loop");
    sandbox.build("-O2 -fno-builtin programs/blocks.c", "plain")?;
    sandbox
        .build("-O2 -fno-builtin --tuned programs/blocks.c", "tuned")?
        .symbol("copy_forwards")?;
    sandbox.qemu("tuned").succeed()?.expect_same_as(&sandbox.qemu("plain").succeed()?)
}

fn shared_routines_save_room_and_link_with_inline_code(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 programs/crowded_frames.c", "plain")?;
    let (expected, mut sizes) = (sandbox.qemu("plain").succeed()?, Vec::new());
    for [compiled, linked] in [["inline", "shared"], ["shared", "inline"]] {
        sandbox.run(&format!(
            "cc -O2 --policy=duplicate --weave={compiled} -c programs/crowded_frames.c"
        ))?;
        let link = format!("--policy=duplicate --weave={linked} crowded_frames.o");
        let elf = sandbox.build(&link, "mixed")?;
        sandbox.qemu("mixed").succeed()?.expect_same_as(&expected)?;
        sizes.push([elf.symbol("shrink_wrapped")?.len(), elf.symbol("vfprintf")?.len()]);
    }
    let each_follows_its_step = sizes[1][0] < sizes[0][0] && sizes[0][1] < sizes[1][1];
    ensure!(each_follows_its_step, "the program's function and the library's take {sizes:?}");
    Ok(())
}

fn assembly(sandbox: &Sandbox, flags: &str, source: &str) -> Result<String> {
    let compiler = sandbox.tool(&format!("cc -O2 --policy=duplicate {flags} -S -o - -xc -"));
    Ok(compiler.stdin(source).succeed()?.stdout)
}

fn a_path_without_calls_saves_no_register(sandbox: &Sandbox) -> Result<()> {
    let text = assembly(sandbox, "", "void g(void); void f(int k) { if (k) g(), g(); }")?;
    let [test, save] = ["\tbeqz\t", "\tsw\tra"].map(|instruction| text.find(instruction));
    ensure!(test.is_some() && test < save, "{text}");
    Ok(())
}

fn a_function_with_a_section_calls_no_routine(sandbox: &Sandbox) -> Result<()> {
    for (attribute, calls) in [("", true), ("__attribute__((section(\".ram\")))", false)] {
        let source = format!("{attribute} int f(int *p) {{ return *p; }}");
        let text = assembly(sandbox, "--weave=shared", &source)?;
        ensure!(text.contains("__memloom_shared_") == calls, "{text}");
    }
    Ok(())
}

fn weave_refuses_what_it_cannot_do(sandbox: &Sandbox) -> Result<()> {
    let build = |flags| sandbox.tool(&format!("cc --policy=duplicate {flags} programs/loops.c"));
    sandbox.expect_refusal(
        build("--weave=small"),
        "memloom: error: --weave=small: expected `inline` or `shared`",
    )?;
    sandbox.expect_refusal(
        build("--weave=shared --policy=machine_hooks/model.c --hook-level=machine"),
        "memloom: error: --weave=shared cannot be combined with --hook-level=machine",
    )
}
