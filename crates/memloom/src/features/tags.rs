//! The options of tags, and the instructions that they select.

use super::{Additions, Feature, Value};
use anyhow::{Context, Result, ensure};
use memloom_plan::Plan;
use memloom_plan::instructions::{Instruction, Type};
use memloom_plan::tags::{Choice, Tags};
use memloom_records::instructions::{Memory, Operand};
use memloom_records::tags::NAME_KIND;
use std::collections::BTreeMap;

/// What LLVM itself attaches to accesses. Carrying takes metadata off, and these come and go as the
/// optimiser pleases.
const KINDS_OF_LLVM: &str = "dbg tbaa tbaa.struct prof range nontemporal invariant.load nonnull \
    invariant.group alias.scope noalias noalias.addrspace dereferenceable dereferenceable_or_null \
    align noundef nosanitize annotation pcsections mmra DIAssignID";

#[derive(Default)]
pub struct Options {
    are_wanted: bool,
    carried: Vec<String>,
}

impl Feature for Options {
    fn help(&self) -> &'static str {
        "      --tags                      Follow tags even without a policy, for `memloom disasm`
      --carry=KIND                Metadata of this kind is a tag too. It may be repeated.
"
    }

    fn take(&mut self, option: &str, value: Value) -> Result<bool> {
        match option {
            "--tags" => self.are_wanted = true,
            "--carry" => self.carried.push(checked_kind(&value()?).context("--carry")?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        // Only a build with the plugin gets this.
        additions.for_clang.push("-D__ML_TAGS".to_owned());
        let mut tags = Tags { carried: self.carried.clone(), selections: selections(plan)? };
        for (_, declaration) in plan.declarations("carry") {
            let kind = checked_kind(declaration.text(0).unwrap_or_default());
            tags.carried.push(kind.with_context(|| format!("{}: ML_CARRY", declaration.place))?);
        }
        tags.carried.retain(|kind| kind != NAME_KIND);
        tags.carried.sort();
        tags.carried.dedup();
        if self.are_wanted
            || !self.carried.is_empty()
            || !tags.carried.is_empty()
            || !tags.selections.is_empty()
        {
            plan.tags = Some(tags);
        }
        Ok(())
    }
}

fn selections(plan: &Plan) -> Result<BTreeMap<String, Vec<Choice>>> {
    let mut selections: BTreeMap<String, Vec<Choice>> = BTreeMap::new();
    for instruction in plan.instructions.iter().flat_map(|instructions| &instructions.all) {
        for name in [&instruction.declared.name, &instruction.function] {
            selections.insert(name.clone(), choice(instruction).into_iter().collect());
        }
    }
    for (_, declaration) in plan.declarations("select") {
        let [tag, name] = [0, 1].map(|index| declaration.text(index).unwrap_or_default());
        let place = &declaration.place;
        let instruction = plan.instructions.as_ref().and_then(|all| all.named(name));
        let instruction = instruction
            .with_context(|| format!("{place}: no policy declares an instruction `{name}`"))?;
        let new = choice(instruction).with_context(|| {
            format!("{place}: a tag cannot select `{name}`, which is neither a load nor a store")
        })?;
        let choices = selections.entry(tag.to_owned()).or_default();
        match choices.iter().find(|old| (old.bytes, old.is_store) == (new.bytes, new.is_store)) {
            None => choices.push(new),
            Some(old) => ensure!(
                old.instruction == new.instruction,
                "{place}: the tag `{tag}` already selects `{}` for such an access",
                old.instruction
            ),
        }
    }
    Ok(selections)
}

/// What it does with the value is its own affair: it may encrypt it, or store it twice.
fn choice(Instruction { declared, meaning, .. }: &Instruction) -> Option<Choice> {
    let (is_store, bits) = match (&meaning.parameters[..], meaning.result) {
        ([Type::Pointer], Some(Type::Integer { bits, .. })) => (false, bits),
        ([Type::Pointer, Type::Integer { bits, .. }], None) => (true, *bits),
        _ => return None,
    };
    let bytes = match declared.memory {
        _ if declared.operands.iter().any(|it| matches!(it, Operand::Immediate(_))) => return None,
        Memory::At(access) if (access.loads, access.stores) == (!is_store, is_store) => {
            access.bytes.into()
        }
        Memory::Elsewhere => bits / 8,
        Memory::At(_) | Memory::None => return None,
    };
    let instruction = declared.name.clone();
    (1..=bits / 8).contains(&bytes).then(|| Choice { instruction, bytes: bytes.into(), is_store })
}

fn checked_kind(kind: &str) -> Result<String> {
    let kind = kind.strip_prefix('!').unwrap_or(kind);
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-$._".contains(letter);
    ensure!(
        !kind.is_empty() && kind.chars().all(is_allowed),
        "`{kind}` is no kind of metadata, whose name has letters, digits and any of `-$._`"
    );
    ensure!(
        !kind.starts_with("llvm.") && KINDS_OF_LLVM.split(' ').all(|known| known != kind),
        "`{kind}` is LLVM's own, so the optimiser adds and drops it; copy it to a kind of yours"
    );
    Ok(kind.to_owned())
}
