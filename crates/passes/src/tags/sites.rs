//! The form in which tags go through the code generator.
//!
//! Each tagged access of a function is a site, whose number is in the address space of its pointer.
//! The function's list of sites is an attribute. Where no memory operand will last, because the access
//! is atomic or inline assembly, two markers stand around it as well.

use super::pin::{self, FIRST_ADDRESS_SPACE};
use super::{metadata, named, select};
use memloom_llvm::ir::{
    Block, Builder, Function, InlineAssembly, Module, Opcode, Shape, Type, Value,
};
use memloom_plan::{Plan, Platform};
use memloom_records::tags::Tag;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

const ATTRIBUTE: &str = "memloom-tagged-sites";
/// The texts of the markers. The first goes on with the site's number.
const OPENING: &str = "memloom.tag.open ";
const CLOSING: &str = "memloom.tag.close";

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub tags: Vec<Tag>,
    pub file: String,
    pub line: u32,
    /// How many must arrive. Zero between markers.
    pub bytes: u64,
    pub is_marked: bool,
    /// In the IR: inline assembly may claim more.
    pub loads: bool,
    pub stores: bool,
    /// In the program. Every site is volatile to the code generator.
    pub is_volatile: bool,
}

pub fn of(function: Function) -> Vec<Site> {
    let text = function.text_attribute(ATTRIBUTE);
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

pub fn number_in(address_space: u32) -> Option<usize> {
    address_space.checked_sub(FIRST_ADDRESS_SPACE).map(|number| number as usize)
}

pub fn address_space_of(number: usize) -> u32 {
    FIRST_ADDRESS_SPACE + number as u32
}

pub fn number<'a>(module: &'a Module, function: Function<'a>, plan: &Plan) {
    let reachable = reachable_blocks(function);
    let mut sites = Vec::new();
    for access in function.instructions().collect::<Vec<_>>() {
        let operands = access.operands();
        let Some(&operand) =
            access.address_operands().iter().find(|&&at| pin::is_tagged(operands[at]))
        else {
            check_other_use(module, access);
            continue;
        };
        let Some(tags) = pin::tags_of(module, operands[operand]) else {
            super::refuse(
                access,
                "the optimiser has merged accesses with different tags; rename one of the tags",
            );
            continue;
        };
        let plain = pin::plain(&module.build_before(access), operands[operand]);
        access.repoint(operand, plain);
        if access.block().is_some_and(|block| reachable.contains(&block)) {
            let outcome = add(module, plan, (access, operand), &tags, &mut sites);
            outcome.unwrap_or_else(|problem| super::refuse(access, &problem));
        }
    }
    pin::remove_all(module, function);
    let text = serde_json::to_string(&sites).expect("texts and numbers are valid JSON");
    function.set_text_attribute(ATTRIBUTE, &text);
    // Outlined instructions have no memory operands, and serve several places.
    function.set_text_attribute("nooutline", "");
    if plan.platform == Platform::LinuxAArch64 && sites.iter().any(|site| site.is_marked) {
        let features = function.text_attribute("target-features").unwrap_or_default();
        function.set_text_attribute("target-features", &format!("{features},-outline-atomics"));
    }
}

