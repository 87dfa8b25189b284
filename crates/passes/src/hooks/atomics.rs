//! Atomic updates, and the library functions for objects that have no atomic instruction.
//!
//! What an update stores is known only afterwards, so both hooks run behind it, the load's first.

use super::accesses::Access;
use super::place::Place;
use memloom_llvm::ir::{Function, Kind, Opcode, Value};
use memloom_records::Source;

pub fn report_update(access: &mut Access) {
    let (update, operands) = (access.instruction, access.instruction.operands());
    let place = access.behind();
    let builder = place.builder();
    match update.atomic_operation() {
        Some(_) => {
            exchange(access, place, operands[0], [update, builder.atomic_result(update)], None)
        }
        None => {
            let [old, is_done] = [0, 1].map(|index| builder.extract(update, index));
            exchange(access, place, operands[0], [old, operands[2]], Some(is_done));
        }
    }
}

fn exchange<'a>(
    access: &mut Access<'_, 'a>,
    place: Place<'a>,
    pointer: Value<'a>,
    [old, new]: [Value<'a>; 2],
    is_done: Option<Value<'a>>,
) {
    if let Some(site) = access.site_for(0, pointer, old) {
        place.report_value(&site, pointer, old);
    }
    if let Some(site) = access.site_for(Source::STORE, pointer, new) {
        let is_done = is_done.unwrap_or(access.module.integer_type(1).integer(1));
        place.only_if(is_done, |place| place.report_value(&site, pointer, new));
    }
}

/// Code generation makes calls to these out of atomic instructions, which are reported as such.
pub fn is_reported_at_calls(function: Function) -> bool {
    let name = function.value().name();
    name.starts_with("__atomic_") || name.starts_with("__sync_")
}

pub fn report_library_call(access: &mut Access, callee: Function) {
    let (name, arguments) = (callee.value().name(), access.instruction.arguments());
    if !is_reported_at_calls(callee) || !arguments.iter().any(|each| each.type_of().is_pointer()) {
        return;
    }
    let name = name.trim_start_matches("__atomic_");
    let is_known = match name.rsplit_once('_') {
        Some((operation, "1" | "2" | "4" | "8" | "16")) => sized(access, operation, &arguments),
        _ => name == "is_lock_free" || any_size(access, name, &arguments),
    };
    if !is_known {
        access.refuse(&format!("what `{}` reads or writes", callee.value().name()));
    }
}

/// These take their values in memory. Only the accesses to the object itself are atomic.
fn any_size<'a>(access: &mut Access<'_, 'a>, operation: &str, arguments: &[Value<'a>]) -> bool {
    const OBJECT: u8 = Source::ATOMIC;
    const STORE: u8 = Source::STORE;
    let (module, call, before) = (access.module, access.instruction, access.before());
    let Some(&length) = arguments.first() else { return false };
    let report = |access: &mut Access<'_, 'a>, place: Place<'a>, flags, start, contents| {
        let site = access.site(flags | Source::PART, start);
        place.report_range(&[(site.as_ref(), start)], contents, length);
    };
    match (operation, length.kind(), &arguments[1..]) {
        ("load", _, &[object, old, _]) => {
            let behind = access.behind();
            report(access, behind, OBJECT, object, old);
            report(access, behind, STORE, old, old);
        }
        ("store", _, &[object, new, _]) => {
            report(access, before, 0, new, new);
            report(access, before, OBJECT | STORE, object, new);
        }
        ("exchange", Kind::Integer(bytes), &[object, new, old, _]) => {
            // The old value may take the new one's place.
            let kept = before.local(module.integer_type(8).array(bytes));
            before.for_each_piece(length, &|place, offset, size| {
                let (builder, of) = (place.builder(), module.integer_type(8 * size as u32));
                let piece = builder.load(of, builder.offset(new, offset), 1);
                builder.store(piece, builder.offset(kept, offset), 1);
            });
            report(access, before, 0, new, new);
            let behind = access.behind();
            report(access, behind, OBJECT, object, old);
            report(access, behind, OBJECT | STORE, object, kept);
            report(access, behind, STORE, old, old);
        }
        ("compare_exchange", _, &[object, expected, new, _, _]) => {
            report(access, before, 0, expected, expected);
            report(access, before, 0, new, new);
            let behind = access.behind();
            let (is_done, has_failed) = outcome(behind, call);
            report(access, behind, OBJECT, object, expected);
            behind.only_if(is_done, |place| report(access, place, OBJECT | STORE, object, new));
            behind.only_if(has_failed, |place| report(access, place, STORE, expected, expected));
        }
        _ => return false,
    }
    true
}

/// Whether a comparison and exchange was done, and whether it failed.
fn outcome<'a>(place: Place<'a>, call: Value<'a>) -> (Value<'a>, Value<'a>) {
    let is_done = place.is_not_zero(call);
    (is_done, place.builder().binary(Opcode::LLVMXor, is_done, is_done.type_of().integer(1)))
}

/// These take their values as integers.
fn sized<'a>(access: &mut Access<'_, 'a>, operation: &str, arguments: &[Value<'a>]) -> bool {
    let call = access.instruction;
    access.flags |= Source::ATOMIC;
    match (operation, arguments) {
        ("load", &[object, _]) => access.load(object),
        ("store", &[object, _, _]) => access.store(object, 1),
        ("exchange", &[object, new, _]) => {
            exchange(access, access.behind(), object, [call, new], None)
        }
        ("compare_exchange", &[object, expected, new, ..]) if expected.type_of().is_pointer() => {
            let (before, behind) = (access.before(), access.behind());
            let old = behind.builder().load(new.type_of(), expected, 1);
            let (is_done, has_failed) = outcome(behind, call);
            exchange(access, behind, object, [old, new], Some(is_done));
            access.flags &= !Source::ATOMIC;
            let length = before.word(access.module.store_size(new.type_of()));
            access.range(before, 0, expected, length);
            behind
                .only_if(has_failed, |place| access.range(place, Source::STORE, expected, length));
        }
        (_, &[object, operand, _]) if operand.type_of() == call.type_of() => {
            // From the result of an `and_fetch`, say, the old value cannot be told.
            let (opcode, gives_old) = match operation {
                "fetch_add" => (Opcode::LLVMAdd, true),
                "fetch_sub" => (Opcode::LLVMSub, true),
                "fetch_and" | "fetch_nand" => (Opcode::LLVMAnd, true),
                "fetch_or" => (Opcode::LLVMOr, true),
                "fetch_xor" => (Opcode::LLVMXor, true),
                "add_fetch" => (Opcode::LLVMSub, false),
                "sub_fetch" => (Opcode::LLVMAdd, false),
                "xor_fetch" => (Opcode::LLVMXor, false),
                _ => return false,
            };
            let place = access.behind();
            let builder = place.builder();
            let mut other = builder.binary(opcode, call, operand);
            if operation == "fetch_nand" {
                let ones =
                    builder.resize(access.module.integer_type(1).integer(1), call.type_of(), true);
                other = builder.binary(Opcode::LLVMXor, other, ones);
            }
            let values = if gives_old { [call, other] } else { [other, call] };
            exchange(access, place, object, values, None);
        }
        _ => return false,
    }
    true
}
