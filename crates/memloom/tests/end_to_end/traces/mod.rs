//! The policy `trace`, and the command that reads what it writes.

mod commands;
mod lives;
mod recording;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Platform, Tool};
use memloom_trace::{Access, Ending, Reader, Site};
use std::collections::BTreeMap;
use std::ops::Range;

use crate::sandbox::Sandbox;

pub fn trials() -> Vec<Trial> {
    [recording::trials(), lives::trials(), commands::trials()].into_iter().flatten().collect()
}

/// Builds `program`, and returns what makes the command that runs it.
fn build<'a>(
    sandbox: &'a Sandbox,
    platform: Platform,
    arguments: &str,
) -> Result<impl Fn() -> Tool + use<'a>> {
    let compiler = sandbox.tool(&format!("cc -std=gnu23 -O2 {arguments} -o program"));
    compiler.args(platform.flags()).env("MEMLOOM_WERROR", "1").succeed()?;
    Ok(move || {
        let tool = platform.run(sandbox.path("program")).current_dir(sandbox.path(""));
        tool.timeout(std::time::Duration::from_secs(120))
    })
}

struct Trace {
    /// Each with its thread.
    accesses: Vec<(u32, Access)>,
    sites: Vec<Site>,
    ending: Ending,
}

impl Trace {
    fn read(sandbox: &Sandbox, name: &str) -> Result<Self> {
        let bytes = sandbox.read(name)?;
        let (mut reader, mut accesses) = (Reader::new(&*bytes)?, Vec::new());
        while let Some(batch) = reader.next_batch().context(name.to_owned())? {
            accesses.extend(batch.accesses.iter().map(|access| (batch.thread, *access)));
        }
        Ok(Self { accesses, sites: reader.sites().into(), ending: reader.ending() })
    }

    fn ending(self, expected: Ending) -> Result<Self> {
        ensure!(self.ending == expected, "expected {expected:?}, but {}", self.ending);
        Ok(self)
    }

    /// What a function's own lines stored, by thread.
    fn stored_by(&self, function: &str) -> BTreeMap<u32, Vec<u64>> {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for (thread, access) in &self.accesses {
            if access.is_store && self.sites[access.site as usize].source.function == function {
                values.entry(*thread).or_default().push(access.value);
            }
        }
        values
    }

    /// The function must have stored these numbers, in order, all in one thread.
    fn expect_count(&self, function: &str, expected: Range<u64>) -> Result<()> {
        let threads: Vec<_> = self.stored_by(function).into_values().collect();
        ensure!(threads.len() == 1, "{function} ran in {} threads", threads.len());
        expect_numbers(&threads[0], expected).context(function.to_owned())
    }
}

fn expect_numbers(found: &[u64], expected: Range<u64>) -> Result<()> {
    let wrong = found.iter().zip(expected.clone()).find(|(found, expected)| *found != expected);
    ensure!(
        found.iter().copied().eq(expected.clone()),
        "expected {expected:?}, but found {} numbers; the first wrong one is {wrong:?}",
        found.len()
    );
    Ok(())
}
