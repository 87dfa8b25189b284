//! Hands each function of a section to the weaver, and lists what takes the section's place.

use super::decode::{Code, Kind, Source, Unit};
use super::graph::{SectionGraph, registers};
use super::layout::{Item, Items};
use super::observe::{Probes, Report, Sources};
use super::records::Coverage;
use super::{Options, Owner, Weaving};
use crate::elf::{Object, Relocation};
use crate::moves::Place;
use memloom_records::{Claim, Origin, hooks};
use memloom_riscv::target::RiscV;
use memloom_riscv::{Instruction, Op, Register};
use memloom_weaver::{
    Access, Block, Effect, Function, Immediate, Label, Piece, Reach, RegisterSet, Step,
};
use object::elf;
use std::collections::HashMap;
use std::ops::Range;

struct Describer<'a> {
    object: &'a Object,
    code: &'a Code,
    graph: &'a SectionGraph,
    coverage: &'a Coverage,
    options: &'a Options<'a>,
    /// By unit: the hooks to call.
    reports: Vec<Vec<Report<'a>>>,
    /// The unit at the entry point.
    boot: Option<usize>,
}

pub fn weave(
    object: &Object,
    code: &Code,
    graph: &SectionGraph,
    coverage: &Coverage,
    options: &Options,
    sources: Option<&mut Sources>,
) -> Items {
    let boot = code.boot.and_then(|entry| code.unit_at(entry));
    let (mut reports, mut table) = (Vec::new(), Vec::new());
    if let Some(sources) = sources {
        reports.extend(code.units.iter().map(|unit| sources.reports(code, unit)));
        table = std::mem::take(&mut sources.table);
    }
    let describer = Describer { object, code, graph, coverage, options, reports, boot };
    // The first labels are the starts of the units, the end of the section, and two for booting.
    let end = code.units.len();
    let (list, records, displaced, links) = Default::default();
    let mut items = Items {
        list,
        records,
        label_count: end + 3,
        behind_boot: end + 1,
        displaced,
        links,
        table,
    };
    let grows = code.needs_weaving();
    for function in &graph.functions {
        // What only shrinks needs no help to keep its jumps in reach.
        if !grows {
            for index in function.clone() {
                describer.start_unit(index, &mut items);
                describer.keep(index, None, &mut items);
            }
        } else {
            describer.weave(function.clone(), &mut items);
        }
    }
    if let Some(&Unit { kind: Kind::Alignment(alignment), .. }) = code.units.last() {
        items.list.push(Item::Align(alignment));
    }
    items.list.push(Item::Label(end));
    describer.add_boot_stub(&mut items);
    items
}

