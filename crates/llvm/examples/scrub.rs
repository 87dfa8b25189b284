//! Leaves no secret in an integer register: an IR analysis finds the functions that may hold one,
//! and a machine pass clears every free register where they return.

#![forbid(unsafe_code)]

use memloom_llvm::ir::{Global, Module};
use memloom_llvm::machine::Function;
use memloom_llvm::machine::NewOperand::{Definition, Number};
use memloom_llvm::{MachinePass, Plugin, Position, export_plugin};
use std::collections::HashSet;

const MARK: &str = "holds-secret";

static PLUGIN: Plugin = Plugin {
    last_passes: &[mark],
    machine_passes: &[MachinePass { name: "scrub", position: Position::BeforeEmission, run }],
    ..Plugin::named(c"scrub")
};
export_plugin!(PLUGIN);

/// Marks the functions that name a variable `secret…`, and all in this module that lead to them.
fn mark(module: &mut Module) -> Result<(), String> {
    let variables = module.globals().map(Global::value);
    let mut work: Vec<_> = variables.filter(|each| each.name().starts_with("secret")).collect();
    let mut seen = HashSet::new();
    while let Some(value) = work.pop() {
        for user in value.users() {
            let function = user.block().map(|block| block.function());
            function.inspect(|function| function.set_text_attribute(MARK, ""));
            // A user outside of any function is a constant, such as a table of pointers.
            let next = function.map_or(user, |function| function.value());
            work.extend(seen.insert(next).then_some(next));
        }
    }
    Ok(())
}

fn run(function: &Function) -> Result<(), String> {
    if function.ir().text_attribute(MARK).is_none() {
        return Ok(());
    }
    let (class, name, zeros) = match function.architecture() {
        "riscv32" | "riscv64" => ("GPR", "LUI", 1),
        "x86_64" => ("GR64", "MOV64ri32", 1),
        "aarch64" => ("GPR64", "MOVZXi", 2),
        other => return Err(format!("scrub does not know {other}")),
    };
    let class = function.register_class(class).ok_or("no such register class")?;
    for exit in function.instructions().filter(|each| each.facts().is_return) {
        for register in exit.free_registers(class) {
            exit.build_before(name, &[Definition(register), Number(0), Number(0)][..=zeros])?;
        }
    }
    Ok(())
}
