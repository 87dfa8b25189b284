//! Runs the examples of the README and the manual.
//!
//! Each page has a directory of its own. A code block that starts with `/* NAME */` or `# NAME`
//! becomes that file, and `NAME.rs` is built as the plugin `libNAME.so`. In a `console` block, each
//! line after `$ ` is run, must succeed, and must print the lines below it, in which `...` stands for
//! any text. A `sh` block may only hold commands that `.ci/run` or `cargo xtask soak install` runs.

use anyhow::{Result, bail, ensure};
use libtest_mimic::{Arguments, Trial};
use memloom_testkit::{Memloom, build_rust_plugin, repository_root};
use std::path::{Path, PathBuf};

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == text,
        Some((start, rest)) => text.strip_prefix(start).is_some_and(|text| {
            // A line of only dots also stands for no line at all.
            let is_line = (start.is_empty() || start.ends_with('\n')) && rest.starts_with('\n');
            let ends = (0..=text.len()).filter(|&end| text.is_char_boundary(end));
            is_line && matches(&rest[1..], text)
                || ends.into_iter().any(|end| matches(rest, &text[end..]))
        }),
    }
}

fn run_console(block: &str, directory: &Path) -> Result<()> {
    let binary = Path::new(env!("CARGO_BIN_EXE_memloom"));
    let memloom = Memloom::new(binary).with_cache(binary.with_file_name("docs-cache"));
    for example in format!("\n{}", block.trim_end()).split("\n$ ").skip(1) {
        let example = format!("{example}\n");
        let (command, expected) = example.split_once('\n').unwrap_or_default();
        let shell = memloom.shell(&format!("set +e; exec 2>&1; {command}"));
        let output =
            shell.current_dir(directory).env("CCACHE_DIR", directory.join("ccache")).succeed()?;
        ensure!(
            matches(expected, &output.stdout),
            "`{command}` printed\n{}\nand not\n{expected}",
            output.stdout
        );
    }
    Ok(())
}

fn check(page: &Path) -> Result<()> {
    let (text, directory) = (std::fs::read_to_string(page)?, tempfile::tempdir()?);
    let script = std::fs::read_to_string(repository_root().join(".ci/run"))?;
    let installing = std::fs::read_to_string(repository_root().join("xtask/src/soak/install.rs"))?;
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap_or_default();
        let first = body.lines().next().unwrap_or_default();
        let name = first.strip_prefix("/* ").and_then(|rest| rest.strip_suffix(" */"));
        let name = name.or(first.strip_prefix("# ").filter(|name| !name.contains(' ')));
        match (language, name) {
            ("rust", Some(name)) => {
                let source = directory.path().join(name);
                let plugin = source.with_file_name(format!("lib{name}")).with_extension("so");
                std::fs::write(&source, body)?;
                build_rust_plugin(Path::new(env!("CARGO_BIN_EXE_memloom")), &source, &plugin)?;
            }
            (_, Some(name)) => std::fs::write(directory.path().join(name), body)?,
            ("console", _) => run_console(body, directory.path())?,
            ("sh", _) => {
                for command in body.lines().filter_map(|line| line.split('#').next()).map(str::trim)
                {
                    let is_run = script.lines().any(|line| line == command)
                        || installing.contains(&format!("\"{command}\""));
                    ensure!(is_run, "nothing runs `{command}`");
                }
            }
            _ => bail!("nothing runs this example:\n{body}"),
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let manual = std::fs::read_dir(repository_root().join("docs"))?.map(|entry| Ok(entry?.path()));
    let pages: Vec<PathBuf> =
        manual.chain([Ok(repository_root().join("README.md"))]).collect::<Result<_>>()?;
    let trials = pages.into_iter().map(|page| {
        let name = page.file_name().unwrap_or_default().display().to_string();
        Trial::test(name, move || check(&page).map_err(|error| format!("{error:#}").into()))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit()
}
