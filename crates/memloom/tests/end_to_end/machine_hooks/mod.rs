//! Hooks at the machine level. The files of `programs/` also run under a model of memory.

mod stepping;

use anyhow::{Context, Result, bail, ensure};
use libtest_mimic::Trial;
use stepping::Access;

use crate::sandbox::Sandbox;

const MIXTURE: &str = "machine_hooks/mixture.c machine_hooks/crowded.S";
const LEVEL: &str = "--hook-level=machine";

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        sites_have_their_lines_and_origins,
        a_hook_changes_neither_errno_nor_floats,
        filters_apply,
        an_overrun_stack_ends_the_program,
        firmware_starts_its_hooks_whatever_memory_held,
        what_hooks_would_miss_is_refused,
        custom_instructions_are_reported,
        sites_have_their_tags,
        a_method_goes_by_its_own_name,
    ];
    for (flags, policy) in [
        ("-O2", "record"),
        ("-O0", "record"),
        ("-Oz -msave-restore -g", "record"),
        ("-O2 -march=rv64imafdc", "record"),
        ("-O2 -march=rv32imafdc", "record_by_calls"),
        ("-Os -march=rv32emac", "record_by_calls"),
    ] {
        let name = format!("machine_hooks::agree_with_single_steps {flags} {policy}");
        trials.push(crate::trial(name, move |sandbox| {
            agree_with_single_steps(sandbox, flags, policy)
        }));
    }
    trials
}

fn reported(output: &str) -> Result<Vec<Access>> {
    let parse = |line: &str| {
        let [kind, address, size, value] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("unexpected output: {line}");
        };
        Ok(Access {
            is_store: kind == "store",
            address: u64::from_str_radix(address, 16)?,
            size: size.parse()?,
            value: Some(u32::from_str_radix(value, 16)?),
        })
    };
    output.lines().map(parse).collect()
}

fn agree_with_single_steps(sandbox: &Sandbox, flags: &str, policy: &str) -> Result<()> {
    let plain = sandbox.build(&format!("{flags} {MIXTURE}"), "plain")?;
    let built = sandbox.run(&format!(
        "cc {flags} {MIXTURE} --policy=machine_hooks/{policy}.c {LEVEL} -o hooked"
    ))?;
    ensure!(built.stderr.is_empty(), "expected a silent build, but {built}");
    let mark = u64::from(plain.address("mark")?);
    let between_marks = |all: Vec<Access>| {
        let is_mark = |access: &Access| access.address == mark && access.value != Some(0);
        let ends = all.iter().position(is_mark).zip(all.iter().rposition(is_mark));
        ends.map(|(first, last)| all[first..=last].to_vec()).context("no store to the mark")
    };
    let expected = between_marks(stepping::accesses(sandbox, "plain")?)?;
    let found = between_marks(reported(&sandbox.qemu("hooked").succeed()?.stdout)?)?;
    ensure!(expected.len() > 500, "only {} accesses", expected.len());
    let span = |name: &str| {
        let section = plain.sections().iter().find(|section| section.name == name);
        section.map(|section| section.addresses.clone()).context("a section is missing")
    };
    let (code, variables) = (span(".text")?, span(".data")?.start..span(".memloom.heap")?.end);
    for (index, (expected, found)) in expected.iter().zip(&found).enumerate() {
        // Code has moved, which also shows in jump tables. On the stack, a saved register may
        // hold what a hook left in it while it was dead.
        let is_known =
            |value: &u32| !code.contains(value) && variables.contains(&(expected.address as u32));
        let value = expected.value.filter(is_known).or(found.value);
        ensure!(
            Access { value, ..*expected } == *found,
            "access {index}: {expected:x?}, but {found:x?}"
        );
    }
    ensure!(expected.len() == found.len(), "{} accesses, but {}", expected.len(), found.len());
    Ok(())
}

fn sites(sandbox: &Sandbox, flags: &str) -> Result<String> {
    sandbox.run(&format!("cc -O2 {flags} --policy=machine_hooks/sites.c {LEVEL} -o program"))?;
    Ok(sandbox.qemu("program").succeed()?.stdout)
}

