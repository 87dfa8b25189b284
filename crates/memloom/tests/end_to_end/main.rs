//! Tests of the `memloom` command from outside, on stock QEMU.
//!
//! Most are files in `programs/` and `refusals/` that carry their own flags and expectations, as
//! [`directives`] describes. The other modules test what a file cannot say, on `subjects/` or on
//! the directory of `tests/` that has their name.

mod builds;
mod campaigns;
mod context;
mod debugging;
mod directives;
mod driver;
mod faults;
mod files;
mod hooks;
mod hosting;
mod inspection;
mod instructions;
mod machine_hooks;
mod matrix;
mod passes;
mod sandbox;
mod simulator;
mod tags;
mod traces;
mod tuning;
mod windows;

use anyhow::Result;
use libtest_mimic::{Arguments, Trial};
use sandbox::Sandbox;

/// A test that gets a directory of its own.
fn trial(name: String, test: impl FnOnce(&Sandbox) -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || {
        let outcome = Sandbox::new().and_then(|sandbox| test(&sandbox));
        outcome.map_err(|error| format!("{error:#}").into())
    })
}

/// A test for each of the functions, named after it.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {{
        let module = module_path!().split_once("::").unwrap_or_default().1;
        vec![$(crate::trial(format!("{module}::{}", stringify!($test)), $test)),*]
    }};
}
use trials;

fn main() -> Result<()> {
    let mut trials = files::trials()?;
    trials.extend(
        [
            faults::trials,
            inspection::trials,
            hosting::trials,
            driver::trials,
            builds::trials,
            debugging::trials,
            campaigns::trials,
            context::trials,
            hooks::trials,
            instructions::trials,
            machine_hooks::trials,
            passes::trials,
            simulator::trials,
            tags::trials,
            traces::trials,
            tuning::trials,
            windows::trials,
        ]
        .into_iter()
        .flat_map(|more| more()),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
