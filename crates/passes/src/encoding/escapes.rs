//! Finds the symbols whose addresses this module hands to no ordinary access.
//!
//! An address is contained if it, and every pointer derived from it, is only ever compared, the
//! target of a volatile access, or an argument of memloom's own border functions. Any other use counts as an
//! escape, so the list errs towards keeping range checks.

use super::reach;
use crate::directives;
use memloom_llvm::ir::{Kind, Module, Opcode, Value};
use memloom_llvm::machine::Function;
use memloom_records::{CONTAINED_SECTION, FIXED_ADDRESS_ESCAPES, symbols};
use std::collections::HashSet;

/// With the places of the arguments that they access as volatile, or not at all.
const BORDER_FUNCTIONS: [(&str, usize); 3] =
    [("ml_copy_in", 1), ("ml_copy_out", 0), ("ml_is_protected", 0)];

pub fn directives(function: &Function) -> String {
    let names = function.ir().in_module(|module| {
        let may_be_plain = module.globals().filter(|global| {
            global.is_declaration()
                || global
                    .section()
                    .is_some_and(|name| name.starts_with(symbols::PLAIN_SECTION_PREFIX))
        });
        let contained = may_be_plain.filter(|global| is_contained(global.value()));
        let names = contained.map(|global| function.symbol_name(global));
        let escapes =
            (fixed_address_escapes(module) || reads_code(module)).then_some(FIXED_ADDRESS_ESCAPES);
        names.chain(escapes).map(|name| format!("{name}\0")).collect::<String>()
    });
    directives::in_section(CONTAINED_SECTION, &directives::bytes(names.as_bytes()))
}

fn is_contained(address: Value) -> bool {
    let (mut work, mut seen) = (vec![address], HashSet::from([address]));
    while let Some(pointer) = work.pop() {
        for user in pointer.users() {
            match user.kind() {
                Kind::Offset(_) | Kind::OneOf(_) => work.extend(seen.insert(user).then_some(user)),
                Kind::Load { is_volatile: true } | Kind::Comparison => {}
                Kind::Store { value, is_volatile: true } if value != pointer => {}
                Kind::Call { callee, arguments }
                    if is_border_argument(callee, &arguments, pointer) => {}
                _ => return false,
            }
        }
    }
    true
}

fn is_border_argument(callee: Value, arguments: &[Value], pointer: Value) -> bool {
    let name = callee.name();
    let mut places = (0..arguments.len()).filter(|&place| arguments[place] == pointer);
    places.all(|place| BORDER_FUNCTIONS.contains(&(name.as_str(), place)))
}

fn fixed_address_escapes(module: &Module) -> bool {
    let instructions = module.functions().flat_map(|function| function.instructions());
    let mut seen = HashSet::new();
    for root in instructions.chain(module.globals().map(|global| global.value())) {
        let mut work = vec![root];
        while let Some(value) = work.pop() {
            if matches!(value.kind(), Kind::Cast(number) if reach::is_device_number(number, reach::LOWEST_PASSED_ADDRESS))
                && !is_contained(value)
            {
                return true;
            }
            work.extend(
                value.constant_operands().into_iter().filter(|&operand| seen.insert(operand)),
            );
        }
    }
    false
}

/// Whether a function's address is read through, here or in a callee that is in sight. Nearly every
/// program hands such addresses around, so unlike other escapes this one must be seen to count.
fn reads_code(module: &Module) -> bool {
    let mut work: Vec<Value> = module.functions().map(|function| function.value()).collect();
    let mut seen: HashSet<Value> = work.iter().copied().collect();
    while let Some(pointer) = work.pop() {
        for user in pointer.users() {
            let derived = match user.kind() {
                Kind::Offset(_) | Kind::OneOf(_) => vec![user],
                Kind::Load { is_volatile: false } => return true,
                // A tagged access, which is volatile only until it is woven.
                _ if user.opcode() == Some(Opcode::LLVMAddrSpaceCast) => return true,
                Kind::Call { callee, arguments } => {
                    let places = (0..arguments.len()).filter(|&place| arguments[place] == pointer);
                    match callee.kind() {
                        _ if !arguments.contains(&pointer) => continue,
                        _ if callee.name().trim_start_matches("llvm.").starts_with("mem") => {
                            return true;
                        }
                        Kind::Function(callee) => {
                            places.filter_map(|place| callee.parameter(place)).collect()
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            work.extend(derived.into_iter().filter(|&value| seen.insert(value)));
        }
    }
    false
}
