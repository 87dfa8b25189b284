//! Functions, entries and live registers, across all the code of one object.
//!
//! The state is the set of registers live before each unit, and it errs towards live. A call to a
//! function of the same object is an edge to its entry, and its returns have edges back, because
//! compilers keep values in any register that they know such a callee leaves alone. Where control
//! leaves the object, compiled code is taken to follow the calling convention. Nothing is assumed
//! of hand-written code: there every register is live.

use super::decode::{Code, Kind, Landmark, Source, Unit};
use super::millicode;
use super::records::Coverage;
use crate::elf::{Object, Symbol};
use crate::moves::Place;
use memloom_records::{STAMP_SECTION, symbols};
use memloom_riscv::{Instruction, Op, Register};
use memloom_weaver::RegisterSet;
use object::elf;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

const ARGUMENTS_AND_STATIC_CHAIN: RegisterSet = RegisterSet(0x0003_fc80);
const RESULTS: RegisterSet = RegisterSet(0x0000_0c00);

/// Which of an object's code is taken to follow the calling convention.
#[derive(Clone, Copy)]
pub struct Trust {
    pub library: bool,
    /// Those that have a type and a size, as opposed to assembly at the top level of a C file.
    pub functions: bool,
    pub woven_code: bool,
}

impl Trust {
    pub fn of(object: &Object, is_library: bool, coverage: &Coverage) -> Self {
        // Compilers sign their objects and assemblers do not. In an object that was woven, all
        // that is left to do is assembly.
        let is_woven = !coverage.is_empty() || object.section_named(STAMP_SECTION).is_some();
        let functions = object.section_named(".comment").is_some() && !is_woven;
        Self { library: is_library, functions, woven_code: false }
    }
}

/// What is known about one section, by unit.
pub struct SectionGraph {
    /// Ranges of units that cover the section, and that no function's symbol straddles.
    pub functions: Vec<Range<usize>>,
    /// Its address is taken, or something outside its function leads to it.
    pub is_entry: Vec<bool>,
    pub live_before: Vec<RegisterSet>,
    pub live_after: Vec<RegisterSet>,
    /// The first offset that a jump leads to and that starts no instruction.
    pub stray_target: Option<u32>,
}

pub struct Graph {
    pub sections: Vec<SectionGraph>,
}

#[derive(Clone, Default)]
struct Node {
    reads: RegisterSet,
    writes: RegisterSet,
    known_dead: RegisterSet,
}

/// The nodes are the units of all sections, then two for each function: one that its returns lead
/// to, and one that its indirect jumps lead to. The last stands for unknown code.
struct Builder<'a> {
    object: &'a Object,
    codes: &'a [Code],
    code_of_section: HashMap<usize, usize>,
    first_node: Vec<usize>,
    /// By unit's node.
    function_of: Vec<usize>,
    /// By function.
    symbols: Vec<Option<&'a Symbol>>,
    nodes: Vec<Node>,
    edges: Vec<(usize, usize)>,
    is_entry: Vec<bool>,
    stray_targets: Vec<Option<u32>>,
    trust: Trust,
}

pub fn registers(unit: &Unit) -> (RegisterSet, RegisterSet) {
    match unit.kind {
        Kind::Single(instruction) => {
            (instruction.reads().collect(), instruction.writes().into_iter().collect())
        }
        Kind::Pair { scratch, link } => (RegisterSet::NONE, RegisterSet::from(scratch) | link),
        Kind::Semihosting => (RESULTS, Register::A0.into()),
        Kind::Custom(custom) => (custom.reads, custom.writes),
        Kind::Data | Kind::Alignment(_) => Default::default(),
    }
}

impl Graph {
    pub fn of(
        object: &Object,
        codes: &[Code],
        landmarks: &[Vec<Landmark>],
        coverage: &Coverage,
        trust: Trust,
    ) -> Self {
        let mut builder = Builder {
            object,
            codes,
            code_of_section: codes.iter().map(|code| code.section).zip(0..).collect(),
            first_node: Vec::new(),
            function_of: Vec::new(),
            symbols: Vec::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
            is_entry: Vec::new(),
            stray_targets: vec![None; codes.len()],
            trust,
        };
        let functions: Vec<_> = codes
            .iter()
            .map(|code| builder.add_functions(code, &landmarks[code.section]))
            .collect();
        builder
            .nodes
            .resize(builder.function_of.len() + 2 * builder.symbols.len(), Node::default());
        builder.nodes.push(Node { reads: RegisterSet::ALL, ..Node::default() });
        builder.add_taken_addresses();
        for (index, code) in codes.iter().enumerate() {
            for (at, unit) in code.units.iter().enumerate() {
                let node = builder.first_node[index] + at;
                builder.add_unit(code, at, node);
                let borders_woven = at > 0 && code.units[at - 1].source != unit.source;
                let dead = coverage
                    .dead_at(code.section, unit.offset)
                    .filter(|_| !code.is_continuation(at));
                builder.is_entry[node] |= borders_woven || dead.is_some();
                let noted = (!code.is_continuation(at)).then(|| {
                    coverage.noted_dead(Place { section: code.section, offset: unit.offset })
                });
                builder.nodes[node].known_dead = dead.into_iter().chain(noted).collect();
            }
        }
        let (before, after) = builder.solve();
        let sections = codes.iter().zip(functions).enumerate().map(|(index, (code, functions))| {
            let nodes = builder.first_node[index]..builder.first_node[index] + code.units.len();
            SectionGraph {
                functions,
                is_entry: builder.is_entry[nodes.clone()].to_vec(),
                live_before: before[nodes.clone()].to_vec(),
                live_after: after[nodes].to_vec(),
                stray_target: builder.stray_targets[index],
            }
        });
        Self { sections: sections.collect() }
    }
}

