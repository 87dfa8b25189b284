use super::{Additions, Feature};
use anyhow::Result;
use memloom_plan::Plan;

#[derive(Default)]
pub struct Options {}

impl Feature for Options {
    fn plan(&self, _plan: &mut Plan, _additions: &mut Additions) -> Result<()> {
        Ok(())
    }
}
