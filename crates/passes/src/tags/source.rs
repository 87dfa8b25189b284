//! Tags from C and C++: `ML_TAGGED`, `ML_TAG` and `ML_TAG_EXTERN`.
//!
//! This reads clang's unoptimised IR, in which an expression's accesses are the users of its address.

use super::{ATOMIC_CALL, metadata, named, pin};
use memloom_llvm::ir::{Kind, Linkage, Module, Opcode, Value};
use memloom_records::tags::Variables;
use rustc_hash::{FxHashMap, FxHashSet};

const TAGGED: &str = "__memloom_tagged";
const TAG_VARIABLE: &str = "__memloom_tag_variable";
const ANNOTATION_PREFIX: &str = "memloom.tag=";
const GLOBAL_ANNOTATIONS: &str = "llvm.global.annotations";
const FIELD_ANNOTATION: &str = "llvm.ptr.annotation";
const LOCAL_ANNOTATION: &str = "llvm.var.annotation";
const THREAD_LOCAL_ADDRESS: &str = "llvm.threadlocal.address";

/// An access, and which of its operands is the address.
type Use<'a> = (Value<'a>, usize);

/// A copy, whose two sides may have different tags, gets its pins at once.
pub fn to_metadata(module: &mut Module) -> Variables {
    let places = super::bit_fields::refuse(module, ANNOTATION_PREFIX);
    let (mut marks, mut spent, mut unwanted) = (Vec::new(), Vec::new(), places);
    let mut variables = annotated_globals(module, &mut unwanted);
    for call in calls(module, TAG_VARIABLE) {
        let address = call.arguments()[1];
        let variable =
            if calls_to(address, THREAD_LOCAL_ADDRESS) { address.arguments()[0] } else { address };
        variables.extend(name_in(call).map(|name| (name, variable)));
        unwanted.extend(call.block().map(|block| block.function().value().name()));
    }
    let shared = shared_variables(module, &variables);
    for (name, variable) in variables {
        if matches!(variable.kind(), Kind::Function(_)) {
            let function = variable.name();
            module.error(&format!(
                "`{function}` is a function, but ML_TAG is for variables and fields"
            ));
        }
        marks.push((name, naming(variable)));
    }
    for call in calls(module, LOCAL_ANNOTATION).chain(calls(module, FIELD_ANNOTATION)) {
        let arguments = call.arguments();
        let Some(name) = annotation(arguments[1]) else { continue };
        marks.push((name, naming(if call.type_of().is_pointer() { call } else { arguments[0] })));
        spent.push((call, 0));
    }
    let mut groups: Vec<(String, Vec<Value>)> = Vec::new();
    let mut places = FxHashMap::default();
    for call in calls(module, TAGGED) {
        if let Some(name) = name_in(call) {
            let place = *places.entry(name.clone()).or_insert(groups.len());
            groups.extend((place == groups.len()).then_some((name, Vec::new())));
            groups[place].1.push(call);
        }
        spent.push((call, 1));
    }
    for (name, roots) in groups {
        let uses = through_pointers(&name, roots);
        marks.push((name, uses));
    }
    for (call, pointer) in spent {
        if call.type_of().is_pointer() {
            call.replace_uses_with(call.arguments()[pointer]);
        }
        call.erase();
    }
    marks.iter().for_each(|(name, uses)| mark(module, name, uses));
    unwanted.iter().for_each(|name| module.erase(name));
    shared
}

fn shared_variables(module: &Module, tagged: &[(String, Value)]) -> Variables {
    let mut shared = Variables { file: module.source_name(), ..Variables::default() };
    for global in module.globals().filter(|global| global.is_declaration()) {
        if !naming(global.value()).is_empty() {
            shared.named.insert(global.value().name(), Default::default());
        }
    }
    for (tag, variable) in tagged {
        let Some(symbol) = variable.as_symbol() else { continue };
        let tags = match symbol.linkage() {
            Linkage::Internal | Linkage::Private => None,
            _ if symbol.is_declaration() => shared.named.get_mut(&symbol.name()),
            _ => Some(shared.defined.entry(symbol.name()).or_default()),
        };
        if let Some(tags) = tags {
            tags.insert(tag.clone());
        }
    }
    shared
}

fn mark<'a>(module: &'a Module, name: &str, uses: &[Use<'a>]) {
    let tags = match (metadata::checked(name), uses.first()) {
        (Ok(tag), _) => [tag],
        (Err(problem), Some((access, _))) => return access.error(&problem),
        (Err(problem), None) => return module.error(&problem),
    };
    for &(access, operand) in uses {
        if let Some(cause) = hidden_access(access, access.operands()[operand]) {
            access.error(&format!("{} would be lost: {cause}", named(&tags)));
        } else if access.is_copy_or_fill() {
            pin::add(module, access, operand, &tags);
        } else {
            metadata::add_names(access, &tags);
        }
    }
}

/// Whether it is `ML_TAGGED`, or the address of a field with `ML_TAG`.
pub fn is_tagging(call: Value) -> bool {
    calls_to(call, TAGGED)
        || calls_to(call, FIELD_ANNOTATION) && annotation(call.arguments()[1]).is_some()
}

