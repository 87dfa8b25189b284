//! Tags on machine instructions: the query, the check that none is lost, and the records.

use super::named;
use super::sites::{self, CLOSING, OPENING, Site};
use crate::directives;
use memloom_llvm::ir::{self, Remark, Value};
use memloom_llvm::machine::{Function, Instruction, NewOperand, Operand, TargetFlag};
use memloom_plan::Plan;
use memloom_records::tags::{TAGS_SECTION, Tag, Tagged};
use rustc_hash::{FxHashMap, FxHashSet};

/// Tells a machine pass where a function's accesses come from, at any position and on any target.
pub struct Origins<'a> {
    sites: Vec<Site>,
    /// By site.
    in_ir: Vec<Option<Value<'a>>>,
    /// Accesses that only the markers around them tie to a site.
    between_markers: FxHashMap<Instruction<'a>, usize>,
    markers: Vec<Instruction<'a>>,
}

/// A tagged access of the IR, or the part of one, that a machine instruction makes.
pub struct TaggedAccess<'a> {
    pub tags: &'a [Tag],
    /// The load, store or atomic operation. For a custom instruction, the inline assembly.
    pub origin: Option<Value<'a>>,
    pub loads: bool,
    pub stores: bool,
    site: usize,
    bytes: u64,
}

fn marker_text(instruction: Instruction<'_>) -> Option<&str> {
    let operands = instruction.facts().is_inline_assembly.then(|| instruction.operands())?;
    let &Operand::Name(text, _) = operands.first()? else { return None };
    (text == CLOSING || text.starts_with(OPENING)).then_some(text)
}

fn instructions(function: &Function) -> impl Iterator<Item = Instruction<'_>> {
    function.blocks().into_iter().flat_map(|block| block.instructions())
}

fn is_unexplained(instruction: Instruction) -> bool {
    let facts = instruction.facts();
    facts.touches_memory
        && !(facts.is_call || facts.is_return || facts.sets_up_frame || facts.destroys_frame)
        && instruction.memory().is_empty()
}

impl<'a> Origins<'a> {
    pub fn of(function: &'a Function) -> Self {
        let sites = sites::of(function.ir());
        let in_ir = vec![None; sites.len()];
        let mut origins =
            Self { sites, in_ir, between_markers: FxHashMap::default(), markers: Vec::new() };
        if !origins.sites.is_empty() {
            origins.find_in_ir(function.ir());
            for instruction in instructions(function) {
                let Some(text) = marker_text(instruction) else { continue };
                origins.markers.push(instruction);
                if let Some(site) = sites::opened_by(text) {
                    origins.follow(instruction, site);
                }
            }
        }
        origins
    }

    /// Empty for an instruction that makes no tagged access. One that both loads and stores, or
    /// makes a pair of accesses, may have two.
    pub fn of_instruction(&self, instruction: Instruction<'a>) -> Vec<TaggedAccess<'_>> {
        if self.sites.is_empty() {
            return Vec::new();
        }
        let facts = instruction.facts();
        let marked = self.between_markers.get(&instruction);
        let marked = marked.map(|&site| (site, (facts.may_load, facts.may_store), 0));
        let own = instruction.memory().into_iter().enumerate().filter_map(|(index, memory)| {
            let site = sites::number_in(memory.address_space)?;
            Some((site, instruction.memory_direction(index), memory.bytes.unwrap_or(u64::MAX)))
        });
        let access = |(site, (loads, stores), bytes): (usize, _, _)| {
            let (own, origin) = (self.sites.get(site)?, self.in_ir[site]);
            let (loads, stores) = match facts.is_inline_assembly {
                true => (own.loads, own.stores),
                false => (loads, stores),
            };
            let tags = &own.tags;
            Some(TaggedAccess { tags, origin, loads, stores, site, bytes })
        };
        own.chain(marked).filter_map(access).collect()
    }

    fn find_in_ir(&mut self, function: ir::Function<'a>) {
        let mut open = None;
        for instruction in function.instructions() {
            let assembly = instruction.called_assembly().map(|[text, _]| text);
            let site = match assembly.as_deref() {
                Some(text) if text == CLOSING || text.starts_with(OPENING) => {
                    open = sites::opened_by(text);
                    None
                }
                Some(_) => open,
                None if instruction.is_call() || !instruction.address_operands().is_empty() => {
                    let spaces =
                        instruction.operands().into_iter().filter_map(Value::address_space);
                    spaces.filter_map(sites::number_in).next()
                }
                None => None,
            };
            if let Some(slot) = site.and_then(|site| self.in_ir.get_mut(site)) {
                *slot = Some(instruction);
            }
        }
    }

    /// An atomic operation may have become a loop by now.
    fn follow(&mut self, opening: Instruction<'a>, site: usize) {
        let (mut work, mut seen) = (vec![(opening.block(), opening.next())], FxHashSet::default());
        while let Some((block, first)) = work.pop() {
            let mut rest = std::iter::successors(first, |instruction| instruction.next());
            let is_closed = rest.any(|instruction| {
                if is_unexplained(instruction) {
                    self.between_markers.insert(instruction, site);
                }
                marker_text(instruction).is_some()
            });
            let successors = block.filter(|_| !is_closed).map(|block| block.successors());
            let unseen = successors.into_iter().flatten().filter(|&next| seen.insert(next));
            work.extend(unseen.map(|next| (Some(next), next.instructions().first().copied())));
        }
    }

    /// The code generator removes no volatile access but with its whole block. So a site must be
    /// there in full, unless that has happened: no instruction is left of its block, or of its markers.
    fn check(&self, function: &'a Function) {
        let mut arrived: Vec<Option<u64>> = vec![None; self.sites.len()];
        let (mut blocks, mut has_unexplained) = (FxHashSet::default(), false);
        for instruction in instructions(function) {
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
            instructions(function).filter(|&each| !origins.of_instruction(each).is_empty());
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
        let text = NewOperand::Symbol { name: &text, plus: 0, flag: TargetFlag::NONE };
        let assembly = function.opcode("INLINEASM").ok_or("this LLVM has no inline assembly")?;
        let first = entry.instructions().first().copied();
        entry.insert(first, assembly, &[text, NewOperand::Number(0)], None);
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
    for (index, instruction) in instructions(function).enumerate() {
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
