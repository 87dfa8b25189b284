use super::Options;
use anyhow::{Result, bail};
use memloom_testkit::Memloom;

pub fn run(_memloom: &Memloom, _options: &Options) -> Result<()> {
    bail!("not built yet")
}
