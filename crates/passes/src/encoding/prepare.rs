//! Before optimisation: moves volatile objects to plain memory, forbids speculative loads, and
//! turns off Zcmp.

use memloom_llvm::ir::{Function, Global, Module};
use memloom_records::symbols;

const FEATURES: &str = "target-features";
const NO_SPECULATION: &str = "sanitize_thread";
const DW_TAG_ARRAY_TYPE: u32 = 0x01;
const DW_TAG_TYPEDEF: u32 = 0x16;
const DW_TAG_CONST_TYPE: u32 = 0x26;
const DW_TAG_VOLATILE_TYPE: u32 = 0x35;
const DW_TAG_RESTRICT_TYPE: u32 = 0x37;

pub fn run(module: &Module) {
    for global in module.globals() {
        if global.can_take_section() && global.section().is_none() && is_defined_volatile(global) {
            let access = if global.is_constant() { "ro" } else { "rw" };
            let name = global.value().name();
            let name = name.replace(|each: char| !each.is_ascii_alphanumeric(), "_");
            global.set_section(&format!("{}.{access}.{name}", symbols::PLAIN_SECTION_PREFIX));
        }
    }
    forbid_speculation(module);
    // A push or a pop would have to be taken apart again, and single saves share a second address.
    for function in module.functions().filter(|function| !function.has_attribute("naked")) {
        if function.text_attribute(FEATURES).is_some_and(|list| list.contains("+zcmp")) {
            add_features(function, "-zcmp");
        }
    }
}

/// A function that names no features has the target's, which a list of its own would hide.
pub fn add_features(function: Function, more: &str) {
    if let Some(features) = function.text_attribute(FEATURES) {
        function.set_text_attribute(FEATURES, &format!("{features},{more}"));
    }
}

/// The optimiser may add a load whose value goes unused. In an interrupt handler that could find a
/// word half written, and raise a false alarm. This attribute stops it, and adds no calls.
pub fn forbid_speculation(module: &Module) {
    module.functions().for_each(|function| function.add_attribute(NO_SPECULATION));
}

/// Once registers are allocated, the attribute would only keep the prologue from moving to the paths
/// that need it. It stays where libgcc saves the registers, for that changes more than LLVM knows.
pub fn allow_late_prologue(function: Function) {
    if !function.text_attribute(FEATURES).is_some_and(|list| list.contains("+save-restore")) {
        function.remove_attribute(NO_SPECULATION);
    }
}

/// IR marks accesses as volatile, not objects. Only debug information has an object's C type.
fn is_defined_volatile(global: Global) -> bool {
    const LOOKS_THROUGH: [u32; 4] =
        [DW_TAG_ARRAY_TYPE, DW_TAG_TYPEDEF, DW_TAG_CONST_TYPE, DW_TAG_RESTRICT_TYPE];
    global.source_type_tags().find(|tag| !LOOKS_THROUGH.contains(tag)) == Some(DW_TAG_VOLATILE_TYPE)
}