impl Describer<'_> {
    fn weave(&self, units: Range<usize>, items: &mut Items) {
        let (target, function) = (self.options.target, self.function(units.clone()));
        let (woven, mut records) = match self.options.weaving {
            Weaving::Codec { codec, .. } => {
                (memloom_weaver::weave(target, &function, codec), Vec::new())
            }
            Weaving::Hooks(observer) => {
                let (is_encoded_next, links) = (observer.is_encoded_next, &mut items.links);
                let mut probes = Probes { target, is_encoded_next, links, records: Vec::new() };
                let woven = memloom_weaver::observe(target, &function, |watched, code| {
                    let index = units.start + watched.step;
                    probes.write(watched, &self.code.units[index], &self.reports[index], code);
                });
                (woven, probes.records)
            }
        };
        let first_label = items.label_count;
        items.label_count += woven.label_count as usize;
        let number = |label: Label| first_label + label.0 as usize;
        let site_starts: HashMap<u32, usize> =
            woven.sites.iter().map(|site| (site.start.0, site.step)).collect();
        let mut next = units.start;
        for &piece in woven.blocks.iter().flat_map(|block| block.body.iter().chain(&block.island)) {
            let step = match piece {
                Piece::Keep(step) | Piece::Redirect(step, _) | Piece::New(step, _) => Some(step),
                Piece::Label(label) => site_starts.get(&label.0).copied(),
            };
            if step == Some(next - units.start) {
                self.start_unit(next, items);
                next += 1;
            }
            let index = units.start + step.unwrap_or_default();
            match piece {
                Piece::Label(label) => items.list.push(Item::Label(number(label))),
                Piece::New(_, instruction) => items.list.push(match instruction.immediate {
                    Immediate::Label(label) => Item::Transfer(instruction.into(), number(label)),
                    Immediate::RelativeLow(label) => Item::Low(instruction.into(), number(label)),
                    _ => Item::New(index, instruction),
                }),
                Piece::Redirect(_, label) => self.keep(index, Some(number(label)), items),
                Piece::Keep(_) => self.keep(index, None, items),
            }
        }
        for site in woven.sites {
            let claim = target.claim(&site.treatment);
            records.extend(claim.map(|claim| (site.step, claim, [site.start, site.end])));
        }
        for (step, claim, range) in records {
            items.records.push((claim, self.origin(units.start + step), range.map(number)));
        }
    }

    fn place(&self, index: usize) -> Place {
        Place { section: self.code.section, offset: self.code.units[index].offset }
    }

    fn origin(&self, index: usize) -> Origin {
        self.coverage.origin(self.place(index), &self.code.units[index], self.options.owner)
    }

    fn is_observing(&self) -> bool {
        self.options.observer().is_some()
    }

    /// Gives the hooks' flag some address. At a function's entry the temporaries are free.
    fn start_hooks(&self, index: usize, items: &mut Items) {
        let is_free = |each: &Register| !self.options.reserved.contains((*each).into());
        let scratch =
            [Register::T0, Register::T1].into_iter().find(is_free).unwrap_or(Register::T2);
        let (zero, upper) = (Register::ZERO, items.label_count);
        items.label_count += 2;
        items.displaced.push((index, upper + 1));
        let address = Instruction::new(Op::Auipc, scratch, zero, zero, 0);
        items.list.extend([
            Item::Label(upper),
            Item::New(index, address.symbolic(Immediate::RelativeHigh(hooks::MAILBOX, 0))),
            Item::Low(Instruction::new(Op::Sw, zero, scratch, scratch, 0), upper),
            Item::Label(upper + 1),
        ]);
    }

    fn start_unit(&self, index: usize, items: &mut Items) {
        let unit = &self.code.units[index];
        let is_entry = self.graph.is_entry[index];
        // In compiled code, only a function's start can have been aligned without a relocation.
        let may_be_aligned = is_entry
            && (unit.source != Source::Woven
                || self.graph.functions.binary_search_by_key(&index, |each| each.start).is_ok());
        let padding = match index.checked_sub(1).map(|before| &self.code.units[before]) {
            Some(&Unit { kind: Kind::Alignment(alignment), .. }) => Some(alignment),
            // The host recognises the call only within one page.
            _ if unit.kind == Kind::Semihosting && self.is_observing() => Some(16),
            Some(before) if unit.kind == Kind::Data && before.kind == Kind::Data => None,
            // The assembler may have padded without saying so. Keep what alignment it has.
            Some(before)
                if unit.kind == Kind::Data || may_be_aligned && unit.source == before.source =>
            {
                Some(
                    self.object.sections[self.code.section]
                        .align
                        .min(1 << unit.offset.trailing_zeros()),
                )
            }
            _ => None,
        };
        items.list.extend(padding.map(Item::Align));
        items.list.push(Item::Label(index));
        if self.boot == Some(index) && self.boot_jump().is_none() {
            items.list.extend([Item::Boot, Item::Label(items.behind_boot)]);
            items.displaced.push((index, items.behind_boot));
        }
        if self.code.main == Some(unit.offset) && !self.code.is_continuation(index) {
            self.start_hooks(index, items);
        }
        if is_entry
            && unit.source != Source::Woven
            && unit.kind != Kind::Data
            && !self.is_observing()
        {
            items.records.push((Claim::Entry, self.origin(index), [index, index]));
        }
    }

    /// The unit of this section that a short jump or branch leads to, whatever the link does.
    fn target(&self, index: usize) -> Option<usize> {
        let unit = &self.code.units[index];
        let relocation = self.code.relocation(self.object, unit);
        let is_weak =
            relocation.is_some_and(|each| self.object.symbols[each.symbol].bind == elf::STB_WEAK);
        let Place { section, offset } = self.code.target(self.object, unit).filter(|_| !is_weak)?;
        let at_end = offset as usize == self.object.sections[section].data.len();
        let target = self.code.unit_at(offset).or(at_end.then_some(self.code.units.len()));
        target.filter(|_| section == self.code.section)
    }

    /// Lists a unit that is no access. A jump goes to `relay` if there is one.
    fn keep(&self, index: usize, relay: Option<usize>, items: &mut Items) {
        let unit = &self.code.units[index];
        if self.boot_jump() == Some(index) {
            let jump = Instruction::new(Op::Jal, Register::ZERO, Register::ZERO, Register::ZERO, 0);
            items.list.push(match unit.length {
                2 => Item::Transfer(jump, self.boot_stub()),
                _ => Item::FullJump(jump, self.boot_stub()),
            });
            items.list.extend((unit.length == 8).then_some(Item::Zeros(4)));
        } else if !unit.is_dropped {
            items.list.push(self.item(index, relay.or_else(|| self.target_label(index, items))));
        }
    }

    fn target_label(&self, index: usize, items: &Items) -> Option<usize> {
        let target = self.target(index)?;
        let relocation = self.code.relocation(self.object, &self.code.units[index]);
        let is_local = |each: &Relocation| self.object.symbols[each.symbol].bind == elf::STB_LOCAL;
        // A loop that starts at the entry point must not boot again.
        let is_loop =
            Some(target) == self.boot && target <= index && relocation.is_none_or(is_local);
        Some(if is_loop { items.behind_boot } else { target })
    }

    fn item(&self, index: usize, label: Option<usize>) -> Item {
        let unit = &self.code.units[index];
        let may_be_in_table = unit.length == 4 && unit.source != Source::Woven;
        match (unit.instruction(), label) {
            _ if unit.sets_gp() && !self.is_observing() => Item::New(index, RiscV::load_distance()),
            (Some(instruction), _) if unit.is_expanded => Item::Plain(instruction),
            _ if !unit.is_short_transfer() => Item::Copy(index),
            (Some(instruction), Some(label)) if may_be_in_table && instruction.op == Op::Jal => {
                Item::FullJump(instruction, label)
            }
            (Some(instruction), Some(label)) => Item::Transfer(instruction, label),
            _ => Item::Leave(index),
        }
    }

    /// The entry point, if it is a direct jump. That may be the first slot of a table, so it keeps
    /// its size and leads to a stub, which boots.
    fn boot_jump(&self) -> Option<usize> {
        self.boot.filter(|&index| {
            let unit = &self.code.units[index];
            let is_direct = unit.is_short_transfer() || matches!(unit.kind, Kind::Pair { .. });
            is_direct && unit.link() == Some(Register::ZERO)
        })
    }

    fn boot_stub(&self) -> usize {
        self.code.units.len() + 2
    }

    fn add_boot_stub(&self, items: &mut Items) {
        let (Some(index), Some(last)) = (self.boot_jump(), self.code.units.last()) else { return };
        let (zero, behind_stub) = (Register::ZERO, items.label_count);
        items.label_count += 1;
        let jump_over = Item::FullJump(Instruction::new(Op::Jal, zero, zero, zero, 0), behind_stub);
        let is_padding = last.instruction().is_some_and(|each| each.op == Op::Unimp);
        let data_padding = (last.offset + last.length).wrapping_neg() % 4;
        items.list.extend(match last.kind {
            Kind::Data => Some(Item::Zeros(data_padding)),
            _ => (last.falls_through() && !is_padding).then_some(jump_over),
        });
        let jump = self.item(index, self.target_label(index, items));
        let [stub, behind_boot] = [self.boot_stub(), items.behind_boot].map(Item::Label);
        items.list.extend([stub, Item::Boot, behind_boot, jump, Item::Label(behind_stub)]);
    }

    fn function(&self, units: Range<usize>) -> Function<Op> {
        let all = &self.code.units;
        let ends_block = |index: usize| {
            let unit = &all[index];
            !unit.falls_through() || unit.is_short_transfer() && !unit.is_call()
        };
        let inner_target = |index: usize| {
            self.target(index).filter(|target| units.contains(target) && !all[index].is_call())
        };
        let mut starts: Vec<usize> = (units.clone())
            .filter(|&index| {
                self.graph.is_entry[index] || ends_block(index - 1) || all[index].kind == Kind::Data
            })
            .chain(units.clone().filter_map(inner_target))
            .collect();
        starts.sort_unstable();
        starts.dedup();
        let block_of = |index: usize| starts.binary_search(&index).ok();
        let ends = starts.iter().skip(1).copied().chain([units.end]);
        let blocks = starts.iter().zip(ends).map(|(&start, end)| {
            let falls_through = all[end - 1].falls_through();
            let successors = [inner_target(end - 1), falls_through.then_some(end)];
            Block {
                steps: start - units.start..end - units.start,
                successors: successors.into_iter().flatten().filter_map(block_of).collect(),
                live_out: self.graph.live_after[end - 1],
                frequency: None,
                entered_unseen: self.graph.is_entry[start],
                // Data may go on in the next block, so nothing must come between.
                falls_through: falls_through
                    || all.get(end).is_some_and(|next| next.kind == Kind::Data),
            }
        });
        let steps = units.clone().map(|index| {
            let target =
                inner_target(index).and_then(block_of).filter(|_| all[index].is_short_transfer());
            self.step(index, (ends_block(index) && all[index].kind != Kind::Data).then_some(target))
        });
        let fixed: RegisterSet =
            [Register::ZERO, Register::SP, Register::GP, Register::TP].into_iter().collect();
        // Unwind tables may say that a register is saved only some time after it is.
        let saved: RegisterSet = Register::all().filter(|each| !each.is_caller_saved()).collect();
        Function {
            blocks: blocks.collect(),
            steps: steps.collect(),
            scratch: RegisterSet::ALL - fixed - self.options.reserved,
            last_resort: saved | Register::RA,
        }
    }

    fn step(&self, index: usize, jump: Option<Option<usize>>) -> Step<Op> {
        let unit = &self.code.units[index];
        let (mut reads, mut writes) = registers(unit);
        let is_symbolic = self.code.relocation(self.object, unit).is_some();
        let instruction = unit.instruction();
        let leaves = unit.is_call()
            || instruction
                .is_some_and(|each| matches!(each.op, Op::Ecall | Op::Ebreak | Op::Unimp));
        let effect = match (jump, instruction) {
            (Some(target), _) => Effect::Jump { target },
            _ if self.reports.get(index).is_some_and(|reports| !reports.is_empty()) => {
                Effect::Access(self.access(unit))
            }
            _ if leaves || unit.source == Source::Woven => {
                Effect::Call { clobbers: RegisterSet::ALL }
            }
            _ if unit.sets_gp() || self.is_observing() => Effect::Other,
            _ if unit.needs_weaving() => Effect::Access(self.access(unit)),
            (_, Some(Instruction { op: Op::Addi, rd, rs1, imm, .. }))
                if !is_symbolic && rd != Register::ZERO =>
            {
                Effect::Copy { to: rd.into(), from: rs1.into(), plus: imm }
            }
            _ => Effect::Other,
        };
        if matches!(effect, Effect::Jump { .. } | Effect::Call { .. }) {
            reads |= self.graph.live_before[index];
        }
        let known_dead = match self.code.is_continuation(index) {
            true => RegisterSet::NONE,
            false => self.coverage.noted_dead(self.place(index)),
        };
        if leaves {
            writes |= RegisterSet::ALL;
        }
        Step {
            reads,
            writes,
            known_dead,
            effect,
            bytes: unit.length.max(if jump.is_some() { 8 } else { 4 }),
        }
    }

    fn access(&self, unit: &Unit) -> Access<Op> {
        let (zero, is_library) = (Register::ZERO, self.options.owner == Owner::Library);
        let instruction = unit.instruction().or(unit.peek()).unwrap_or(Instruction::new(
            Op::Ebreak,
            zero,
            zero,
            zero,
            0,
        ));
        let relocation = self.code.relocation(self.object, unit);
        let offset =
            relocation.map_or(Immediate::Number(instruction.imm), |_| Immediate::AccessOffset);
        // A probe's own accesses fall under the note of the one that it watches, and any suits them.
        let note = self.coverage.note(Place { section: self.code.section, offset: unit.offset });
        let is_noted = |flag: u8| note.is_some_and(|note| note.flags & flag != 0);
        let reach = match () {
            _ if is_noted(Claim::PROTECTED) => Reach::Protected,
            // `lw sp, variable` forms the variable's address in `sp` itself.
            _ if instruction.rs1 == Register::SP && relocation.is_none() => Reach::Protected,
            _ if unit.kind == Kind::Semihosting => Reach::Protected,
            _ if is_library || is_noted(Claim::NO_DEVICE) => Reach::Object,
            _ => Reach::Anything,
        };
        // Machine code does not show which accesses are volatile.
        let indivisible = !is_library && !is_noted(Claim::DIVISIBLE);
        Access {
            instruction: instruction.symbolic(offset),
            offset_is_portable: true,
            reach,
            indivisible,
        }
    }
}
