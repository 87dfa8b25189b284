use crate::{Instruction, Register, RegisterSet};
use std::ops::Range;

pub struct Function<Op> {
    /// In the order of the code. The first is the entry.
    pub blocks: Vec<Block>,
    pub steps: Vec<Step<Op>>,
    /// Registers that the weaver may use where they are dead.
    pub scratch: RegisterSet,
    /// Those of `scratch` that it should take only in place of a spill.
    pub last_resort: RegisterSet,
}

pub struct Block {
    pub steps: Range<usize>,
    pub successors: Vec<usize>,
    pub live_out: RegisterSet,
    /// How often the block runs, on any common scale. Without it, the depth of loops decides.
    pub frequency: Option<f32>,
    /// Control can also arrive by an indirect jump, or from outside the function.
    pub entered_unseen: bool,
    /// Control can run on into whatever code comes next.
    pub falls_through: bool,
}

/// One instruction.
pub struct Step<Op> {
    pub reads: RegisterSet,
    /// Registers whose earlier values are certainly gone.
    pub writes: RegisterSet,
    /// Registers that are known to be dead before it, whatever follows.
    pub known_dead: RegisterSet,
    pub effect: Effect<Op>,
    /// The most that it can take.
    pub bytes: u32,
}

pub enum Effect<Op> {
    Other,
    /// `to = from + plus`
    Copy {
        to: Register,
        from: Register,
        plus: i32,
    },
    Access(Access<Op>),
    /// Runs code that is not in sight, and that may change these dead registers as well.
    Call {
        clobbers: RegisterSet,
    },
    /// One of the instructions that end a block, with its target if its reach is limited.
    Jump {
        target: Option<usize>,
    },
}

pub struct Access<Op> {
    /// With the base as its first source, and any value to store as its second.
    pub instruction: Instruction<Op>,
    /// Whether a symbolic offset still works on a base that is not the original register.
    pub offset_is_portable: bool,
    pub reach: Reach,
    /// No interrupt may come between the two cells.
    pub indivisible: bool,
}

/// What is known about the memory that an access reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Protected,
    /// A device or a plain object.
    Plain,
    /// Some object, which could be a plain one.
    Object,
    /// Anything, devices included.
    Anything,
}

impl<Op> Step<Op> {
    /// The registers that may have another value afterwards.
    pub(crate) fn changes(&self) -> RegisterSet {
        match self.effect {
            Effect::Call { clobbers } => self.writes | clobbers,
            _ => self.writes,
        }
    }
}

impl<Op> Function<Op> {
    /// The first of the jumps that end a block, or the block's end.
    pub(crate) fn first_jump(&self, block: usize) -> usize {
        let steps = self.blocks[block].steps.clone();
        let is_jump = |&step: &usize| matches!(self.steps[step].effect, Effect::Jump { .. });
        steps.clone().find(is_jump).unwrap_or(steps.end)
    }
}
