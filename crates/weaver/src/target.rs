use crate::{Code, Immediate, Instruction, Label, Register};

/// All that the weaver knows about a target.
pub trait Target {
    type Op: Copy + PartialEq;

    /// The registers that may hold a passing value, those with the shortest encodings first.
    const TEMPORARIES: &[Register];
    /// How many bytes a conditional branch reaches. The assembler lengthens one that must go
    /// further, at a small cost.
    const BRANCH_REACH: u32;
    /// How many bytes a jump reaches. Nothing lengthens it.
    const JUMP_REACH: u32;

    /// The most that an instruction can take.
    fn bytes(instruction: &Instruction<Self::Op>) -> u32;
    fn offset_fits(offset: i32) -> bool;

    fn add(to: Register, from: Register, plus: Immediate) -> Instruction<Self::Op>;
    /// `second = first + D`
    fn second_address(second: Register, first: Register) -> Instruction<Self::Op>;
    /// `first = second - D`
    fn first_address(first: Register, second: Register) -> Instruction<Self::Op>;
    fn jump(to: Label) -> Instruction<Self::Op>;
    /// Has the runtime perform the next instruction.
    fn perform(link: Register) -> Instruction<Self::Op>;

    /// Goes to `plain` unless `base + offset` is protected.
    fn range_check(
        code: &mut Code<Self::Op>,
        address: (Register, Immediate),
        scratch: Register,
        plain: Label,
    );
    fn mask_interrupts(state: Register) -> Instruction<Self::Op>;
    fn restore_interrupts(state: Register) -> Instruction<Self::Op>;

    /// Saves live registers, needing neither a free register nor a stack.
    fn borrow(code: &mut Code<Self::Op>, registers: &[Register]);
    fn give_back(code: &mut Code<Self::Op>, registers: &[Register]);
}
