//! What a linked file must pass before it is written.

use super::{trap_handlers, variables, windows};
use anyhow::{Result, bail};
use memloom_audit::Report;
use std::path::Path;

/// `is_encoded` says that the file is a whole program under a codec.
pub fn check(linked: &[u8], name: &Path, is_encoded: bool) -> Result<()> {
    let audit = || crate::audit(linked, name);
    let report = is_encoded.then(audit).transpose()?;
    report.iter().try_for_each(|report| check_audit(report, name))?;
    // With `--oformat=binary` there is nothing to go by.
    let Ok(file) = object::File::parse(linked) else { return Ok(()) };
    trap_handlers::check(&file, || Ok(report.map_or_else(audit, Ok)?.listing))?;
    windows::check(&file)?;
    variables::check(&file)
}

fn check_audit(report: &Report, name: &Path) -> Result<()> {
    let reasons = report.problems.iter().map(|problem| problem.reason.as_str());
    let mut refusals: Vec<&str> =
        reasons.filter_map(|reason| Some(&reason[reason.find("cannot rewrite ")?..])).collect();
    refusals.dedup();
    if !refusals.is_empty() {
        bail!("{}", refusals.join("\nmemloom: error: "));
    } else if !report.passed() {
        bail!(
            "{} would not be fully protected, so it was not written\n{}",
            name.display(),
            report.to_string().trim_end()
        );
    }
    Ok(())
}
