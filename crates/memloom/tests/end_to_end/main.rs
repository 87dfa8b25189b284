//! Tests of the `memloom` command from outside, on stock QEMU.
//!
//! Most are files in `programs/` and `refusals/` that carry their own flags and expectations, as
//! [`directives`] describes. The other modules test what a file cannot say, on `subjects/`.

mod directives;
mod driver;
mod faults;
mod files;
mod hosting;
mod inspection;
mod matrix;
mod sandbox;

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
        let module = module_path!().rsplit("::").next().unwrap_or_default();
        vec![$(crate::trial(format!("{module}::{}", stringify!($test)), $test)),*]
    }};
}
use trials;

fn main() -> Result<()> {
    let mut trials = files::trials()?;
    trials.extend(
        [faults::trials, inspection::trials, hosting::trials, driver::trials]
            .into_iter()
            .flat_map(|more| more()),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
