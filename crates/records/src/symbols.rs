//! Names that the linker script, the runtime and woven code agree on.

/// The distance D from a first cell to its second. A multiple of 4096; woven code keeps it in `gp`.
pub const DISTANCE: &str = "__memloom_distance";
/// The lowest protected address, a multiple of 4096. Range checks take the next D bytes to be
/// protected, so nothing plain may lie among them.
pub const PROTECTED_START: &str = "__memloom_protected_start";
/// Zero minus [`PROTECTED_START`].
pub const PROTECTED_START_NEGATED: &str = "__memloom_protected_start_negated";
/// Where the protected memory that the image holds ends, and what start-up encodes begins.
pub const FILL_START: &str = "__memloom_fill_start";
/// The end of the protected memory in use: the top of the stack.
pub const PROTECTED_END: &str = "__memloom_protected_end";

/// The bounds of the runtime's code, which holds the codec and is not woven.
pub const RUNTIME_START: &str = "__memloom_runtime_start";
pub const RUNTIME_END: &str = "__memloom_runtime_end";
/// `ml_encode` and `ml_decode` as ordinary functions. They need a stack and `gp`.
pub const ENCODE: &str = "__memloom_encode";
pub const DECODE: &str = "__memloom_decode";
/// What `ml_fault` calls. It takes the address and does not return.
pub const FAULT: &str = "__memloom_fault";
/// With a register's number appended, the routine that is called with that register as the link.
/// It performs the one instruction that follows the call (a load, a store, an atomic, or `ebreak`
/// for a semihosting call) by the address's rules, with interrupts masked, and returns behind
/// it. Only the link and that instruction's result change.
pub const PERFORM_PREFIX: &str = "__memloom_perform_x";
/// [`SPILL_BYTES`] of plain memory, aligned to their size, for registers that woven code borrows.
pub const SPILL: &str = "__memloom_spill";
pub const SPILL_BYTES: u32 = 128;

/// How the sections of plain objects are named.
pub const PLAIN_SECTION_PREFIX: &str = ".memloom.plain";
