//! The driver's part of each feature besides encoded memory: its options, and what it adds to a build.

mod context;
mod hooks;
mod instructions;
mod machine_hooks;
mod tags;
mod tuning;
mod windows;

use anyhow::Result;
use memloom_plan::Plan;
use serde::Serialize;
use std::ffi::OsString;

#[derive(Default, Serialize)]
pub struct Additions {
    /// For the program, the policies and `sources`.
    pub for_clang: Vec<String>,
    pub for_linker: Vec<String>,
    /// C and assembly files, by name and text. They are compiled under the plan and linked.
    pub sources: Vec<(String, String)>,
    /// Whatever else, besides the policies, must be the same for all files of a program.
    pub convention: String,
    /// The core has all that the program uses, so nothing is to be emulated.
    pub omits_emulator: bool,
    /// A bit for each register that the object rewriter must not take as scratch.
    pub reserved: u32,
}

/// Gives the value of the option that is being read, attached to it or behind it.
pub type Value<'a> = &'a mut dyn FnMut() -> Result<String>;

trait Feature {
    /// Lines for `memloom cc --help`.
    fn help(&self) -> &'static str {
        ""
    }

    /// Returns whether the option, such as `--hook-level`, is its own.
    fn take(&mut self, _option: &str, _value: Value) -> Result<bool> {
        Ok(false)
    }

    /// Shows it the arguments that go to clang.
    fn note(&mut self, _for_clang: &[OsString]) {}

    /// Fills in its field of the plan, if the policies or its options ask for it.
    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()>;
}

/// In the order of planning, so each sees what the earlier ones have decided.
pub struct Features(Vec<Box<dyn Feature>>);

impl Default for Features {
    fn default() -> Self {
        Self(vec![
            Box::<instructions::Options>::default(),
            Box::<tags::Options>::default(),
            Box::<windows::Options>::default(),
            Box::<context::Options>::default(),
            Box::<hooks::Options>::default(),
            Box::<machine_hooks::Options>::default(),
            Box::<tuning::Options>::default(),
        ])
    }
}

impl Features {
    pub fn help(&self) -> String {
        self.0.iter().map(|feature| feature.help()).collect()
    }

    pub fn take(&mut self, option: &str, value: Value) -> Result<bool> {
        self.0
            .iter_mut()
            .try_fold(false, |taken, feature| Ok(taken || feature.take(option, value)?))
    }

    pub fn note(&mut self, for_clang: &[OsString]) {
        self.0.iter_mut().for_each(|feature| feature.note(for_clang));
    }

    pub fn plan(&self, plan: &mut Plan) -> Result<Additions> {
        let mut additions = Additions::default();
        self.0.iter().try_for_each(|feature| feature.plan(plan, &mut additions))?;
        Ok(additions)
    }
}
