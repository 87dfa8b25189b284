use crate::Register;
use serde::{Deserialize, Serialize};

/// A place in woven code, numbered from zero within its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    Number(i32),
    /// The symbolic offset of the access that the instruction stands for.
    AccessOffset,
    Label(Label),
    /// The upper part of a symbol's value.
    High(&'static str),
    /// The upper part of the distance to a symbol plus a number.
    RelativeHigh(&'static str, i32),
    /// The rest of the distance whose upper part is at this label.
    RelativeLow(Label),
    /// The runtime routine that performs the next instruction, or the load to which that jumps. The
    /// result is the link register.
    Perform,
    /// A shared routine, by the target's number for it. The result is the link register.
    Routine(u32),
    /// Something that only the adapter knows, by its number there.
    Linked(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instruction<Op, R = Register, I = Immediate> {
    pub op: Op,
    pub result: Option<R>,
    pub sources: [Option<R>; 2],
    pub immediate: I,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<Op> {
    /// The function's own instruction.
    Keep(usize),
    /// The function's own jump, to a label in place of its target.
    Redirect(usize, Label),
    /// A new instruction, on behalf of a step.
    New(usize, Instruction<Op>),
    Label(Label),
}

/// What takes a block's place. The steps that it does not mention are gone.
pub struct WovenBlock<Op> {
    pub body: Vec<Piece<Op>>,
    /// Out-of-line code to put between this block and the next. If the block falls through, the
    /// island starts by jumping over itself.
    pub island: Vec<Piece<Op>>,
}

/// The inline code of one access.
pub struct Site<Op> {
    pub step: usize,
    pub start: Label,
    pub end: Label,
    pub treatment: Treatment<Op>,
}

pub enum Treatment<Op> {
    Raw,
    /// A shared routine makes the access.
    Shared,
    Encoded {
        instruction: Instruction<Op>,
        range_checked: bool,
        /// The range check is only for plain objects whose addresses escape.
        optional_check: bool,
        indivisible: bool,
    },
}

pub struct Woven<Op> {
    pub blocks: Vec<WovenBlock<Op>>,
    pub sites: Vec<Site<Op>>,
    pub label_count: u32,
}

/// Out-of-line code, after the number of inline pieces that come before the end of its site.
pub(crate) type Stub<Op> = (usize, Vec<Piece<Op>>);

/// Collects the code for one block.
pub struct Code<Op> {
    pub(crate) inline: Vec<Piece<Op>>,
    pub(crate) stubs: Vec<Stub<Op>>,
    pub(crate) step: usize,
    pub(crate) label_count: u32,
}

impl<Op> Code<Op> {
    pub(crate) fn new(label_count: u32) -> Self {
        Self { inline: Vec::new(), stubs: Vec::new(), step: 0, label_count }
    }

    pub fn push(&mut self, instruction: Instruction<Op>) {
        self.inline.push(Piece::New(self.step, instruction));
    }

    /// The function's own instruction.
    pub fn keep(&mut self) {
        self.inline.push(Piece::Keep(self.step));
    }

    pub fn label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.inline.push(Piece::Label(label));
    }

    pub fn label_here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// What `write` pushes goes out of line, behind the label.
    pub(crate) fn stub(&mut self, at: Label, write: impl FnOnce(&mut Self)) {
        let start = self.inline.len();
        self.bind(at);
        write(self);
        self.stubs.push((start, self.inline.split_off(start)));
    }
}
