//! Copies, fills and scans.

use super::accesses::{Access, is_named};
use super::report::Site;
use memloom_llvm::ir::{Function, Kind, Opcode, Type, Value};
use memloom_records::Source;

#[derive(Clone, Copy)]
enum Operation {
    Copy,
    Move,
    Fill,
    /// Finds the zero that ends a text, whose characters have that many bytes.
    Scan(u64),
}

/// The functions that the compiler puts in the place of the program's own loops and copies.
fn operation(function: Function) -> Option<Operation> {
    let operation = match function.value().name().as_str() {
        "memcpy" | "__memcpy_chk" => Operation::Copy,
        "memmove" | "__memmove_chk" => Operation::Move,
        "memset" | "__memset_chk" => Operation::Fill,
        "strlen" => Operation::Scan(1),
        "wcslen" => Operation::Scan(4),
        _ => return None,
    };
    let (result, parameters) = function.signature().parts();
    fits(operation, result, &parameters).then_some(operation)
}

fn fits(operation: Operation, result: Type, parameters: &[Type]) -> bool {
    let is_number = |of: &Type| of.integer_bits().is_some();
    match (operation, parameters) {
        (Operation::Scan(_), [text]) => text.is_pointer() && is_number(&result),
        (Operation::Fill, [to, byte, length, ..]) => {
            to.is_pointer() && is_number(byte) && is_number(length)
        }
        (Operation::Copy | Operation::Move, [to, from, length, ..]) => {
            to.is_pointer() && from.is_pointer() && is_number(length)
        }
        _ => false,
    }
}

/// A program may define such a function, and then its body must not report the bytes again.
pub fn is_reported_at_calls(function: Function) -> bool {
    operation(function).is_some()
}

pub fn report_library_call(access: &mut Access, callee: Function) {
    // C lets a call differ from a declaration without a prototype.
    let call = access.instruction;
    let types: Vec<_> = call.arguments().into_iter().map(Value::type_of).collect();
    if let Some(operation) = operation(callee).filter(|&it| fits(it, call.type_of(), &types)) {
        report(access, operation);
    }
}

/// Returns whether it knows the intrinsic.
pub fn report_intrinsic(access: &mut Access, name: &str) -> bool {
    let arguments = access.instruction.arguments();
    let is = |base| is_named(name, base);
    let operation = match name.split('.').next() {
        Some("memcpy") => Some(Operation::Copy),
        Some("memmove") => Some(Operation::Move),
        Some("memset") => Some(Operation::Fill),
        _ => None,
    };
    let is_volatile = || !matches!(arguments[3].kind(), Kind::Integer(0));
    if let Some(operation) = operation {
        if name.contains(".atomic") {
            access.flags |= Source::ATOMIC;
        } else if is_volatile() {
            access.flags |= Source::VOLATILE;
        }
        report(access, operation);
    } else if name.starts_with("experimental.memset.pattern.") {
        access.flags |= u8::from(is_volatile()) * Source::VOLATILE;
        fill_with_pattern(access, &arguments);
    } else if is("load.relative") {
        let place = access.before();
        let entry = place.builder().offset(arguments[0], arguments[1]);
        let site = access.site(0, arguments[0]);
        place.report_range(&[(site.as_ref(), entry)], entry, place.word(4));
    } else if is("x86.sse3.ldu.dq") || is("x86.avx.ldu.dq.256") {
        access.load(arguments[0]);
    } else if is("x86.directstore32") || is("x86.directstore64") || is("x86.mmx.movnt.dq") {
        access.store(arguments[0], 1);
    } else if is("x86.sse.ldmxcsr") || is("x86.sse.stmxcsr") {
        let (place, flags) = (access.behind(), u8::from(name.contains("stm")) * Source::STORE);
        access.range(place, flags, arguments[0], place.word(4));
    } else {
        return false;
    }
    true
}

