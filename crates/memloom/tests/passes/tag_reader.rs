//! Prints the tagged accesses that it finds, early and late.

use memloom_llvm::machine::Function;
use memloom_llvm::{MachinePass, Plugin, Position, export_plugin};
use memloom_passes::tags::Origins;

static PLUGIN: Plugin = Plugin {
    machine_passes: &[
        MachinePass { name: "early", position: Position::AfterSelection, run },
        MachinePass { name: "late", position: Position::BeforeEmission, run },
    ],
    ..Plugin::named(c"tag reader")
};
export_plugin!(PLUGIN);

fn run(function: &Function) -> Result<(), String> {
    let origins = Origins::of(function);
    for instruction in function.instructions() {
        for access in origins.of_instruction(instruction) {
            let verb = if access.stores { "stores" } else { "loads" };
            eprintln!("line {} {verb} {}", instruction.locations()[0].line, access.tags[0]);
        }
    }
    Ok(())
}
