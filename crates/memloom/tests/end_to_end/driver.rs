//! The command in unusual surroundings, and on damaged input.

use std::os::unix::fs::symlink;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Elf, Output, Status, repository_root};

use crate::sandbox::Sandbox;

const HELLO: &str = "-O2 --policy=duplicate subjects/hello.c";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_missing_tool_names_its_package,
        llvm_is_found_by_its_version,
        a_copy_of_a_shipped_policy_gives_the_same_code,
        an_edited_policy_takes_effect,
        an_edited_header_of_a_policy_takes_effect,
        odd_names_and_line_ends_work,
        parallel_builds_share_a_cold_cache_and_agree,
        no_home_is_needed,
        output_can_be_discarded,
        a_stripped_program_runs,
        damaged_link_inputs_cause_no_panic,
        damaged_programs_cause_no_panic,
    ]
}

fn expect_hello(sandbox: &Sandbox, program: &str) -> Result<()> {
    let output = sandbox.qemu(program).succeed()?;
    ensure!(output.stdout == "hello 42\n", "{output}");
    Ok(())
}

fn shipped_policy(name: &str) -> Result<String> {
    let directory = repository_root().join("crates/memloom/policies");
    Ok(std::fs::read_to_string(directory.join(name).with_extension("c"))?)
}

fn a_missing_tool_names_its_package(sandbox: &Sandbox) -> Result<()> {
    const TOOLS: [(&str, &str, &str); 4] = [
        ("clang-22", "clang-22", "cc subjects/hello.c"),
        ("ld.lld-22", "lld-22", "cc subjects/hello.c"),
        ("llvm-strip-22", "llvm-22", "cc -s subjects/hello.c"),
        ("qemu-system-riscv32", "qemu-system-misc", "run --qemu a.out"),
    ];
    std::fs::create_dir(sandbox.path("bin"))?;
    for (tool, package, command) in TOOLS {
        if command.starts_with("run") {
            sandbox.run("cc subjects/hello.c")?;
        }
        let output =
            sandbox.tool(command).env("PATH", sandbox.path("bin")).run()?.expect_status(1)?;
        let message =
            format!("memloom: error: {tool} is missing: install the Debian package {package}");
        ensure!(output.stderr.lines().next() == Some(&message), "expected {message}, but {output}");
        let installed = sandbox.tool("sh -c").arg(format!("command -v {tool}")).succeed()?.stdout;
        symlink(installed.trim_end(), sandbox.path("bin").join(tool))?;
    }
    Ok(())
}

fn llvm_is_found_by_its_version(sandbox: &Sandbox) -> Result<()> {
    sandbox
        .shell(
            r#"mkdir old new
            printf '#!/bin/sh\necho Debian clang version 14.0.6\n' > old/clang
            chmod +x old/clang
            touch old/llvm-config new/llvm-config
            ln -s "$(command -v clang-22)" new/clang
            ln -s "$(command -v ld.lld-22)" new/ld.lld"#,
        )
        .succeed()?;
    let [old, new] = ["old", "new"].map(|name| sandbox.path(name).display().to_string());
    let build = || sandbox.tool("cc subjects/hello.c");
    let message = format!(
        "memloom: error: {old}/clang is version 14.0.6, but memloom needs LLVM 22: install the Debian \
         package clang-22, or set MEMLOOM_LLVM_CONFIG to the llvm-config of an LLVM 22"
    );
    sandbox.expect_refusal(build().env("PATH", &old), &message)?;
    sandbox.expect_refusal(build().env("MEMLOOM_LLVM_CONFIG", "old/llvm-config"), &message)?;
    build().env("PATH", format!("{old}:{new}")).succeed()?;
    build().env("PATH", &old).env("MEMLOOM_LLVM_CONFIG", "new/llvm-config").succeed()?;
    expect_hello(sandbox, "a.out")
}

fn loaded_bytes(elf: &Elf) -> Result<Vec<&[u8]>> {
    let loaded = elf.sections().iter().filter(|section| section.is_loaded());
    loaded.map(|section| elf.contents(section.addresses.clone())).collect()
}

