//! Makes tests of the files in `programs/` and `refusals/`.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Output, Tool};

use crate::directives::{Build, Directives};
use crate::sandbox::{Sandbox, inputs};

const PORTABLE_PREFIXES: [&str; 6] = ["-O", "-g", "-march", "-mcmodel", "-mno-relax", "-msave"];

struct TestFile {
    name: String,
    directives: Directives,
    /// What a program prints depends on no flag but the word size, so one plain build for RV32
    /// and one for RV64 serve for all.
    references: [OnceLock<Result<Output>>; 2],
}

pub fn trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for directory in ["programs", "refusals"] {
        let entries = std::fs::read_dir(inputs().join(directory))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        for path in paths.iter().filter(|path| path.is_file()) {
            let file = Arc::new(TestFile {
                name: path.strip_prefix(inputs())?.display().to_string(),
                directives: Directives::read(path)?,
                references: Default::default(),
            });
            for build in file.directives.builds.clone() {
                let (name, file) = (format!("{} {}", file.name, build.flags), Arc::clone(&file));
                trials.push(crate::trial(name, move |sandbox| file.check(sandbox, &build)));
            }
        }
    }
    Ok(trials)
}

impl TestFile {
    fn check(&self, sandbox: &Sandbox, build: &Build) -> Result<()> {
        if !self.directives.error.is_empty() {
            let message = self.directives.error.join("\n");
            return sandbox.expect_refusal(self.prepare(sandbox, &build.flags)?, &message);
        }
        // The verifier is the only check of machine code in an LLVM that has no assertions.
        let flags = format!("{} -mllvm -verify-machineinstrs", build.flags);
        self.run(sandbox, &flags)?.expect_same_as(self.reference(build)?)?;
        // Any codec comes behind the hooks.
        if build.flags.ends_with("--hook-level=machine") {
            return Ok(());
        }
        let report = sandbox.expect_clean_audit("program")?;
        for name in &build.counted {
            let is_counted =
                |row: &serde_json::Value| row["origin"] == **name && row["logical_accesses"] != 0;
            let is_origin = report["origins"].as_array().into_iter().flatten().any(is_counted);
            let is_exemption = report["exemptions"][name].as_u64() > Some(0);
            ensure!(is_origin || is_exemption, "the audit counts no `{name}`: {report}");
        }
        Ok(())
    }

    fn reference(&self, build: &Build) -> Result<&Output> {
        let is_64_bit = |build: &Build| build.flags.contains("-march=rv64");
        let reference = self.references[usize::from(is_64_bit(build))].get_or_init(|| {
            let first =
                self.directives.builds.iter().find(|each| is_64_bit(each) == is_64_bit(build));
            let words = first.unwrap_or(build).flags.split(' ');
            let flags: Vec<_> = words
                .filter(|word| {
                    !["--policy", "--layout", "--hook"].iter().any(|it| word.starts_with(it))
                })
                .collect();
            let output = self.run(&Sandbox::new()?, &flags.join(" "))?;
            output.expect_status(self.directives.status)
        });
        reference.as_ref().map_err(|error| anyhow!("plain build: {error:#}"))
    }

    fn run(&self, sandbox: &Sandbox, flags: &str) -> Result<Output> {
        let built = self.prepare(sandbox, flags)?.args(["-o", "program"]).succeed()?;
        ensure!(built.stderr.is_empty(), "expected a silent build, but {built}");
        let qemu = sandbox.qemu("program").with_instruction_clock();
        let mut output = qemu.uart_to(sandbox.path("uart")).run()?;
        output.stdout += &String::from_utf8_lossy(&sandbox.read("uart")?);
        Ok(output)
    }

    /// Runs the preparations, and returns the command that builds the program.
    fn prepare(&self, sandbox: &Sandbox, flags: &str) -> Result<Tool> {
        let is_portable = |word: &&str| PORTABLE_PREFIXES.iter().any(|each| word.starts_with(each));
        let portable: Vec<_> = flags.split(' ').filter(is_portable).collect();
        for command in &self.directives.preparations {
            sandbox
                .run(&command.replace("$FLAGS", flags).replace("$PORTABLE", &portable.join(" ")))?;
        }
        Ok(sandbox.tool(&format!("cc {flags} {} {}", self.name, self.directives.link)))
    }
}
