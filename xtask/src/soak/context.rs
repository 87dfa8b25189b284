//! Lua and SQLite under `call-path`, against the plain build and against gdb's backtraces.
//! `--only` goes by the titles that it prints.

use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, Platform, Workload, compare_call_paths};

use super::Options;
use crate::variant::chosen_or;
use crate::workspace::fresh_directory;

/// With functions that each calls from many places, some of them deep.
const PROGRAMS: [(&str, &[&str]); 2] = [
    ("lua", &["luaK_code", "luaH_resize", "luaV_concat", "luaD_throw", "luaS_newlstr"]),
    ("sqlite", &["sqlite3_free", "sqlite3_malloc64", "sqlite3_value_text", "sqlite3_step"]),
];
const SAMPLES_AND_STRIDE: (usize, usize) = (40, 17);
const EVERY_FRAME: [&str; 2] = ["-g", "-fno-optimize-sibling-calls"];
const BUILDS: [(Platform, Option<&str>); 5] = [
    (Platform::X86_64, None),
    (Platform::AArch64, None),
    (Platform::Rv32, Some("--policy=duplicate")),
    (Platform::Rv32, None),
    (Platform::Rv64, None),
];

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let directory = fresh_directory("soak-context")?;
    let mut failures = 0;
    for (name, functions) in PROGRAMS {
        let workload = Workload::named(name)?;
        for level in chosen_or(&options.levels, &["2"]) {
            for (platform, codec) in BUILDS {
                let title = format!("{name} -O{level} {platform:?} {}", codec.unwrap_or_default());
                if !options.selects(&title) {
                    continue;
                }
                let directory = directory.join(title.trim().replace([' ', '='], "_"));
                // Some are for the link alone, and a driver's warnings are errors.
                let target = &[platform.flags(), &["-Qunused-arguments"]].concat();
                let check = || -> Result<String> {
                    let plain = workload.build(memloom, target, &directory.join("plain"))?;
                    let expected = platform.run(plain.program).succeed()?;
                    let level = format!("-O{level}");
                    let mut flags =
                        vec![&*level, "--policy=call-path", "-mllvm", "-verify-machineinstrs"];
                    flags.extend(target);
                    flags.extend(codec.as_ref().map_or(&EVERY_FRAME[..], std::slice::from_ref));
                    let program = workload.build(memloom, &flags, &directory)?.program;
                    platform
                        .run(&program)
                        .current_dir(&directory)
                        .run()?
                        .expect_same_as(&expected)?;
                    if codec.is_some() {
                        memloom.expect_clean_audit(&program)?;
                        return Ok("same output, clean audit".to_owned());
                    }
                    let depths = compare_call_paths(
                        memloom,
                        platform,
                        &program,
                        functions,
                        SAMPLES_AND_STRIDE,
                    )?;
                    let deepest = depths.iter().max().unwrap_or(&0);
                    Ok(format!(
                        "same output, {} paths of up to {deepest} calls as in gdb",
                        depths.len()
                    ))
                };
                let outcome = check().inspect_err(|_| failures += 1);
                println!(
                    "{title}: {}",
                    outcome.unwrap_or_else(|error| format!("FAILED: {error:#}"))
                );
            }
        }
    }
    ensure!(failures == 0, "{failures} failed; the programs are in {}", directory.display());
    Ok(())
}
