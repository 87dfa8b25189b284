//! Counts each function's spills and reloads, on any target.

#![forbid(unsafe_code)]

use memloom_llvm::machine::{Function, Place};
use memloom_llvm::{MachinePass, Plugin, Position, export_plugin};

static PLUGIN: Plugin = Plugin {
    machine_passes: &[MachinePass { name: "spills", position: Position::AfterLayout, run: count }],
    ..Plugin::named(c"spills")
};
export_plugin!(PLUGIN);

fn count(function: &Function) -> Result<(), String> {
    let (mut spills, mut reloads) = (0, 0);
    for instruction in function.instructions() {
        // An instruction that moves a pair of registers counts once.
        match instruction.memory().iter().find(|memory| matches!(memory.place, Place::Spill)) {
            Some(memory) if memory.loads => reloads += 1,
            Some(_) => spills += 1,
            None => {}
        }
    }
    eprintln!("{}: {spills} spills, {reloads} reloads", function.name());
    Ok(())
}
