//! Labels in a machine function, and the records that describe the code between them.

use super::names::Names;
use crate::directives;
use memloom_llvm::machine::{Block, Function, Instruction, NewOperand};
use memloom_records::{Claim, Origin, SITES_SECTION};
use memloom_weaver::{Label, Piece, RegisterSet};

/// Where the next instruction goes: before another, or at the block's end.
pub type Cursor<'a> = (Block<'a>, Option<Instruction<'a>>);

pub struct Recorder<'a> {
    function: &'a Function,
    names: &'a Names,
    label_count: u32,
    /// For each of the caller's labels, the one whose symbol it has.
    symbols: Vec<Label>,
    records: String,
    start: Label,
}

impl<'a> Recorder<'a> {
    /// The caller numbers the first `label_count` labels itself.
    pub fn new(
        function: &'a Function,
        names: &'a Names,
        first: Block<'a>,
        label_count: u32,
    ) -> Self {
        function.stop_verifying();
        let (records, start) = (String::new(), Label(label_count));
        let symbols = (0..label_count).map(Label).collect();
        let mut recorder = Self { function, names, label_count, symbols, records, start };
        recorder.new_label((first, first.instructions().first().copied()));
        recorder
    }

    /// A third of all labels directly follow another, and symbols cost assembler and linker much time.
    /// This must come before any use of the piece's labels.
    pub fn merge_neighbours<Op>(&mut self, pieces: &[Piece<Op>]) {
        for pair in pieces.windows(2) {
            if let [Piece::Label(first), Piece::Label(second)] = pair {
                self.symbols[second.0 as usize] = self.symbol(*first);
            }
        }
    }

    fn symbol(&self, label: Label) -> Label {
        self.symbols.get(label.0 as usize).copied().unwrap_or(label)
    }

    pub fn name(&self, label: Label) -> String {
        format!(".Lml{}_{}", self.function.number(), self.symbol(label).0)
    }

    pub fn bind(&self, (block, before): Cursor<'a>, label: Label) {
        if self.symbol(label) == label {
            block.insert(before, self.names.label, &[NewOperand::Label(&self.name(label))], None);
        }
    }

    pub fn new_label(&mut self, cursor: Cursor<'a>) -> Label {
        let label = Label(self.label_count);
        self.label_count += 1;
        self.bind(cursor, label);
        label
    }

    pub fn record(
        &mut self,
        claim: Claim,
        origin: Origin,
        range: [Label; 2],
        symbol: Option<&str>,
    ) {
        let [start, end] = range.map(|label| self.name(label));
        self.records += &directives::record(claim, origin, [&start, &end], symbol);
    }

    /// A record of one instruction. Whatever is inserted before `behind` comes after it.
    pub fn surround(
        &mut self,
        (block, behind): Cursor<'a>,
        own: Instruction<'a>,
        claim: Claim,
        origin: Origin,
    ) {
        let range = [Some(own), behind].map(|at| self.new_label((block, at)));
        self.record(claim, origin, range, None);
    }

    pub fn inline_assembly(&mut self, behind: Cursor<'a>, own: Instruction<'a>, dead: RegisterSet) {
        self.surround(behind, own, Claim::InlineAssembly { dead: dead.0 }, Origin::InlineAssembly);
    }

    /// Adds a claim about the whole function, and writes the records and further directives.
    pub fn finish(mut self, last: Block<'a>, whole: Option<Claim>, more: &str) {
        let behind = last.add_behind();
        if let Some(claim) = whole {
            let range = [self.start, self.new_label((behind, None))];
            self.record(claim, Origin::Program, range, None);
        }
        let directives = directives::in_section(SITES_SECTION, &self.records) + more;
        behind.insert_assembly(None, &directives, false);
    }
}
