//! The form in which a tag goes through the optimiser.
//!
//! A pin is a call that returns its pointer in another address space. Each set of tags has its own
//! callee, which the optimiser knows to be pure, and nothing more. So no access can get from the
//! result back to the plain pointer, and accesses with different tags differ in a type.

use memloom_llvm::ir::{Builder, Function, Kind, Module, Opcode, Value};
use memloom_records::tags::Tag;
use rustc_hash::FxHashSet;

/// With `llvm.` in front, the optimiser does not count it as a call.
const PREFIX: &str = "llvm.memloom.tag.";
/// On the callee: the tags, as JSON.
const ATTRIBUTE: &str = "memloom-tags";
/// Above those that clang lets a program name. As many again follow it.
pub const FIRST_ADDRESS_SPACE: u32 = 1 << 23;

pub fn is_tagged(pointer: Value) -> bool {
    pointer.address_space().is_some_and(|space| space >= FIRST_ADDRESS_SPACE)
}

fn callees(module: &Module) -> impl Iterator<Item = Function<'_>> {
    let declared = module.functions().filter(|function| function.is_declaration());
    declared.filter(|function| function.value().name().starts_with(PREFIX))
}

fn tags_of_callee(callee: Function) -> Option<Vec<Tag>> {
    serde_json::from_str(&callee.text_attribute(ATTRIBUTE)?).ok()
}

/// The callee and the plain pointer.
pub fn parts(value: Value<'_>) -> Option<(Function<'_>, Value<'_>)> {
    let Kind::Function(callee) = value.callee().filter(|_| is_tagged(value))?.kind() else {
        return None;
    };
    callee.value().name().starts_with(PREFIX).then(|| (callee, value.arguments()[0]))
}

/// The same address, without tags.
pub fn plain<'a>(builder: &Builder<'a>, pointer: Value<'a>) -> Value<'a> {
    match parts(pointer) {
        Some((_, plain)) => plain,
        None if is_tagged(pointer) => {
            builder.cast(Opcode::LLVMAddrSpaceCast, pointer, builder.module.pointer_type(0))
        }
        None => pointer,
    }
}

pub fn around<'a>(builder: &Builder<'a>, plain: Value<'a>, tags: &[Tag]) -> Value<'a> {
    let module = builder.module;
    let text = serde_json::to_string(tags).expect("texts and numbers are valid JSON");
    // From the tags alone, so that the files of a link-time optimisation agree.
    let digest = blake3::hash(text.as_bytes());
    let name = format!("{PREFIX}{}", &digest.to_hex()[..32]);
    let callee = module.function(&name).unwrap_or_else(|| {
        let number = u32::from_le_bytes(digest.as_bytes().as_chunks().0[0]);
        let result = module.pointer_type(FIRST_ADDRESS_SPACE + number % FIRST_ADDRESS_SPACE);
        let callee = module.declare(&name, result.function(&[plain.type_of()]));
        callee.set_pure();
        callee.set_text_attribute(ATTRIBUTE, &text);
        callee.set_text_attribute("call-inline-cost", "0");
        callee
    });
    builder.call(callee, &[plain])
}

/// Adds to the tags that an access has through one of its operands.
pub fn add<'a>(module: &'a Module, access: Value<'a>, operand: usize, tags: &[Tag]) {
    let pointer = access.operands()[operand];
    if !is_tagged(pointer) && pointer.address_space() != Some(0) {
        let tags = super::named(tags);
        return super::refuse(
            access,
            &format!("{tags} cannot go on an access in another address space"),
        );
    }
    let mut all = [tags, &tags_of(module, pointer).unwrap_or_default()].concat();
    all.sort();
    all.dedup();
    let builder = module.build_before(access);
    access.repoint(operand, around(&builder, plain(&builder, pointer), &all));
}

/// Empty for a plain pointer. `None` if it cannot be told, which takes two sets of tags whose
/// digests give one address space, and that meet in one pointer.
pub fn tags_of(module: &Module, pointer: Value) -> Option<Vec<Tag>> {
    if !is_tagged(pointer) {
        return Some(Vec::new());
    }
    let (mut work, mut seen) = (vec![pointer], FxHashSet::from_iter([pointer]));
    let mut found = FxHashSet::default();
    while let Some(value) = work.pop() {
        match parts(value) {
            Some((callee, _)) => drop(found.insert(callee)),
            None => work.extend(
                value.operands().into_iter().filter(|&each| is_tagged(each) && seen.insert(each)),
            ),
        }
    }
    if found.is_empty() {
        found.extend(callees(module).filter(|it| it.signature().parts().0 == pointer.type_of()));
    }
    found.iter().next().filter(|_| found.len() == 1).and_then(|&callee| tags_of_callee(callee))
}

/// Those with a pin, or with a pinned pointer that the optimiser has handed over.
pub fn functions_with_pins(module: &Module) -> Vec<Function<'_>> {
    if callees(module).next().is_none() {
        return Vec::new();
    }
    let is_involved = |each: Value| is_tagged(each) || each.operands().into_iter().any(is_tagged);
    module.functions().filter(|function| function.instructions().any(is_involved)).collect()
}

/// Leaves casts, where anything still needs the pointer.
pub fn remove_all<'a>(module: &'a Module, function: Function<'a>) {
    for pin in function.instructions().filter(|&each| parts(each).is_some()).collect::<Vec<_>>() {
        if pin.users().next().is_some() {
            let (builder, plain) = (module.build_before(pin), pin.arguments()[0]);
            pin.replace_uses_with(builder.cast(Opcode::LLVMAddrSpaceCast, plain, pin.type_of()));
        }
        pin.erase();
    }
}

pub fn erase_declarations(module: &mut Module) {
    let names: Vec<String> = callees(module).map(|callee| callee.value().name()).collect();
    names.iter().for_each(|name| module.erase(name));
}

/// A pointer plus a number of bytes. The sum goes inside a pin, where addressing modes can reach it.
pub fn offset<'a>(builder: &Builder<'a>, pointer: Value<'a>, bytes: Value<'a>) -> Value<'a> {
    match parts(pointer) {
        Some((callee, plain)) => builder.call(callee, &[builder.offset(plain, bytes)]),
        None => builder.offset(pointer, bytes),
    }
}
