//! How long compiling and linking take.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use memloom_testkit::{Memloom, Workload};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use super::FLAGS;
use crate::variant::Variant;

/// In seconds.
#[derive(Clone, Copy)]
pub struct BuildTime {
    /// User and system time of every process, which other work on the machine hardly changes.
    pub cpu: f64,
    pub wall: f64,
}

impl BuildTime {
    /// Noise only ever adds time, so the least of several is the best estimate.
    pub fn least(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), wall: self.wall.min(other.wall) }
    }
}

/// Builds in a directory of its own below `parent`. No other child may run meanwhile.
pub fn timed_build(
    memloom: &Memloom,
    workload: &Workload,
    variant: &Variant,
    parent: &Path,
) -> Result<(PathBuf, BuildTime)> {
    let directory = parent.join(workload.name).join(&variant.name);
    let (cpu_before, start) = (cpu_seconds_of_children()?, Instant::now());
    let build = workload.build(memloom, &variant.flags(&FLAGS), &directory)?;
    let wall = start.elapsed().as_secs_f64();
    Ok((build.program, BuildTime { cpu: cpu_seconds_of_children()? - cpu_before, wall }))
}

pub fn cpu_seconds_of_children() -> Result<f64> {
    cpu_seconds_of(UsageWho::RUSAGE_CHILDREN)
}

pub fn cpu_seconds_of(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