fn sites_have_their_lines_and_origins(sandbox: &Sandbox) -> Result<()> {
    let output = sites(sandbox, MIXTURE)?;
    let source = String::from_utf8(sandbox.read("machine_hooks/mixture.c")?)?;
    let line = source.lines().position(|line| line == "  mark = 1;").context("no mark")? + 1;
    let first = format!("machine_hooks/mixture.c:{line}:8 main, flags 3, 2.0, id ");
    ensure!(output.starts_with(&first), "expected {first}, but {output}");
    // All but constant pools and outlined code.
    ensure!(output.ends_with("origins 0 1 2 3 4 5 8 9 10\n"), "{output}");
    for flags in ["-g", "-flto", "--policy=complement --layout=interleaved"] {
        let other = sites(sandbox, &format!("{MIXTURE} {flags}"))?;
        ensure!(other == output, "with {flags}\n{other}but without\n{output}");
    }
    Ok(())
}

fn a_hook_changes_neither_errno_nor_floats(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "floats.c",
        "#include <errno.h>\nvolatile int mark; volatile double input = 1.5;\n\
         int main(void) { errno = 0; double x = input, y = x * x; mark = 1;\n\
         return *(volatile int *)&errno || x + y * input != 4.875; }",
    )?;
    let output = sites(sandbox, "-march=rv32imafdc floats.c")?;
    ensure!(output.starts_with("floats.c:3:63 main, flags 3, 2.0"), "{output}");
    Ok(())
}

fn filters_apply(sandbox: &Sandbox) -> Result<()> {
    let filters =
        "--hook-only=function:under_* --hook-only=function:qsort --hook-skip=origin:frame";
    let output = sites(sandbox, &format!("{MIXTURE} {filters}"))?;
    ensure!(output == "origins 0 1 10\n", "{output}");
    sandbox.write(
        "quiet.c",
        "#include <memloom.h>\nvolatile int mark;\nML_UNHOOKED int main(void) { mark = 1; }",
    )?;
    sandbox.write(
        "naked.c",
        "volatile int mark;\n__attribute__((naked)) int main(void) { __asm__(\"sw sp, mark, a0; li a0, 0; ret\"); }",
    )?;
    for file in ["quiet.c", "naked.c"] {
        let output = sites(sandbox, file)?;
        ensure!(output == "origins 10\n", "{file}: {output}");
    }
    Ok(())
}

fn an_overrun_stack_ends_the_program(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "deep.c",
        "#include <memloom.h>\nvoid ml_on_load(const void *a, size_t n, uint64_t v, const ml_site *s) {\n\
         volatile char room[20000]; for (int i = 20000; i--;) room[i] = 1; }",
    )?;
    let build = format!("cc -O2 subjects/hello.c --policy=deep.c {LEVEL} -o program");
    sandbox.run(&format!("{build} --hook-stack=20K"))?;
    sandbox.qemu("program").succeed()?;
    sandbox.run(&format!("{build} --hook-stack=20000"))?;
    let output = sandbox.qemu("program").run()?.expect_status(70)?;
    let said = output.stdout.clone() + &output.stderr;
    ensure!(
        said == "memloom: a hook overran its stack; link with a larger --hook-stack\n",
        "{output}"
    );
    Ok(())
}

/// RAM is full of ones at reset, so a hook that ran before start-up would store to nowhere.
fn firmware_starts_its_hooks_whatever_memory_held(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("ones", vec![0xff; 1 << 20])?;
    sandbox.write("once.c", "volatile int mark;\nint main(void) { mark = 7; }")?;
    let memories = "--flash=0x80000000:1M --ram=0x80100000:1M";
    for linker in ["lld", "bfd"] {
        let flags = format!(
            "-O2 once.c --policy=machine_hooks/record.c {LEVEL} {memories} -fuse-ld={linker}"
        );
        let mark = sandbox.build(&flags, "program")?.address("mark")?;
        let loader = ["-device", "loader,file=ones,addr=0x80100000"];
        let output = sandbox.qemu("program").into_tool().args(loader).succeed()?;
        ensure!(output.stdout.contains(&format!("store {mark:x} 4 7\n")), "{output}");
    }
    Ok(())
}

