//! What the code around an access and the runtime for machine-level hooks agree on.

/// A block of memory. Its first word is not zero while accesses are to be reported; the rest is
/// for a hook's inputs, and for two registers.
pub const MAILBOX: &str = "__memloom_mailbox";
/// Where `t0` and `t1` wait in it during a call.
pub const SAVED_OFFSETS: [i32; 2] = [32, 40];
/// Where registers wait in it while a copy of a hook runs, which needs nothing else there.
pub const LENT_OFFSETS: [i32; 7] = [8, 16, 24, 32, 40, 48, 56];
/// Where in the emergency spill area the registers lie that are borrowed for a hook: behind the
/// codec's, which may need to borrow meanwhile.
pub const SPILL_OFFSET: i32 = 128;
/// A policy calls these around its calls to other code. The second takes what the first gave.
pub const PAUSE: &str = "__memloom_pause_hooks";
pub const RESUME: &str = "__memloom_resume_hooks";

pub const SIZES: [u8; 4] = [1, 2, 4, 8];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Address,
    Value,
    Site,
}

impl Input {
    /// In the order of the arguments.
    pub const ALL: [Self; 3] = [Self::Address, Self::Value, Self::Site];

    /// In the mailbox.
    pub fn offset(self) -> i32 {
        8 + 8 * self as i32
    }

    /// Its own name for that place, so that a routine's relocations tell whether it reads it.
    pub fn symbol(self) -> &'static str {
        ["__memloom_hook_address", "__memloom_hook_value", "__memloom_hook_site"][self as usize]
    }
}

/// The routines for each hook and size.
#[derive(Clone, Copy)]
pub enum Routine {
    /// Is called with `t0` as the link, changes only `t1`, and calls the next.
    Entry,
    /// The hook, with its inputs in the mailbox.
    Called,
    /// The hook, with its inputs as arguments.
    Copied,
}

impl Routine {
    pub const PREFIX: &str = "__memloom_hook_";

    pub fn name(self, watcher: usize, is_store: bool, size: u8) -> String {
        let routine = ["entry", "called", "copied"][self as usize];
        let kind = if is_store { "store" } else { "load" };
        format!("{}{routine}_{watcher}_{kind}_{size}", Self::PREFIX)
    }
}
