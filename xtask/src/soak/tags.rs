//! Lua and zlib with a tag on every access: each must print what its plain build does, and
//! `memloom_testkit::tags` must find no tag lost or misplaced.

use anyhow::{Result, ensure};
use memloom_testkit::tags::{Census, build_plugin};
use memloom_testkit::{Memloom, Platform, Workload};

use super::Options;
use crate::variant::chosen_or;
use crate::workspace::fresh_directory;

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak/tags")?;
    let tagging = build_plugin(&directory)?;
    let mut failures = 0;
    for platform in Platform::ALL {
        for name in ["zlib", "lua"].into_iter().filter(|name| options.selects(name)) {
            let workload = Workload::named(name)?;
            let flags = |level: &str, more: &[String]| -> Vec<String> {
                let own = platform.flags().iter().map(|flag| flag.to_string());
                own.chain([format!("-O{level}"), "-Qunused-arguments".into()])
                    .chain(more.iter().cloned())
                    .collect()
            };
            let place = |build: &str| directory.join(format!("{name}-{platform:?}-{build}"));
            let plain = workload.build(memloom, &flags("0", &[]), &place("plain"))?;
            let expected = platform.run(&plain.program).succeed()?;
            for level in chosen_or(&options.levels, &["0", "2"]) {
                // From the start, every tag goes through the whole optimiser. From its end, they
                // are on the accesses of the plain build, vectors among them.
                for extension_point in
                    ["start", "last"].into_iter().take(if level == "0" { 1 } else { 2 })
                {
                    let directory = place(&format!("O{level}-{extension_point}"));
                    let census = Census { directory, extension_point };
                    let check = || {
                        let (tagger, flags) = (census.memloom(memloom), flags(level, &tagging));
                        let program = workload.build(&tagger, &flags, &census.directory)?.program;
                        platform.run(&program).run()?.expect_same_as(&expected)?;
                        let verdict = census.evidence(memloom, platform, &program)?.judge();
                        verdict.expect_clean().map(|()| verdict.to_string())
                    };
                    let outcome = check().inspect_err(|_| failures += 1);
                    let outcome = outcome.unwrap_or_else(|error| format!("FAILED: {error:#}"));
                    println!(
                        "tags: {name}, {platform:?}, -O{level}, tagged at {extension_point}: {outcome}"
                    );
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} builds with tags failed");
    Ok(())
}