/// An intrinsic's name goes on with its types.
fn is_called(function: Value, name: &str) -> bool {
    function.name().strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn calls_to(value: Value, name: &str) -> bool {
    value.callee().is_some_and(|callee| is_called(callee, name))
}

fn calls<'a>(module: &'a Module, name: &'a str) -> impl Iterator<Item = Value<'a>> {
    let callees = module.functions().map(|it| it.value()).filter(move |&it| is_called(it, name));
    callees.flat_map(|callee| callee.users().filter(move |user| user.callee() == Some(callee)))
}

fn name_in(call: Value) -> Option<String> {
    let name = call.arguments()[0].as_text();
    if name.is_none() {
        call.error("a tag's name must be a string literal");
    }
    name
}

fn annotation(text: Value) -> Option<String> {
    text.as_text()?.strip_prefix(ANNOTATION_PREFIX).map(str::to_owned)
}

/// Takes them out of clang's list, which would keep the variables alive.
fn annotated_globals<'a>(
    module: &'a Module,
    unwanted: &mut Vec<String>,
) -> Vec<(String, Value<'a>)> {
    let Some(list) = module.global(GLOBAL_ANNOTATIONS) else { return Vec::new() };
    let (mut found, mut others) = (Vec::new(), Vec::new());
    for entry in list.initial_value().into_iter().flat_map(Value::operands) {
        let fields = entry.operands();
        match fields.get(1).and_then(|&text| annotation(text)) {
            Some(name) => found.push((name, fields[0])),
            None => others.push(entry),
        }
    }
    if !found.is_empty() {
        list.symbol().rename("memloom.annotations");
        unwanted.push(list.value().name());
        if let Some(first) = others.first() {
            let others = first.type_of().constant_array(&others);
            let new = module.add_global(GLOBAL_ANNOTATIONS, others.type_of());
            new.set_initial_value(others);
            new.symbol().set_linkage(Linkage::Appending);
            new.set_section("llvm.metadata");
        }
    }
    found
}

/// Whether the user is the address of the same object, or of a part of it.
fn is_derived(user: Value) -> bool {
    matches!(user.opcode(), Some(Opcode::LLVMGetElementPtr))
        || [THREAD_LOCAL_ADDRESS, FIELD_ANNOTATION, TAGGED].iter().any(|name| calls_to(user, name))
}

/// Why a call makes an access of the program's through a pointer, where no tag can follow.
fn hidden_access(call: Value, pointer: Value) -> Option<&'static str> {
    let callee = call.callee()?.name();
    if callee.starts_with("__atomic_") {
        return Some(ATOMIC_CALL);
    }
    let is_copied = call.copied_arguments().iter().any(|(original, _)| *original == pointer);
    is_copied.then_some("the call copies its argument; copy that to a local variable first")
}

fn uses_in<'a>(user: Value<'a>, pointer: Value<'a>) -> Vec<Use<'a>> {
    let is_hidden = hidden_access(user, pointer).is_some();
    let places = user.operands().into_iter().enumerate().filter(|&(at, operand)| {
        operand == pointer && (is_hidden || user.address_operands().contains(&at))
    });
    places.map(|(at, _)| (user, at)).collect()
}

/// The accesses that name an object.
fn naming(object: Value<'_>) -> Vec<Use<'_>> {
    let (mut work, mut uses) = (vec![object], Vec::new());
    while let Some(pointer) = work.pop() {
        for user in pointer.users() {
            work.extend(is_derived(user).then_some(user));
            uses.extend(uses_in(user, pointer));
        }
    }
    uses
}

/// The accesses through the results of `ML_TAGGED`, also by way of local pointer variables. A pointer
/// that goes anywhere else would lose its tag, and one that meets another would spread it.
fn through_pointers<'a>(name: &str, mut work: Vec<Value<'a>>) -> Vec<Use<'a>> {
    let name = name.escape_debug();
    let mut tagged: FxHashSet<Value> = work.iter().copied().collect();
    let (mut uses, mut inflows, mut holders) = (Vec::new(), Vec::new(), FxHashSet::default());
    while let Some(pointer) = work.pop() {
        for user in pointer.users() {
            let mut derived = Vec::new();
            let (own, operands) = (uses_in(user, pointer), user.operands());
            uses.extend(&own);
            match user.kind() {
                _ if operands.iter().filter(|&&it| it == pointer).count() == own.len() => {}
                _ if is_derived(user) => derived.push(user),
                Kind::Comparison => {}
                Kind::Address if user.users().all(is_difference) => {}
                Kind::OneOf(choices) => {
                    inflows.extend(choices.into_iter().map(|choice| (user, choice)));
                    derived.push(user);
                }
                Kind::Store { .. } if holders.contains(&operands[1]) => {}
                Kind::Store { .. } if operands[1].is_promotable() => {
                    holders.insert(operands[1]);
                    for other in operands[1].users() {
                        match other.kind() {
                            Kind::Load { .. } => derived.push(other),
                            Kind::Store { value, .. } => inflows.push((other, value)),
                            _ => {}
                        }
                    }
                }
                _ => user.error(&format!(
                    "the tag `{name}` would be lost: a pointer from ML_TAGGED is for accesses in its own function, and cannot be passed on or stored"
                )),
            }
            work.extend(derived.into_iter().filter(|&value| tagged.insert(value)));
        }
    }
    let is_foreign =
        |value: &Value| !tagged.contains(value) && !matches!(value.kind(), Kind::Integer(0));
    if let Some((place, _)) = inflows.iter().find(|(_, value)| is_foreign(value)) {
        place.error(&format!(
            "a pointer with the tag `{name}` meets one without it here, so the tag would spread; put ML_TAGGED on the accesses"
        ));
    }
    uses
}

fn is_difference(user: Value) -> bool {
    let is_address = |operand: Value| matches!(operand.kind(), Kind::Address);
    user.opcode() == Some(Opcode::LLVMSub) && user.operands().into_iter().all(is_address)
}