fn what_hooks_would_miss_is_refused(sandbox: &Sandbox) -> Result<()> {
    let build =
        |rest: &str| sandbox.tool(&format!("cc --policy=machine_hooks/record.c {LEVEL} {rest}"));
    sandbox.write("unknown.S", ".globl main\nmain: .insn r 0xb, 0, 0, a0, a0, a0\nret\n")?;
    sandbox.expect_refusal(
        build("unknown.S"),
        "memloom: error: cannot rewrite unknown.S, `main`+0x0: 0x00a5050b is not an instruction that memloom knows",
    )?;
    sandbox.write("bare.c", "int word;\nvoid _start(void) { word = 1; }")?;
    sandbox.expect_refusal(
        build("-nostartfiles bare.c"),
        "memloom: error: the program has no `main`, so its hooks would never start; call ml_start_hooks() once start-up has prepared memory",
    )?;
    sandbox.write("hidden.c", "int word;\nint main(void) { return word; }")?;
    sandbox.run("clang -c hidden.c")?;
    sandbox.write("hidden.ld", "INPUT(hidden.o)")?;
    sandbox.expect_refusal(
        build("hidden.ld"),
        "memloom: error: hooks would not see `main`, whose file is not on the command line; name it there, and not in a linker script",
    )?;
    sandbox.expect_refusal(
        build("--target=x86_64-linux-gnu hidden.c"),
        "memloom: error: --hook-level=machine works only on RISC-V; on x86_64 use --hook-level=ir",
    )
}

fn custom_instructions_are_reported(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "bump.c",
        "#include <memloom.h>\nstatic uint32_t bump(uint32_t *at, uint32_t by) { return (*at += by) + 1; }\n\
         ML_INSTRUCTION(bump, ML_R(0xb, 1, 0));",
    )?;
    sandbox.write("use.c", "#include \"bump.c\"\nuint32_t word = 5;\nint main(void) { return __builtin_ml_bump(&word, 2) != 8; }")?;
    let flags = format!("-O2 use.c --policy=bump.c --policy=machine_hooks/record.c {LEVEL}");
    let word = sandbox.build(&flags, "program")?.address("word")?;
    let all = reported(&sandbox.qemu("program").succeed()?.stdout)?;
    let own = all.iter().filter(|access| access.address == u64::from(word));
    let own: Vec<_> = own.map(|access| (access.is_store, access.size, access.value)).collect();
    ensure!(own == [(false, 4, Some(5)), (true, 4, Some(7))], "{own:?}");
    Ok(())
}

fn sites_have_their_tags(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "tagged.c",
        "#include <memloom.h>\nuint32_t words[3];\nint main(void) {\n\
         *ML_TAGGED(\"mystore1\", words) = 5, words[1] = 6, *ML_TAGGED(\"other\", words + 2) = 7; }",
    )?;
    let policies = "--policy=tagged-stores --policy=machine_hooks/record.c";
    let flags =
        format!("-O2 tagged.c {policies} {LEVEL} --hook-only=tag:mystore* --hook-only=tag:other");
    let words = sandbox.build(&flags, "program")?.address("words")?;
    let output = sandbox.qemu("program").succeed()?;
    let mut lines: Vec<&str> = output.stdout.lines().collect();
    lines.sort_unstable();
    let expected = [format!("store {words:x} 4 5"), format!("store {:x} 4 7", words + 8)];
    ensure!(lines == expected, "{output}");
    Ok(())
}

fn a_method_goes_by_its_own_name(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "method.cpp",
        "volatile int mark;\nnamespace a { struct b { [[gnu::noinline]] static void set() { mark = 1; } }; }\n\
         int main() { a::b::set(); }",
    )?;
    for flags in ["method.cpp", "-g method.cpp"] {
        let output = sites(sandbox, flags)?;
        ensure!(output.starts_with("method.cpp:2:69 set, flags 3"), "{output}");
    }
    Ok(())
}
