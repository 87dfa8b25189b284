//! The runtime for hooks at the machine level.

use super::{Additions, Feature, Value};
use crate::link::memories::parse_number;
use anyhow::{Context, Result, ensure};
use memloom_plan::Plan;
use memloom_records::instructions::{Declared, Memory};

/// Several times what `printf` needs.
const DEFAULT_STACK_BYTES: u64 = 16 << 10;
const STACK_BYTES: std::ops::RangeInclusive<u64> = 512..=1 << 26;

#[derive(Default)]
pub struct Options {
    stack_bytes: Option<u64>,
}

impl Feature for Options {
    fn help(&self) -> &'static str {
        "      --hook-stack=SIZE           The stack that hooks have to themselves at the machine level (default: 16K)\n"
    }

    fn take(&mut self, option: &str, value: Value) -> Result<bool> {
        if option == "--hook-stack" {
            let bytes = parse_number(&value()?).filter(|bytes| STACK_BYTES.contains(bytes));
            self.stack_bytes = Some(bytes.context("--hook-stack needs a size from 512 to 64M")?);
        }
        Ok(option == "--hook-stack")
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        let Some(hooks) = plan.machine_hooks() else {
            return Ok(());
        };
        ensure!(
            plan.platform.isa().is_some(),
            "--hook-level=machine works only on RISC-V; on {} use --hook-level=ir",
            plan.platform.architecture()
        );
        let custom = plan.instructions.iter().flat_map(|instructions| &instructions.all);
        for Declared { name, memory, .. } in custom.map(|instruction| &instruction.declared) {
            ensure!(
                *memory != Memory::Elsewhere,
                "--hook-level=machine cannot report the instruction `{name}`, which does not access memory once at its first operand"
            );
        }
        let stack_bytes = self.stack_bytes.unwrap_or(DEFAULT_STACK_BYTES).next_multiple_of(16);
        let mut routines = include_str!("../../runtime/hooks/routines.c").to_owned();
        let mut entries = format!("#define STACK_BYTES {stack_bytes}\n");
        entries.extend(plan.encoding.as_ref().map(|_| "#define IS_ENCODED\n"));
        entries += include_str!("../../runtime/hooks/entries.S");
        for (index, watcher) in hooks.watchers.iter().enumerate() {
            for (kind, symbol) in [("load", &watcher.on_load), ("store", &watcher.on_store)] {
                if let Some(symbol) = symbol {
                    routines += &format!("HOOK({index}, {kind}, {symbol})\n");
                    entries += &format!("  hook {index}, {kind}\n");
                }
            }
        }
        let switch = include_str!("../../runtime/hooks/switch.c").to_owned();
        let sources = [("routines.c", routines), ("entries.S", entries), ("switch.c", switch)];
        additions.sources.extend(sources.map(|(name, text)| (format!("hook-{name}"), text)));
        Ok(())
    }
}