fn a_copy_of_a_shipped_policy_gives_the_same_code(sandbox: &Sandbox) -> Result<()> {
    for name in ["duplicate", "complement", "address", "an", "correct", "mask", "counter"] {
        sandbox.write("copy.c", shipped_policy(name)?)?;
        let shipped =
            sandbox.build(&format!("-O2 --policy={name} programs/widths.c"), "shipped")?;
        let copy = sandbox.build("-O2 --policy=copy.c programs/widths.c", "copy")?;
        ensure!(loaded_bytes(&shipped)? == loaded_bytes(&copy)?, "a copy of {name} differs");
    }
    Ok(())
}

pub const KEYED_POLICY: &str = "#include <memloom.h>
ml_cells ml_encode(ml_word value, uintptr_t address) { return (ml_cells){value, value ^ KEY}; }
ml_word ml_decode(ml_cells cells, uintptr_t address) {
  if ((cells.first ^ KEY) != cells.second) ml_fault(address);
  return cells.first;
}
";

/// `set_key` makes `mine.c` a [`KEYED_POLICY`] with that key.
fn expect_edits_to_take_effect(
    sandbox: &Sandbox,
    set_key: impl Fn(u32) -> Result<()>,
) -> Result<()> {
    for key in [0x100u32, 0x200] {
        set_key(key)?;
        sandbox.run(&format!("cc --policy=mine.c -c subjects/hello.c -o {key:x}.o"))?;
        let elf = sandbox.build(&format!("--policy=mine.c {key:x}.o"), "hello")?;
        let cell = elf.address("counter")? + elf.address("__memloom_distance")?;
        ensure!(elf.contents(cell..cell + 4)? == (41 ^ key).to_le_bytes(), "{key:#x} is not used");
        expect_hello(sandbox, "hello")?;
    }
    sandbox.expect_refusal(
        sandbox.tool("cc --policy=mine.c 100.o"),
        "memloom: error: 100.o has code built with --policy=mine.c --layout=split, \
         but a policy or an option that goes with it has changed since; compile it again",
    )
}

fn an_edited_policy_takes_effect(sandbox: &Sandbox) -> Result<()> {
    let set_key = |key| sandbox.write("mine.c", format!("#define KEY {key}\n{KEYED_POLICY}"));
    expect_edits_to_take_effect(sandbox, set_key)
}

fn an_edited_header_of_a_policy_takes_effect(sandbox: &Sandbox) -> Result<()> {
    sandbox
        .write("mine.c", format!("#include \"key.h\" /* before <memloom.h> */\n{KEYED_POLICY}"))?;
    expect_edits_to_take_effect(sandbox, |key| {
        sandbox.write("key.h", format!("#define KEY {key}\n"))
    })
}

fn odd_names_and_line_ends_work(sandbox: &Sandbox) -> Result<()> {
    let policy = shipped_policy("complement")?.replace('\n', "\r\n");
    std::fs::create_dir(sandbox.path("é, a"))?;
    sandbox.write("é, a/my \"policy\".c", format!("\u{feff}{policy}"))?;
    sandbox.write("é, a/hé llo.c", sandbox.read("subjects/hello.c")?)?;
    sandbox.write("inner", "'--policy=é, a/my \"policy\".c'\r\n")?;
    sandbox.write("outer", "-O2 @inner é,\\ a/hé\\ llo.c\n-o \"é, a/out put\"")?;
    let odd = sandbox.path("é, a");
    sandbox
        .tool("cc @outer")
        .env("TMPDIR", &odd)
        .env("MEMLOOM_CACHE_DIR", odd.join("c ache"))
        .succeed()?;
    let output = sandbox.tool("run").arg("é, a/out put").succeed()?;
    ensure!(output.stdout == "hello 42\n", "{output}");
    sandbox.tool("audit").arg("é, a/out put").succeed().map(drop)
}

fn parallel_builds_share_a_cold_cache_and_agree(sandbox: &Sandbox) -> Result<()> {
    let flags = "-O2 -g --policy=duplicate programs/inline_assembly.c";
    std::thread::scope(|scope| {
        let jobs = [0, 1, 2, 3].map(|job| {
            let build = sandbox.tool(&format!("cc {flags} -o {job}"));
            scope.spawn(|| build.env("MEMLOOM_CACHE_DIR", sandbox.path("cache")).succeed())
        });
        jobs.into_iter().try_for_each(|job| job.join().ok().context("a job panicked")?.map(drop))
    })?;
    for job in ["1", "2", "3"] {
        ensure!(sandbox.read(job)? == sandbox.read("0")?, "job {job} made another program");
    }
    sandbox.build(flags, "warm")?;
    ensure!(sandbox.read("warm")? == sandbox.read("0")?, "the cache changes the program");
    Ok(())
}