fn add<'a>(
    module: &'a Module,
    plan: &Plan,
    (access, operand): (Value<'a>, usize),
    tags: &[Tag],
    sites: &mut Vec<Site>,
) -> Result<(), String> {
    let accessed = if operand == 1 { access.operands()[0].type_of() } else { access.type_of() };
    let bytes = bytes_in(module, accessed)
        .ok_or_else(|| format!("{} cannot go on a vector whose length varies", named(tags)))?;
    if sites.len() == FIRST_ADDRESS_SPACE as usize {
        return Err(format!("a function can have {FIRST_ADDRESS_SPACE} tagged accesses at most"));
    }
    let (number, source) = (sites.len(), crate::sites::source_of(module, access));
    let is_selected = select::applies(plan, access, tags)?;
    let is_marked = is_selected || access.is_atomic() || may_be_rebuilt(plan.platform, access);
    let is_volatile = access.is_volatile();
    let [loads, stores] =
        [Opcode::LLVMStore, Opcode::LLVMLoad].map(|it| access.opcode() != Some(it));
    let mark = |builder: Builder<'a>, text: &str| {
        let marker = InlineAssembly { text, constraints: "", has_side_effects: true };
        builder.assembly(marker, module.void_type(), &[])
    };
    let mut markers = Vec::new();
    if is_marked {
        markers.push(mark(module.build_before(access), &format!("{OPENING}{number}")));
        markers.push(mark(module.build_behind(access), CLOSING));
    }
    if is_selected {
        let outcome = select::replace(module, plan, access, tags);
        outcome.inspect_err(|_| markers.into_iter().for_each(Value::erase))?;
    } else {
        let (plain, to) =
            (access.operands()[operand], module.pointer_type(address_space_of(number)));
        access.repoint(
            operand,
            module.build_before(access).cast(Opcode::LLVMAddrSpaceCast, plain, to),
        );
        access.set_volatile(true);
        let value = access.operands()[0];
        if operand == 1 && !value.is_constant() && value.block().is_none() {
            // A parameter on the stack would become the variable that it is stored in, with no store.
            access.set_operand(0, module.build_before(access).freeze(value));
        }
        metadata::add_names(access, tags);
    }
    let (tags, bytes) = (tags.to_vec(), if is_marked { 0 } else { bytes });
    sites.push(Site {
        tags,
        file: source.file,
        line: source.line,
        bytes,
        is_marked,
        loads,
        stores,
        is_volatile,
    });
    Ok(())
}

/// Whether the code generator may make a load afresh, without its memory operand: as part of a tail
/// call, or on reordering the loads into a vector's lanes. Markers stop both.
fn may_be_rebuilt(platform: Platform, load: Value) -> bool {
    load.users().any(|user| match platform {
        Platform::LinuxX86_64 => user.callee() == Some(load),
        Platform::LinuxAArch64 => user.opcode() == Some(Opcode::LLVMInsertElement),
        Platform::BareRiscV(_) => false,
    })
}

/// Without padding.
fn bytes_in(module: &Module, of: Type) -> Option<u64> {
    match of.shape() {
        Shape::Struct(fields) => fields.into_iter().map(|field| bytes_in(module, field)).sum(),
        Shape::Array { element, length } => Some(bytes_in(module, element)? * length),
        Shape::Vector { is_scalable: true, .. } | Shape::Other => None,
        _ => Some(module.store_size(of)),
    }
}

/// Such as a gather that the vectoriser has made.
fn check_other_use(module: &Module, instruction: Value) {
    let Some(pointer) = instruction.arguments().into_iter().find(|&it| pin::is_tagged(it)) else {
        return;
    };
    let callee = instruction.callee().map(Value::name).unwrap_or_default();
    // The optimiser's own parts of a function are numbered in their turn.
    if callee.starts_with("llvm.") && callee != "llvm.assume" {
        let tags = named(&pin::tags_of(module, pointer).unwrap_or_default());
        super::refuse(
            instruction,
            &format!(
                "{tags} would be lost: the optimiser has made its access a call of `{callee}`"
            ),
        );
    }
}

fn reachable_blocks(function: Function<'_>) -> FxHashSet<Block<'_>> {
    let mut work: Vec<Block> = function.blocks().take(1).collect();
    let mut seen: FxHashSet<Block> = work.iter().copied().collect();
    while let Some(block) = work.pop() {
        work.extend(block.successors().into_iter().filter(|&next| seen.insert(next)));
    }
    seen
}

pub fn is_marker(text: &str) -> bool {
    text == CLOSING || text.starts_with(OPENING)
}

/// The site whose first marker has this text.
pub fn opened_by(text: &str) -> Option<usize> {
    text.strip_prefix(OPENING)?.parse().ok()
}
