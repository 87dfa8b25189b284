//! A value in a machine function that is assigned in many places, once phis are gone.

use super::closure;
use super::machine::missing;
use memloom_llvm::machine::NewOperand::{self, Definition, Use};
use memloom_llvm::machine::{Block, Function, Instruction, Opcode, Register, RegisterClass};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Variable<'a> {
    function: &'a Function,
    class: RegisterClass<'a>,
    copy: Opcode,
    /// It stands in the copies until [`Self::finish`].
    placeholder: Register,
    /// With the position of that operand.
    copies: FxHashMap<Instruction<'a>, usize>,
}

const SETS: usize = 0;
const GETS: usize = 1;

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source<'a> {
    Set(Instruction<'a>),
    StartOf(Block<'a>),
}

impl<'a> Variable<'a> {
    pub fn new(function: &'a Function, class: RegisterClass<'a>) -> Result<Self, String> {
        let copy = function.opcode("COPY").ok_or_else(|| missing("COPY"))?;
        let placeholder = function.new_register(class);
        Ok(Self { function, class, copy, placeholder, copies: FxHashMap::default() })
    }

    /// Before an instruction, or at the end of the block.
    pub fn set(&mut self, block: Block<'a>, before: Option<Instruction<'a>>, from: NewOperand) {
        let operands = [Definition(self.placeholder), from];
        self.copies.insert(block.insert(before, self.copy, &operands, before), SETS);
    }

    pub fn get(&mut self, before: Instruction<'a>, to: NewOperand) {
        let (operands, at) = ([to, Use(self.placeholder)], Some(before));
        let made = before.block().map(|block| block.insert(at, self.copy, &operands, at));
        self.copies.extend(made.map(|made| (made, GETS)));
    }

    /// LLVM wants a register's live range to be connected. So two assignments share a register only
    /// if they reach a common use.
    pub fn finish(self) {
        let (mut sources, mut at_end) = (Vec::new(), FxHashMap::default());
        for block in self.function.blocks() {
            let mut source = Source::StartOf(block);
            for at in block.instructions() {
                let Some(&position) = self.copies.get(&at) else { continue };
                if position == SETS {
                    source = Source::Set(at);
                }
                sources.push((at, position, source));
            }
            at_end.insert(block, source);
        }
        let mut joined: FxHashMap<Source, Vec<Source>> = FxHashMap::default();
        closure(sources.iter().map(|&(.., source)| source), |source| {
            let Source::StartOf(block) = source else { return Vec::new() };
            let earlier: Vec<Source> = block.predecessors().iter().map(|it| at_end[it]).collect();
            earlier.iter().for_each(|&other| joined.entry(other).or_default().push(source));
            joined.entry(source).or_default().extend(&earlier);
            earlier
        });
        let mut registers = FxHashMap::default();
        for (at, position, source) in sources {
            if !registers.contains_key(&source) {
                let register = self.function.new_register(self.class);
                let web: FxHashSet<_> =
                    closure([source], |it| joined.remove(&it).unwrap_or_default());
                registers.extend(web.into_iter().map(|source| (source, register)));
            }
            at.set_register(position, registers[&source]);
        }
    }
}
