//! Names that the linker script, the runtime and woven code agree on.
//!
//! Range checks take two windows of [`DISTANCE`] bytes to be protected, one from
//! [`PROTECTED_START`] and one from [`CONSTANTS_START`], so nothing plain may lie in either. Under
//! the interleaved layout, the bounds of protected memory are logical addresses.

/// The windows' length, and in the split layout the distance D from a first cell to its second.
/// A multiple of 4096; woven code keeps it in `gp`.
pub const DISTANCE: &str = "__memloom_distance";
/// The lowest protected address in RAM.
pub const PROTECTED_START: &str = "__memloom_protected_start";
/// Where repairs may be written back from.
pub const WRITABLE_START: &str = "__memloom_writable_start";
/// Where the protected RAM that the image holds ends, and what start-up encodes begins.
pub const FILL_START: &str = "__memloom_fill_start";
/// The end of the protected RAM in use.
pub const PROTECTED_END: &str = "__memloom_protected_end";
/// The protected memory in flash. If there is none, both equal [`PROTECTED_START`].
pub const CONSTANTS_START: &str = "__memloom_constants_start";
pub const CONSTANTS_END: &str = "__memloom_constants_end";
/// Plain objects in RAM, and where start-up copies them from, unless that is the same place.
pub const PLAIN_START: &str = "__memloom_plain_start";
pub const PLAIN_END: &str = "__memloom_plain_end";
pub const PLAIN_SOURCE: &str = "__memloom_plain_source";

/// The bounds of the runtime's code, which holds the codec and is not woven.
pub const RUNTIME_START: &str = "__memloom_runtime_start";
pub const RUNTIME_END: &str = "__memloom_runtime_end";
/// The bounds of its data, which is plain: the codec's tables and state, a stack, and [`SPILL`].
pub const RUNTIME_DATA: &str = "__memloom_runtime_data";
pub const RUNTIME_DATA_END: &str = "__memloom_runtime_data_end";
/// Prepares `gp` and memory. It is called with `t0` as the link, and keeps only `a0` to `a2`.
pub const BOOT: &str = "__memloom_boot";
/// `ml_encode` and `ml_decode` as ordinary functions. They need a stack and `gp`.
pub const ENCODE: &str = "__memloom_encode";
pub const DECODE: &str = "__memloom_decode";
/// What `ml_fault` calls. It takes the address and does not return.
pub const FAULT: &str = "__memloom_fault";
/// What `ml_repair` calls.
pub const REPAIR: &str = "__memloom_repair";
/// With a register's number appended, the routine that is called with that register as the link.
/// It performs the one instruction that follows the call (a load, a store, an atomic, or `ebreak`
/// for a semihosting call) by the address's rules, with interrupts masked, and returns behind
/// it. Only the link and that instruction's result change.
///
/// If a jump follows the call, the routine repeats the load to which it leads, and goes on behind
/// the next `bne`, or behind the `beq` and the jump that an assembler has made of that. If the load
/// has overwritten its base, the address is that of the load behind it, less D.
pub const PERFORM_PREFIX: &str = "__memloom_perform_x";
/// Where such a routine keeps its caller's registers.
pub const FRAME: &str = "__memloom_frame";
/// With a mnemonic and a register's number appended, the shared routine that loads or stores that
/// register at the address in `t1`. Its link is `t0`, and it may change `t3` to `t6`, or on RV32E `t2`.
pub const SHARED_PREFIX: &str = "__memloom_shared_";
/// The bounds of those routines.
pub const SHARED_BOUNDS: [&str; 2] = ["__memloom_routines_start", "__memloom_routines_end"];
/// [`SPILL_BYTES`] of plain memory for registers that woven code borrows.
pub const SPILL: &str = "__memloom_spill";
pub const SPILL_BYTES: u32 = 192;

/// How the sections of plain objects are named.
pub const PLAIN_SECTION_PREFIX: &str = ".memloom.plain";
pub const RUNTIME_CODE_SECTION: &str = ".text.memloom.runtime";
pub const RUNTIME_DATA_SECTION: &str = ".memloom.plain.runtime";
