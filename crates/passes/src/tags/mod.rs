//! Tags, from the source to the machine instruction.
//!
//! LLVM may drop any metadata, so a tag travels as the address space of its access's pointer.
//!
//! 1. `source` and `metadata` find the tags before the optimiser can see them.
//! 2. `pin` hides each tagged pointer behind a call that the optimiser cannot see through. It can
//!    still remove such an access, but neither strip its tag nor merge it with another's.
//! 3. `copies` turns tagged copies and fills into loads and stores.
//! 4. `sites` gives each access an address space of its own, and makes it volatile, so that the code
//!    generator must keep all its bytes. `select` puts a custom instruction in its place.
//! 5. [`Origins`] finds them in machine code. `machine` checks that all have arrived, and leaves records.

mod bit_fields;
mod copies;
mod machine;
mod metadata;
mod origins;
mod pin;
mod select;
mod sites;
mod source;

pub(crate) use machine::{after_selection, before_emission};
pub use origins::{Origins, TaggedAccess};
pub(crate) use source::is_tagging;

use crate::directives;
use memloom_llvm::ir::{Block, Function, Module, Value};
use memloom_plan::Plan;
use memloom_records::tags::{Tag, VARIABLES_SECTION, Variables};

const ATOMIC_CALL: &str = "this target makes that atomic access by a call";

pub(crate) fn before_optimisation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    let shared = gather(module, plan, true);
    // memloom's own library names no variable of a program's.
    let is_of_program = plan.stamp.is_some() || plan.has_features();
    if is_of_program && !(shared.defined.is_empty() && shared.named.is_empty()) {
        let bytes = directives::bytes(&shared.to_bytes());
        module.append_assembly(&directives::in_section(VARIABLES_SECTION, &bytes));
    }
    Ok(())
}

/// For tags that another plugin's pass has added.
pub(crate) fn after_other_passes<'a>(
    module: &'a Module,
    blocks: &[Block<'a>],
    plan: &Plan,
) -> bool {
    metadata::pin_all(module, blocks, plan, false)
}

/// Whatever the optimiser has not been through: all of it, when that is turned off.
pub(crate) fn after_optimisation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    gather(module, plan, false);
    Ok(())
}

fn gather(module: &mut Module, plan: &Plan, spares_locals: bool) -> Variables {
    let shared = source::to_metadata(module);
    let blocks: Vec<Block> = module.functions().flat_map(Function::blocks).collect();
    metadata::pin_all(module, &blocks, plan, spares_locals);
    shared
}

pub(crate) fn before_code_generation(module: &mut Module, plan: &Plan) -> Result<(), String> {
    for function in pin::functions_with_pins(module) {
        copies::expand(module, function, plan);
        sites::number(module, function, plan);
    }
    pin::erase_declarations(module);
    Ok(())
}

/// The tags of the accesses through a pointer, as `ml_site` spells them.
pub(crate) fn text_of(module: &Module, pointer: Value) -> String {
    Tag::join(&pin::tags_of(module, pointer).unwrap_or_default())
}

/// For messages: "the tag `a`", or "the tags `a,b`".
fn named(tags: &[Tag]) -> String {
    format!(
        "the tag{} `{}`",
        if tags.len() == 1 { "" } else { "s" },
        Tag::join(tags).escape_debug()
    )
}

/// An instruction of an IR file may have no source line, and then stands for itself.
fn refuse(instruction: Value, message: &str) {
    match instruction.block().filter(|_| instruction.locations().is_empty()) {
        None => instruction.error(message),
        Some(block) => block.function().in_module(|module| {
            let (file, function) = (module.source_name(), block.function().value().name());
            let text = format!("{instruction:?}");
            module.error(&format!("{file}: in `{function}`: {message}\n  {}", text.trim()));
        }),
    }
}
