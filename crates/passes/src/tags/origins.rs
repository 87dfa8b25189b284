//! Which tagged accesses a machine instruction makes.

use super::sites::{self, Site};
use memloom_llvm::ir::{self, Value};
use memloom_llvm::machine::{Function, Instruction};
use memloom_records::tags::Tag;
use rustc_hash::{FxHashMap, FxHashSet};

/// Tells a machine pass where a function's accesses come from, at any position and on any target.
pub struct Origins<'a> {
    pub(super) sites: Vec<Site>,
    /// By site.
    pub(super) in_ir: Vec<Option<Value<'a>>>,
    /// Accesses that only the markers around them tie to a site.
    pub(super) between_markers: FxHashMap<Instruction<'a>, usize>,
    pub(super) markers: Vec<Instruction<'a>>,
}

/// A tagged access of the IR, or the part of one, that a machine instruction makes.
pub struct TaggedAccess<'a> {
    /// Sorted. Each displays as `ml_site` spells it.
    pub tags: &'a [Tag],
    /// The load, store or atomic operation. For a custom instruction, the inline assembly.
    pub origin: Option<Value<'a>>,
    /// It reads memory.
    pub loads: bool,
    /// It writes memory.
    pub stores: bool,
    pub(super) site: usize,
    pub(super) bytes: u64,
}

pub(super) fn marker_text(instruction: Instruction<'_>) -> Option<&str> {
    instruction.assembly().filter(|text| sites::is_marker(text))
}

pub(super) fn is_unexplained(instruction: Instruction) -> bool {
    let facts = instruction.facts();
    facts.touches_memory
        && !(facts.is_call || facts.is_return || facts.sets_up_frame || facts.destroys_frame)
        && instruction.memory().is_empty()
}

impl<'a> Origins<'a> {
    /// Reads what memloom's plugin has left in a function. Without that plugin, nothing has a tag.
    pub fn of(function: &'a Function) -> Self {
        let sites = sites::of(function.ir());
        let in_ir = vec![None; sites.len()];
        let mut origins =
            Self { sites, in_ir, between_markers: FxHashMap::default(), markers: Vec::new() };
        if !origins.sites.is_empty() {
            origins.find_in_ir(function.ir());
            for instruction in function.instructions() {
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
        let own = instruction.memory().into_iter().filter_map(|memory| {
            let site = sites::number_in(memory.address_space)?;
            Some((site, (memory.loads, memory.stores), memory.bytes.unwrap_or(u64::MAX)))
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
                Some(text) if sites::is_marker(text) => {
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
}
