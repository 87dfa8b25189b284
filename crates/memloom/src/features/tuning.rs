//! The optimisations of an encoded build, for a fair comparison with one that is not.

use super::{Additions, Feature, Value};
use crate::runtime;
use anyhow::{Result, ensure};
use memloom_plan::Plan;

#[derive(Default)]
pub struct Options {
    is_wanted: bool,
}

impl Feature for Options {
    fn help(&self) -> &'static str {
        "      --tuned                     Optimise as under a codec, even without one\n"
    }

    fn take(&mut self, option: &str, _: Value) -> Result<bool> {
        self.is_wanted |= option == "--tuned";
        Ok(option == "--tuned")
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        if self.is_wanted && plan.encoding.is_none() {
            ensure!(plan.platform.isa().is_some(), "--tuned works only on RISC-V");
            plan.is_tuned = true;
            let [sources @ .., (header, definitions)] = runtime::TUNED else { return Ok(()) };
            // Each addition is compiled by itself.
            let whole = |text: &str| text.replace(&format!("#include \"{header}\""), definitions);
            additions
                .sources
                .extend(sources.iter().map(|&(name, text)| (name.into(), whole(text))));
        }
        Ok(())
    }
}
