use crate::{Code, Immediate, Instruction, Label, Register};

/// One of the two ranges of protected addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Window {
    Ram,
    Constants,
}

/// All that the weaver knows about a target, and about the layout on it.
///
/// A layout is a function from an address to its *second address*, from which the cells are
/// reached: the second cell in the split layout, and both in the interleaved one.
pub trait Target {
    type Op: Copy + PartialEq;

    /// How many bytes a conditional branch reaches. The assembler lengthens one that must go
    /// further, at a small cost.
    const BRANCH_REACH: u32;
    /// How many bytes the shortest jump reaches.
    const SHORT_JUMP_REACH: u32;
    /// How many bytes a jump reaches. Nothing lengthens it.
    const JUMP_REACH: u32;

    /// The registers that may hold a passing value, those with the shortest encodings first.
    fn temporaries(&self) -> &[Register];
    /// What a shared routine may change: its link, its address, and then its scratch registers.
    fn routine_registers(&self) -> &[Register];
    /// The most that an instruction can take.
    fn bytes(instruction: &Instruction<Self::Op>) -> u32;
    fn offset_fits(offset: i32) -> bool;
    /// How far the second address moves when the address moves by one.
    fn stride(&self) -> i32;

    fn add(to: Register, from: Register, plus: Immediate) -> Instruction<Self::Op>;
    fn jump(to: Label) -> Instruction<Self::Op>;
    /// Has the runtime perform the next instruction.
    fn perform(link: Register) -> Instruction<Self::Op>;
    /// Calls the shared routine for an access, unless there is none for its operands.
    fn call_routine(&self, access: &Instruction<Self::Op>) -> Option<Instruction<Self::Op>>;
    fn mask_interrupts(state: Register) -> Instruction<Self::Op>;
    fn restore_interrupts(state: Register) -> Instruction<Self::Op>;

    fn second_address(&self, code: &mut Code<Self::Op>, second: Register, first: Register);
    /// The reverse, for a protected address. `scratch` may be `second`.
    fn first_address(
        &self,
        code: &mut Code<Self::Op>,
        first: Register,
        second: Register,
        scratch: Register,
    );
    /// An address in the runtime's data.
    fn data_address(&self, code: &mut Code<Self::Op>, to: Register, offset: i32);
    /// Goes to the label if `base + offset` is outside the RAM window, or inside the other.
    fn range_check(
        &self,
        code: &mut Code<Self::Op>,
        window: Window,
        address: (Register, Immediate),
        scratch: Register,
        to: Label,
    );

    /// Saves live registers, needing neither a free register nor a stack.
    fn borrow(&self, code: &mut Code<Self::Op>, registers: &[Register]);
    fn give_back(&self, code: &mut Code<Self::Op>, registers: &[Register]);
}
