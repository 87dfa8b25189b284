//! The options of tags, and the instructions that they select.

use super::{Additions, Feature, Value};
use anyhow::{Context, Result, ensure};
use memloom_plan::Plan;
use memloom_plan::tags::Tags;
use memloom_records::tags::{NAME_KIND, TAGS_SECTION};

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
        if plan.platform.isa().is_none() {
            // Or the records of dropped code would keep their offsets, which look like addresses there.
            additions.for_linker.push(format!("-zdead-reloc-in-nonalloc={TAGS_SECTION}=0"));
        }
        let mut tags = Tags { carried: self.carried.clone(), ..Tags::default() };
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
