//! Tags on machine instructions: the check that none is lost, and the records.

use super::named;
use super::origins::{Origins, TaggedAccess, is_unexplained, marker_text};
use super::sites::{self, Site};
use crate::directives;
use memloom_llvm::ir::{Remark, Value};
use memloom_llvm::machine::{Function, Instruction, NewOperand};
use memloom_plan::Plan;
use memloom_records::tags::{TAGS_SECTION, Tagged};
use rustc_hash::FxHashSet;

impl<'a> Origins<'a> {
    /// The code generator removes no volatile access but with its whole block. So a site must be
    /// there in full, unless that has happened: no instruction is left of its block, or of its markers.
    fn check(&self, function: &'a Function) {
        let mut arrived: Vec<Option<u64>> = vec![None; self.sites.len()];
        let (mut blocks, mut has_unexplained) = (FxHashSet::default(), false);
        for instruction in function.instructions() {
            let accesses = self.of_instruction(instruction);
            has_unexplained |= accesses.is_empty()
                && is_unexplained(instruction)
                && !instruction.facts().has_side_effects;
            blocks.extend(instruction.ir_block());
            for access in accesses {
                let sum = arrived[access.site].get_or_insert(0);
                *sum = sum.saturating_add(access.bytes);
            }
        }
        let opened = self.markers.iter().filter_map(|&it| sites::opened_by(marker_text(it)?));
        let opened: FxHashSet<usize> = opened.collect();
        for (number, site) in self.sites.iter().enumerate() {
            let is_lost = match (arrived[number], self.in_ir[number].and_then(Value::block)) {
                (Some(bytes), _) => bytes < site.bytes,
                (None, _) if site.is_marked => opened.contains(&number),
                (None, Some(block)) => {
                    site.bytes > 0 && (has_unexplained || blocks.contains(&block))
                }
                (None, None) => false,
            };
            if is_lost {
                let cause = if site.is_marked {
                    super::ATOMIC_CALL
                } else {
                    "the code generator has replaced its access"
                };
                let Site { tags, file, line, .. } = site;
                function.error(
                    None,
                    &format!("{} from {file}:{line} would be lost: {cause}", named(tags)),
                );
            }
        }
    }
}

pub fn after_selection(function: &Function, _plan: &Plan) -> Result<(), String> {
    let origins = Origins::of(function);
    if !origins.sites.is_empty() {
        let tagged =
            function.instructions().filter(|&each| !origins.of_instruction(each).is_empty());
        tagged.for_each(Instruction::forbid_merging);
    }
    Ok(())
}

/// Directives. They go in last, since other passes would take them for the program's assembly.
#[must_use]
#[derive(Default)]
pub struct Records(String);

impl Records {
    pub fn write(self, function: &Function) -> Result<(), String> {
        let Some(&entry) = function.blocks().first().filter(|_| !self.0.is_empty()) else {
            return Ok(());
        };
        // The section is tied to the function's, so that a linker keeps or drops the two together.
        let anchor = format!(".Lml_tags{}", function.number());
        let opening = format!("{anchor}:\n.pushsection {TAGS_SECTION},\"o?\",@progbits,{anchor}");
        let text = format!("{opening}\n{}.popsection\n", self.0);
        entry.insert_assembly(entry.instructions().first().copied(), &text, false);
        Ok(())
    }
}

/// Also takes back what was only for the code generator: the markers, and the volatility.
pub fn before_emission(function: &Function) -> Result<Records, String> {
    let origins = Origins::of(function);
    if origins.sites.is_empty() {
        return Ok(Records::default());
    }
    origins.check(function);
    // Of the kinds of label, this one is known to take no room, and means nothing to the unwinder.
    let label = function.opcode("GC_LABEL").ok_or("this LLVM has no labels")?;
    let mut records = String::new();
    for (index, instruction) in function.instructions().enumerate() {
        let accesses = origins.of_instruction(instruction);
        let Some(block) = instruction.block().filter(|_| !accesses.is_empty()) else { continue };
        if instruction.facts().is_terminator {
            // A jump through memory, behind which the verifier allows no label.
            function.stop_verifying();
        }
        let range =
            ["start", "end"].map(|end| format!(".Lml_tag{}_{index}_{end}", function.number()));
        for (name, before) in range.iter().zip([Some(instruction), instruction.next()]) {
            block.insert(before, label, &[NewOperand::Label(name)], None);
        }
        records.extend(accesses.iter().map(|access| record(function, access, &range)));
        for TaggedAccess { tags, origin, .. } in &accesses {
            let message = &format!("`{}` has {}", instruction.opcode_name(), named(tags));
            let remark =
                Remark { pass: c"memloom-tags", name: "Arrived", is_missed: false, message };
            if let Some(origin) = origin {
                origin.remark(remark);
            }
        }
        for (index, memory) in instruction.memory().iter().enumerate() {
            let site = sites::number_in(memory.address_space).and_then(|it| origins.sites.get(it));
            if site.is_some_and(|site| !site.is_volatile) {
                instruction.clear_volatile(index);
            }
        }
    }
    for (instruction, &site) in &origins.between_markers {
        instruction.add_unknown_memory(sites::address_space_of(site));
    }
    origins.markers.iter().for_each(|marker| marker.remove());
    Ok(Records(records))
}

fn record(function: &Function, access: &TaggedAccess, [start, end]: &[String; 2]) -> String {
    let TaggedAccess { loads, stores, .. } = *access;
    let bytes = Tagged { start: 0, end: 0, loads, stores, tags: access.tags.to_vec() }.to_bytes();
    let [head, text] =
        [&bytes[..Tagged::START_OFFSET as usize], &bytes[Tagged::TEXT_OFFSET as usize..]]
            .map(directives::bytes);
    match function.architecture() {
        "riscv32" => format!("{head}.4byte {start},0,{end},0\n{text}"),
        _ => format!("{head}.8byte {start},{end}\n{text}"),
    }
}