impl<'a> Builder<'a> {
    fn add_functions(&mut self, code: &Code, landmarks: &[Landmark]) -> Vec<Range<usize>> {
        let first = self.function_of.len();
        self.first_node.push(first);
        self.is_entry.resize(first + code.units.len(), false);
        let mut starts = BTreeMap::from([(0, None)]);
        let mut covered_until = 0;
        for symbol in landmarks.iter().map(|landmark| &self.object.symbols[landmark.symbol]) {
            let is_public = symbol.bind != elf::STB_LOCAL;
            let Some(unit) =
                code.unit_at(symbol.value).filter(|_| is_public || symbol.kind == elf::STT_FUNC)
            else {
                continue;
            };
            self.is_entry[first + unit] = true;
            if symbol.value >= covered_until {
                starts.insert(unit, Some(symbol));
            }
            let end = symbol.value.saturating_add(symbol.size);
            if symbol.size > 0 && end > covered_until {
                covered_until = end;
                starts.extend(code.unit_at(end).map(|unit| (unit, None)));
            }
        }
        let ends = starts.keys().skip(1).copied().chain([code.units.len()]);
        let functions = starts.iter().zip(ends).map(|((&start, &symbol), end)| {
            self.function_of.resize(first + end, self.symbols.len());
            self.symbols.push(symbol);
            self.is_entry[first + start] = true;
            start..end
        });
        functions.collect()
    }

