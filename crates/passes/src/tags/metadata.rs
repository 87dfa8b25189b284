//! Tags as metadata: from IR files, from other plugins' passes, and from `source`.

use super::{pin, select};
use memloom_llvm::ir::{Block, Module, Value};
use memloom_llvm::metadata::{Datum, bearers};
use memloom_plan::Plan;
use memloom_records::tags::{NAME_KIND, Payload, Tag};

/// Returns whether anything changed.
///
/// With `spares_locals`, a variable that the optimiser's first passes will put in registers keeps its
/// metadata, and so loses no more than those accesses. A pin would hold it in memory.
pub fn pin_all<'a>(
    module: &'a Module,
    blocks: &[Block<'a>],
    plan: &Plan,
    spares_locals: bool,
) -> bool {
    let carried = plan.tags.iter().flat_map(|tags| &tags.carried).map(String::as_str);
    let mut found = Vec::new();
    for kind in carried.chain([NAME_KIND]) {
        for access in bearers(blocks, kind) {
            match read(access, kind) {
                Ok(tags) => found.push((access, kind, tags)),
                Err(problem) => {
                    super::refuse(access, &format!("`!{kind}` {problem}"));
                    access.remove_metadata(kind);
                }
            }
        }
    }
    let mut spared = rustc_hash::FxHashMap::default();
    if spares_locals {
        for (access, _, tags) in &found {
            let pointer = access.operands()[access.address_operands()[0]];
            *spared.entry(pointer).or_insert_with(|| pointer.is_promotable()) &=
                !select::is_selecting(plan, tags);
        }
    }
    for (access, kind, tags) in &found {
        let operands = access.address_operands();
        if spared.get(&access.operands()[operands[0]]) != Some(&true) {
            access.remove_metadata(kind);
            operands.iter().for_each(|&operand| pin::add(module, *access, operand, tags));
        }
    }
    !found.is_empty()
}

fn read(access: Value, kind: &str) -> Result<Vec<Tag>, String> {
    if access.address_operands().is_empty() {
        return Err(
            "is on an instruction that is no load, store, atomic operation, copy or fill".into()
        );
    }
    let data = access.metadata(kind).unwrap_or_default().into_iter().collect::<Option<Vec<_>>>();
    let data =
        data.ok_or("has an operand that is neither a text nor an integer of up to 64 bits")?;
    if kind != NAME_KIND {
        let payload = data.into_iter().map(|datum| match datum {
            Datum::Text(text) => Payload::Text(text.to_owned()),
            Datum::Integer(number) => Payload::Integer(number),
        });
        return Ok(vec![Tag::Carried { kind: kind.to_owned(), payload: payload.collect() }]);
    }
    if data.is_empty() {
        return Err("names no tag".into());
    }
    let name = |datum| match datum {
        Datum::Text(text) => checked(text).map_err(|problem| format!("is wrong: {problem}")),
        Datum::Integer(number) => Ok(Tag::Name(number.to_string())),
    };
    data.into_iter().map(name).collect()
}

pub fn checked(name: &str) -> Result<Tag, String> {
    if name.is_empty() || name.contains(',') {
        let name = name.escape_debug();
        return Err(format!("`{name}` cannot name a tag, whose name has some text and no comma"));
    }
    Ok(Tag::Name(name.to_owned()))
}

/// Adds the names among the tags to an access's `!memloom.tag`.
pub fn add_names(access: Value, tags: &[Tag]) {
    let mut data: Vec<Datum> = access.metadata(NAME_KIND).into_iter().flatten().flatten().collect();
    data.extend(tags.iter().filter_map(|tag| match tag {
        Tag::Name(name) => Some(Datum::Text(name)),
        Tag::Carried { .. } => None,
    }));
    if !data.is_empty() {
        access.set_metadata(NAME_KIND, &data);
    }
}