fn no_home_is_needed(sandbox: &Sandbox) -> Result<()> {
    // Nobody can make a directory in a file, not even root.
    sandbox.write("file", "")?;
    let build = sandbox.tool(&format!("cc {HELLO} -MD -MF rule -include memloom.h -o homeless"));
    let build = build.env("HOME", sandbox.path("file")).env("TMPDIR", sandbox.path(""));
    build.env("MEMLOOM_CACHE_DIR", "").env("XDG_CACHE_HOME", "").succeed()?;
    // It fails if a file that the rule names has gone.
    sandbox.run("make -f rule")?;
    sandbox.build(HELLO, "usual")?;
    ensure!(sandbox.read("homeless")? == sandbox.read("usual")?, "the output is not reproducible");
    Ok(())
}

fn output_can_be_discarded(sandbox: &Sandbox) -> Result<()> {
    // Through a link, so that a build that replaces its output cannot harm the device.
    symlink("/dev/null", sandbox.path("null"))?;
    sandbox.run(&format!("cc {HELLO} -o null"))?;
    ensure!(sandbox.path("null").is_symlink(), "the output was replaced, not written to");
    Ok(())
}

fn a_stripped_program_runs(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build(&format!("{HELLO} -s"), "stripped")?;
    ensure!(elf.symbol("main").is_err(), "the symbols are still there");
    expect_hello(sandbox, "stripped")
}

/// Copies with one byte in the first or the last part changed, where the tables of a file lie.
fn mutants(original: &[u8], tail: usize, count: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |index| {
        let step = index * 7919;
        let at = if index % 4 == 0 { 4 + step % 60 } else { original.len() - 1 - step % tail };
        let mut mutant = original.to_vec();
        mutant[at] ^= [0x80, 0xff, 0x01][index % 3];
        mutant
    })
}

fn expect_no_crash(output: Output) -> Result<()> {
    let is_orderly = matches!(output.status, Status::Exited(0 | 1));
    ensure!(is_orderly && !output.stderr.contains("panicked"), "{output}");
    Ok(())
}

fn expect_error_about(output: Output, name: &str) -> Result<()> {
    let output = output.expect_status(1)?;
    ensure!(output.stderr.contains(name), "expected an error about {name}, but {output}");
    expect_no_crash(output)
}

fn damaged_link_inputs_cause_no_panic(sandbox: &Sandbox) -> Result<()> {
    sandbox.run("gcc -O2 -g -c programs/parts/foreign.c")?;
    sandbox.run("ar rcs foreign.a foreign.o")?;
    sandbox.run("cc --policy=duplicate -c programs/gcc_object.c")?;
    let link = |contents: &[u8]| {
        sandbox.write("damaged.o", contents)?;
        sandbox.tool("cc --policy=duplicate gcc_object.o damaged.o").run()
    };
    for original in [sandbox.read("foreign.o")?, sandbox.read("foreign.a")?] {
        for length in [20, 100, original.len() / 2, original.len() - 10] {
            expect_error_about(link(&original[..length])?, "damaged.o")?;
        }
        mutants(&original, 3000, 15).try_for_each(|mutant| expect_no_crash(link(&mutant)?))?;
    }
    Ok(())
}

fn damaged_programs_cause_no_panic(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 -g --policy=duplicate subjects/sort.c", "sort")?;
    let original = sandbox.read("sort")?;
    for length in [0, 20, 100] {
        sandbox.write("damaged", &original[..length])?;
        for command in ["audit", "disasm", "run", "run --stats", "run --qemu"] {
            expect_error_about(sandbox.tool(command).arg("damaged").run()?, "damaged")?;
        }
    }
    for mutant in mutants(&original, 1000, 40) {
        sandbox.write("damaged", mutant)?;
        expect_no_crash(sandbox.tool("disasm damaged").run()?)?;
    }
    Ok(())
}
