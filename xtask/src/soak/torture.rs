//! GCC's `gcc.c-torture/execute`: programs that once were miscompiled, and abort if they are.

use std::path::Path;

use anyhow::{Context, Result};
use memloom_testkit::{Tool, c_files_in};

use super::case::{Case, Source};
use super::{Options, Setting};

pub const TARBALL: &str = "/usr/src/gcc-12/gcc-12.2.0-dfsg.tar.xz";
const TESTS_IN_TARBALL: &str = "gcc-12.2.0/gcc/testsuite/gcc.c-torture/execute";

/// GCC 12's dialect, in which implicit declarations and the like are no errors.
const LENIENT_FLAGS: [&str; 2] = ["-std=gnu17", "-Wno-everything"];

/// Of the options that tests ask for, those that change what a program means. The others steer
/// GCC's own passes.
const SEMANTIC_OPTIONS: [&str; 7] = [
    "-std=",
    "-fgnu89-inline",
    "-fwrapv",
    "-fno-strict-overflow",
    "-fno-strict-aliasing",
    "-fsigned-char",
    "-fno-builtin",
];

pub fn cases(options: &Options, settings: &[Setting], directory: &Path) -> Result<Vec<Case>> {
    let tar = Tool::new("tar").current_dir(directory);
    tar.args(["--extract", "--file", TARBALL, TESTS_IN_TARBALL]).succeed()?;

    // The third directory, `builtins`, replaces the C library to watch what GCC makes of calls.
    let mut tests = Vec::new();
    for (prefix, subdirectory) in [("", ""), ("ieee-", "ieee")] {
        for path in c_files_in(&directory.join(TESTS_IN_TARBALL).join(subdirectory))? {
            let stem = path.file_stem().context("a test has no name")?;
            tests.push((format!("{prefix}{}", stem.display()), path));
        }
    }
    tests.retain(|(name, _)| options.selects(name));
    if let Some(count) = options.count {
        fastrand::Rng::with_seed(options.seed.into()).shuffle(&mut tests);
        tests.truncate(count);
    }

    let mut cases = Vec::new();
    for (name, path) in tests {
        let text = String::from_utf8_lossy(&std::fs::read(&path)?).into_owned();
        for setting in settings {
            let case = Case::new(&name, Source::File(path.clone()), setting);
            cases.push(case.with_flags(LENIENT_FLAGS).with_flags(requested_options(&text)));
        }
    }
    Ok(cases)
}

fn requested_options(test: &str) -> impl Iterator<Item = &str> {
    test.lines()
        .filter(|line| line.contains("dg-options") || line.contains("dg-additional-options"))
        .filter(|line| !line.contains("target"))
        .flat_map(|line| line.split([' ', '"']))
        .filter(|word| SEMANTIC_OPTIONS.iter().any(|option| word.starts_with(option)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_semantic_options_for_every_target_are_taken() {
        let test = r#"/* { dg-options "-fwrapv -fmodulo-sched -std=gnu89" } */
                      /* { dg-additional-options "-fsigned-char" { target avr-*-* } } */"#;
        assert_eq!(requested_options(test).collect::<Vec<_>>(), ["-fwrapv", "-std=gnu89"]);
    }
}
