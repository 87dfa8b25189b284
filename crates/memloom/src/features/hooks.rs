//! The options of hooks, and a watcher for each policy that has one.

use super::{Additions, Feature, Value};
use anyhow::{Result, anyhow, bail, ensure};
use memloom_plan::hooks::{Condition, Filter, Hooks, Level, ONLY, SKIP, Watcher};
use memloom_plan::{Plan, Policy};

#[derive(Default)]
pub struct Options {
    level: Level,
    filter: Filter,
}

impl Feature for Options {
    fn help(&self) -> &'static str {
        "      --hook-level=ir|machine     Hooks see the optimised program's accesses (the default), or on RISC-V
                                  those of every instruction, with spills and the C library
      --hook-only=FILTER          Hooks see only these accesses: function:NAME, file:NAME, tag:NAME,
                                  kind:load|store|volatile|atomic|part, or origin:ORIGIN. NAME may have * and ?.
      --hook-skip=FILTER          Hooks do not see these. Both options may be repeated.
"
    }

    fn take(&mut self, option: &str, value: Value) -> Result<bool> {
        let mut condition = || value()?.parse().map_err(|cause| anyhow!("{option}: {cause}"));
        match option {
            "--hook-only" => self.filter.only.push(condition()?),
            "--hook-skip" => self.filter.skip.push(condition()?),
            "--hook-level" => {
                self.level = match value()?.as_str() {
                    "ir" => Level::Ir,
                    "machine" => Level::Machine,
                    other => bail!("there is no hook level `{other}`, only `ir` and `machine`"),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        check_one_recorder(&plan.policies)?;
        let mut watchers = Vec::new();
        for policy in &plan.policies {
            let [on_load, on_store] = ["ml_on_load", "ml_on_store"].map(|name| policy.entry(name));
            if on_load.is_some() || on_store.is_some() {
                let own = Filter { only: declared(policy, ONLY)?, skip: declared(policy, SKIP)? };
                watchers.push(Watcher { on_load, on_store, filters: [own, self.filter.clone()] });
            }
        }
        if watchers.is_empty() {
            ensure!(
                self.filter.only.is_empty() && self.filter.skip.is_empty(),
                "--hook-only and --hook-skip need a policy that defines ml_on_load or ml_on_store"
            );
            return Ok(());
        }
        // Under LTO only the link's options have an effect, so a difference must not go unnoticed.
        additions.convention += &serde_json::to_string(&(self.level, &self.filter))?;
        plan.hooks = Some(Hooks { level: self.level, watchers });
        Ok(())
    }
}

/// Two recorders would write one file.
fn check_one_recorder(policies: &[Policy]) -> Result<()> {
    let mut recorders = policies.iter().filter(|policy| policy.defines("__memloom_trace_switch"));
    if let (Some(first), Some(second)) = (recorders.next(), recorders.next()) {
        let (first, second) = (&first.name, &second.name);
        bail!("the policies {first} and {second} cannot be combined: a program has one trace");
    }
    Ok(())
}

fn declared(policy: &Policy, kind: &str) -> Result<Vec<Condition>> {
    let declarations = policy.declarations.iter().filter(|declaration| declaration.kind == kind);
    declarations
        .map(|declaration| {
            let text = declaration.text(0).unwrap_or_default();
            text.parse().map_err(|cause| anyhow!("{}: {cause}", declaration.place))
        })
        .collect()
}