    fn name(&self, function: usize) -> &'a str {
        self.symbols[function].map_or("", |symbol| &symbol.name)
    }

    fn follows_convention(&self, unit: &Unit, node: usize) -> bool {
        let is_function = |symbol: &Symbol| symbol.kind == elf::STT_FUNC && symbol.size > 0;
        self.trust.library
            || self.trust.functions && self.symbols[self.function_of[node]].is_some_and(is_function)
            || self.trust.woven_code && unit.source == Source::Woven
    }

    fn returns_of(&self, node: usize) -> usize {
        self.function_of.len() + 2 * self.function_of[node]
    }

    fn node_at(&self, place: Place) -> Option<usize> {
        let index = *self.code_of_section.get(&place.section)?;
        Some(self.first_node[index] + self.codes[index].unit_at(place.offset)?)
    }

    fn add_taken_addresses(&mut self) {
        let by_name: HashMap<&str, usize> =
            (0..self.symbols.len()).map(|function| (self.name(function), function)).collect();
        let sections = self.object.sections.iter();
        let used = sections.filter(|section| section.is_loaded() && section.name != ".eh_frame");
        for relocation in used.flat_map(|section| &section.relocations) {
            let takes_address = !matches!(
                relocation.kind,
                elf::R_RISCV_BRANCH
                    | elf::R_RISCV_RVC_BRANCH
                    | elf::R_RISCV_JAL
                    | elf::R_RISCV_RVC_JUMP
                    | elf::R_RISCV_CALL
                    | elf::R_RISCV_CALL_PLT
                    | elf::R_RISCV_PCREL_LO12_I
                    | elf::R_RISCV_PCREL_LO12_S
            );
            let place = Place::of(self.object, relocation).filter(|_| takes_address);
            let Some(node) = place.and_then(|place| self.node_at(place)) else { continue };
            self.is_entry[node] = true;
            // A function's jump table may lead into the part of it that was split off as cold.
            let function = self.function_of[node];
            let whole = self.name(function).split_once('.').and_then(|(name, _)| by_name.get(name));
            for function in [function].iter().chain(whole) {
                self.edges.push((self.function_of.len() + 2 * function + 1, node));
            }
        }
    }

    /// An edge on which the target's returns become the source's.
    fn add_jump(&mut self, from: usize, to: usize) {
        self.edges.push((from, to));
        if self.function_of[from] != self.function_of[to] {
            self.edges.push((self.returns_of(to), self.returns_of(from)));
            self.is_entry[to] = true;
        }
    }

    fn add_unit(&mut self, code: &Code, at: usize, node: usize) {
        let unit = &code.units[at];
        let (mut reads, mut writes) = registers(unit);
        let next = (at + 1 < code.units.len()).then_some(node + 1);
        let symbol =
            code.relocation(self.object, unit).map(|each| &self.object.symbols[each.symbol]);
        let place = code.target(self.object, unit);
        let target = place.and_then(|place| self.node_at(place));
        if let Some((place, &index)) =
            place.and_then(|place| Some((place, self.code_of_section.get(&place.section)?)))
        {
            let unit =
                self.codes[index].unit_at(place.offset).map(|at| &self.codes[index].units[at]);
            let is_end = place.offset as usize == self.object.sections[place.section].data.len();
            if unit.map_or(!is_end, |unit| unit.kind == Kind::Data) {
                self.stray_targets[index].get_or_insert(place.offset);
            }
        }
        let calls = |prefix: &str| {
            unit.source == Source::Woven && symbol.is_some_and(|it| it.name.starts_with(prefix))
        };
        let is_access = calls(symbols::PERFORM_PREFIX) || calls(symbols::SHARED_PREFIX);
        if calls(symbols::SHARED_PREFIX) {
            // The call does not show what it stores, which is in none of these.
            reads |= RegisterSet::ALL - millicode::T3_TO_T6 - Register::T0;
        }
        let is_transfer = !is_access && (unit.link().is_some() || unit.is_short_transfer());
        let may_leave =
            target.is_none() || symbol.is_some_and(|symbol| symbol.bind == elf::STB_WEAK);
        let mut runs_on = unit.falls_through();
        match target {
            Some(target) if unit.is_call() => {
                self.edges.push((node, target));
                self.edges.extend(next.map(|next| (self.returns_of(target), next)));
                self.is_entry[target] = true;
                runs_on = may_leave;
            }
            Some(target) => self.add_jump(node, target),
            None if is_transfer && !unit.is_call() => {
                self.edges.push((node, self.returns_of(node)));
                if unit
                    .instruction()
                    .is_some_and(|each| each.op == Op::Jalr && each.rs1 != Register::RA)
                {
                    self.edges.push((node, self.returns_of(node) + 1));
                }
            }
            None if is_transfer
                && self.follows_convention(unit, node)
                && unit.link() == Some(Register::RA) =>
            {
                writes |= caller_saved();
            }
            None => {}
        }
        if is_transfer && may_leave {
            reads |= self.live_outside(unit, node) - registers(unit).1;
        }
        if matches!(
            unit.kind,
            Kind::Single(Instruction { op: Op::Ecall | Op::Mret | Op::Sret, .. })
        ) {
            reads = RegisterSet::ALL;
        }
        match next.filter(|_| runs_on) {
            Some(next) => self.add_jump(node, next),
            // The linker decides what follows the section's end.
            None if runs_on && !(self.follows_convention(unit, node) && unit.is_call()) => {
                self.edges.push((node, self.nodes.len() - 1));
            }
            None => {}
        }
        (self.nodes[node].reads, self.nodes[node].writes) = (reads, writes);
    }

    /// What the unseen code that a jump or a call leads to may read.
    fn live_outside(&self, unit: &Unit, node: usize) -> RegisterSet {
        let preserved = RegisterSet::ALL - caller_saved();
        let through = unit.instruction().filter(|each| each.op == Op::Jalr).map(|each| each.rs1);
        let name = self.name(self.function_of[node]);
        if let Some(scratch) = millicode::scratch(name, through).filter(|_| self.trust.library) {
            return RegisterSet::ALL - scratch;
        }
        match (unit.link().unwrap_or(Register::ZERO), through) {
            _ if !self.follows_convention(unit, node) => RegisterSet::ALL,
            (Register::ZERO, Some(Register::RA)) => preserved | RESULTS,
            (Register::ZERO, Some(Register::T0)) => RegisterSet::ALL,
            (Register::ZERO | Register::RA, _) => {
                preserved | Register::RA | ARGUMENTS_AND_STATIC_CHAIN
            }
            _ => RegisterSet::ALL,
        }
    }

    /// The registers live before and after each node.
    fn solve(&mut self) -> (Vec<RegisterSet>, Vec<RegisterSet>) {
        self.edges.sort_unstable_by_key(|&(_, to)| to);
        let mut before = vec![RegisterSet::NONE; self.nodes.len()];
        let mut after = before.clone();
        let mut work: Vec<usize> = (0..self.nodes.len()).collect();
        while let Some(index) = work.pop() {
            let node = &self.nodes[index];
            let live = ((after[index] - node.writes) | node.reads) - node.known_dead;
            if std::mem::replace(&mut before[index], live) == live {
                continue;
            }
            let first = self.edges.partition_point(|&(_, to)| to < index);
            for &(from, _) in self.edges[first..].iter().take_while(|&&(_, to)| to == index) {
                if !(live - after[from]).is_empty() {
                    after[from] |= live;
                    work.push(from);
                }
            }
        }
        (before, after)
    }
}

fn caller_saved() -> RegisterSet {
    Register::all().filter(|register| register.is_caller_saved()).collect()
}
