//! What hooks learn about a site, and the filters that choose among sites.

use super::{build, run};
use crate::sandbox::Sandbox;
use crate::trials;
use anyhow::{Result, ensure};
use memloom_testkit::Platform;
use std::collections::HashSet;

const HOST: Platform = Platform::X86_64;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials![
        a_site_names_its_source,
        ids_are_the_same_from_build_to_build,
        filters_choose_by_function_file_and_kind,
        each_policy_has_its_own_filters,
        bad_options_are_refused,
    ]
}

/// One word of each line that `list.c` prints.
fn column(text: &str, index: usize) -> Vec<&str> {
    text.lines().filter_map(|line| line.split(' ').nth(index)).collect()
}

fn list(sandbox: &Sandbox, arguments: &str) -> Result<String> {
    Ok(run(sandbox, HOST, &format!("cc -O2 --policy=hooks/list.c {arguments}"))?.stdout)
}

fn a_site_names_its_source(sandbox: &Sandbox) -> Result<()> {
    let text = list(sandbox, "hooks/sites.c")?;
    let sites: Vec<_> = text.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0)).collect();
    let expected = [
        "store put_plain hooks/sites.h:1:45",
        "store put_device hooks/sites.c:8:39",
        "store put_device hooks/sites.c:8:39",
        "store put_shared hooks/sites.c:9:39",
        "load get_device hooks/sites.c:7:64",
    ];
    ensure!(sites == expected, "{text}");
    Ok(())
}

fn ids_are_the_same_from_build_to_build(sandbox: &Sandbox) -> Result<()> {
    let first = list(sandbox, "hooks/sites.c")?;
    ensure!(column(&first, 3).into_iter().collect::<HashSet<_>>().len() == 5, "{first}");
    sandbox.write("more.c", "int other; void unrelated(void) { other++; }")?;
    for arguments in ["-g more.c hooks/sites.c", "-flto=thin more.c hooks/sites.c"] {
        let again = list(sandbox, &format!("{arguments} -rdynamic"))?;
        ensure!(again == first, "with {arguments}\n{again}\nand not\n{first}");
    }
    // Out of the tree, where the file must have a name that leads to it.
    std::fs::create_dir(sandbox.path("build é"))?;
    let [policy, source] = ["hooks/list.c", "hooks/sites.c"].map(|name| sandbox.path(name));
    let compiler = sandbox.tool("cc -O2 -o program --policy").arg(policy).arg(&source);
    compiler.args(HOST.flags()).current_dir(sandbox.path("build é")).succeed()?;
    let moved = HOST.run(sandbox.path("build é/program")).succeed()?.stdout;
    ensure!(column(&moved, 3) == column(&first, 3), "{moved}\nand not\n{first}");
    ensure!(moved.contains(&format!(" {}:9:39 ", source.display())), "{moved}");
    Ok(())
}

fn filters_choose_by_function_file_and_kind(sandbox: &Sandbox) -> Result<()> {
    for (filters, expected) in [
        ("--hook-only=function:*_device", "put_device put_device get_device"),
        ("--hook-only=function:put_plain --hook-only=function:get*", "put_plain get_device"),
        ("--hook-only=file:sites.h", "put_plain"),
        ("--hook-skip=file:hooks/*.c", "put_plain"),
        ("--hook-only=file:ites.h", ""),
        ("--hook-only=kind:store --hook-only=kind:volatile", "put_device put_device"),
        ("--hook-only=kind:load", "get_device"),
        ("--hook-only=function:put* --hook-skip=kind:volatile", "put_plain put_shared"),
    ] {
        let text = list(sandbox, &format!("hooks/sites.c {filters}"))?;
        ensure!(column(&text, 1).join(" ") == expected, "with {filters}:\n{text}");
    }
    Ok(())
}

fn each_policy_has_its_own_filters(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("atomic.c", "#include \"hooks/list.c\"\nML_HOOK_ONLY(\"kind:atomic\");\n")?;
    let text = list(sandbox, "--policy=atomic.c --hook-skip=function:*_device hooks/sites.c")?;
    ensure!(column(&text, 1) == ["put_plain", "put_shared", "put_shared"], "{text}");
    Ok(())
}

fn bad_options_are_refused(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("bad.c", "#include \"hooks/count.c\"\nML_HOOK_SKIP(\"main\");\n")?;
    build(
        sandbox,
        HOST,
        "cc -Qunused-arguments -c -flto --policy=hooks/count.c --hook-only=kind:load hooks/sites.c",
        "loads.o",
    )?;
    for (arguments, message) in [
        ("--hook-level=high", "there is no hook level `high`, only `ir` and `machine`"),
        (
            "--hook-only=kind:wide",
            "--hook-only: there is no kind `wide`, only load, store, volatile, atomic, part",
        ),
        (
            "--hook-skip=kind:load",
            "--hook-only and --hook-skip need a policy that defines ml_on_load or ml_on_store",
        ),
        (
            "--policy=bad.c",
            "bad.c:2: `main` is no filter: expected function:NAME, file:NAME, tag:NAME, kind:KIND or origin:ORIGIN",
        ),
        (
            "--policy=hooks/count.c",
            "loads.o has code built with --policy=hooks/count.c, but a policy or an option that goes with it has changed since; compile it again",
        ),
    ] {
        let link = sandbox.tool(&format!("cc {arguments} loads.o")).args(HOST.flags());
        sandbox.expect_refusal(link, &format!("memloom: error: {message}"))?;
    }
    Ok(())
}
