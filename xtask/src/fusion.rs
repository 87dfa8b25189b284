//! Builds with fused instructions, and how many places they fused.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use memloom_testkit::repository_root;

use crate::variant::Variant;

pub const INSTRUCTIONS: [&str; 4] = ["sladdi", "madd", "rotxor", "xorrot"];

/// Options that bring all of [`INSTRUCTIONS`].
pub fn policies() -> Vec<String> {
    let arithmetic = repository_root().join("crates/memloom/tests/instructions/arithmetic.c");
    vec!["--policy=sladdi".to_owned(), format!("--policy={}", arithmetic.display())]
}

/// Each compilation appends its remarks to the log.
pub fn variant(mut policies: Vec<String>, log: &Path) -> Variant {
    let logging = ["-Rpass=memloom-fusion", "-Xclang", "-diagnostic-log-file", "-Xclang"];
    policies.extend(logging.map(str::to_owned).into_iter().chain([log.display().to_string()]));
    Variant::with_options("fused", policies)
}

/// By instruction.
pub fn places(log: &Path) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for rest in std::fs::read_to_string(log)?.split("fused into `").skip(1) {
        *counts.entry(rest.split('`').next().unwrap_or_default().to_owned()).or_default() += 1;
    }
    Ok(counts)
}
