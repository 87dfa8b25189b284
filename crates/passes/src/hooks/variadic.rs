//! Lists of variable arguments. Clang turns `va_arg` into loads and stores itself; other front
//! ends leave an instruction, which gets the same treatment here.

use super::accesses::{Access, is_named};
use super::place::Place;
use super::ranges;
use memloom_llvm::ir::{Function, Module, Opcode, Predicate, Shape, Value};
use memloom_plan::Platform;
use memloom_records::Source;

/// LLVM's number for the calling convention of `ms_abi`, whose list is one pointer.
const WINDOWS: u32 = 79;

fn list_bytes(module: &Module, at: Value, platform: Platform) -> u64 {
    let convention = at.block().map(|block| block.function().calling_convention());
    match platform {
        Platform::LinuxX86_64 if convention != Some(WINDOWS) => 24,
        Platform::LinuxAArch64 if convention != Some(WINDOWS) => 32,
        _ => module.store_size(module.word_type()),
    }
}

/// Returns whether it knows the intrinsic.
pub fn report_intrinsic(access: &mut Access, name: &str, platform: Platform) -> bool {
    let (call, arguments) = (access.instruction, access.instruction.arguments());
    let length = access.before().word(list_bytes(access.module, call, platform));
    if is_named(name, "va_start") {
        access.range(access.behind(), Source::STORE, arguments[0], length);
    } else if is_named(name, "va_copy") {
        ranges::copy(access, arguments[0], arguments[1], length);
    } else {
        return false;
    }
    true
}

pub fn lower<'a>(module: &'a Module, function: Function<'a>, platform: Platform) {
    let all = function.instructions().filter(|each| each.opcode() == Some(Opcode::LLVMVAArg));
    for fetch in all.collect::<Vec<_>>() {
        let (place, of, list) =
            (Place::before(module, fetch), fetch.type_of(), fetch.operands()[0]);
        let is_scalar =
            matches!(of.shape(), Shape::Integer { .. } | Shape::Pointer { .. } | Shape::Float);
        let address = match list_bytes(module, fetch, platform) {
            _ if !is_scalar || module.store_size(of) > 8 => None,
            4 | 8 => Some(advance(place, list, module.store_size(of).next_power_of_two())),
            24 => Some(next_on_x86(place, list, of.shape() == Shape::Float)),
            _ => None,
        };
        let Some(address) = address else {
            fetch.error("hooks cannot report what this `va_arg` instruction reads");
            continue;
        };
        fetch.replace_uses_with(place.builder().load(of, address, 4));
        fetch.erase();
    }
}

/// Takes an argument of that size and alignment from the pointer at `cursor`.
fn advance<'a>(place: Place<'a>, cursor: Value<'a>, size: u64) -> Value<'a> {
    let (module, builder) = (place.module, place.builder());
    let word = module.store_size(module.word_type());
    let mut address = builder.load(module.pointer_type(0), cursor, word as u32);
    if size > word {
        let number = builder.cast(Opcode::LLVMPtrToInt, address, module.word_type());
        address =
            builder.offset(address, builder.binary(Opcode::LLVMAnd, number, place.word(word)));
    }
    builder.store(place.offset(address, size.max(word)), cursor, word as u32);
    address
}

/// The list has the offsets of the next integer and the next floating-point register, the next
/// argument on the stack, and where the registers were saved.
fn next_on_x86<'a>(place: Place<'a>, list: Value<'a>, is_float: bool) -> Value<'a> {
    let (module, builder) = (place.module, place.builder());
    let (number, pointer) = (module.integer_type(32), module.pointer_type(0));
    let (field, step, end) = if is_float { (4, 16, 176) } else { (0, 8, 48) };
    let field = place.offset(list, field);
    let offset = builder.load(number, field, 4);
    let [is_saved, is_on_stack] = [Predicate::LLVMIntULT, Predicate::LLVMIntUGE]
        .map(|predicate| builder.compare(predicate, offset, number.integer(end)));
    let saved = place.value_if(is_saved, pointer.zero(), |place| {
        let builder = place.builder();
        builder.store(builder.binary(Opcode::LLVMAdd, offset, number.integer(step)), field, 4);
        builder.offset(builder.load(pointer, place.offset(list, 16), 8), offset)
    });
    place.value_if(is_on_stack, saved, |place| advance(place, place.offset(list, 8), 8))
}