fn report(access: &mut Access, operation: Operation) {
    let arguments = access.instruction.arguments();
    match operation {
        Operation::Copy => copy(access, arguments[0], arguments[1], arguments[2]),
        Operation::Move => {
            let [to, from, length] = [0, 1, 2].map(|index| arguments[index]);
            let (sites, place) = (copy_sites(access, to, from), access.before());
            if would_read_again(access, &sites) {
                return access.refuse("the values of a volatile move");
            }
            // The ranges may overlap, so no store may come before a load.
            place.report_range(&[(sites[0].as_ref(), from)], from, length);
            place.report_range(&[(sites[1].as_ref(), to)], from, length);
        }
        Operation::Fill => {
            let site = access.site(Source::STORE | Source::PART, arguments[0]);
            let (place, module) = (access.before(), access.module);
            let Some(site) = site else { return };
            let byte = access.stored_operand(&site, 1);
            let byte = place.builder().resize(byte, module.integer_type(8), false);
            place.report_bytes(&[(Some(&site), arguments[0])], arguments[2], &|place, _, of| {
                let (builder, ones) = (place.builder(), of.integer(u64::MAX / 255));
                builder.binary(Opcode::LLVMMul, builder.resize(byte, of, false), ones)
            });
        }
        Operation::Scan(width) => {
            let place = access.behind();
            let (builder, count) = (place.builder(), place.to_word(access.instruction));
            let count = builder.binary(Opcode::LLVMAdd, count, place.word(1));
            let length = builder.binary(Opcode::LLVMMul, count, place.word(width));
            access.range(place, 0, arguments[0], length);
        }
    }
}

/// That of the loads, and that of the stores.
fn copy_sites<'a>(
    access: &mut Access<'_, 'a>,
    to: Value<'a>,
    from: Value<'a>,
) -> [Option<Site<'a>>; 2] {
    [access.site(Source::PART, from), access.site(Source::STORE | Source::PART, to)]
}

/// A device may count its reads, so the hooks' values cannot come from a read of their own.
fn would_read_again(access: &Access, sites: &[Option<Site>]) -> bool {
    access.flags & Source::VOLATILE != 0 && sites.iter().flatten().any(Site::needs_value)
}

pub fn copy<'a>(access: &mut Access<'_, 'a>, to: Value<'a>, from: Value<'a>, length: Value<'a>) {
    let (sites, place) = (copy_sites(access, to, from), access.before());
    if !would_read_again(access, &sites) {
        let ranges = [(sites[0].as_ref(), from), (sites[1].as_ref(), to)];
        return place.report_range(&ranges, from, length);
    }
    // The copy becomes the very loads and stores that the hooks hear of.
    let call = access.instruction;
    place.for_each_piece(length, &|place, offset, size| {
        let builder = place.builder();
        let alignment = |index| call.argument_alignment(index).min(size) as u32;
        let (from, to) = (builder.offset(from, offset), builder.offset(to, offset));
        let load = builder.load(place.module.integer_type(8 * size as u32), from, alignment(1));
        load.set_volatile(true);
        let value = builder.freeze(load);
        for (site, address) in sites.iter().zip([from, to]) {
            site.iter().for_each(|site| site.call(place, address, size, Some(value)));
        }
        builder.store(value, to, alignment(0)).set_volatile(true);
    });
    call.erase();
}

fn fill_with_pattern<'a>(access: &mut Access<'_, 'a>, arguments: &[Value<'a>]) {
    let Some(site) = access.site(Source::STORE | Source::PART, arguments[0]) else { return };
    let (place, pattern) = (access.before(), access.stored_operand(&site, 1));
    let stride = place.word(access.module.stride_of(pattern.type_of()));
    place.repeat(place.to_word(arguments[2]), 1, |place, index| {
        let offset = place.builder().binary(Opcode::LLVMMul, index, stride);
        place.report_value(&site, place.builder().offset(arguments[0], offset), pattern);
    });
}
