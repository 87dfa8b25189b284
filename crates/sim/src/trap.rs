/// Why a hart could not go on. Its `pc` is left at the instruction concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Trap {
    #[error("no known instruction at {pc:#010x}")]
    Fetch { pc: u32 },
    #[error("illegal instruction at {pc:#010x}")]
    Illegal { pc: u32 },
    #[error("ebreak at {pc:#010x}")]
    Breakpoint { pc: u32 },
    #[error("ecall at {pc:#010x}")]
    EnvironmentCall { pc: u32 },
    #[error("the instruction at {pc:#010x} loads from {address:#010x}, where there is no memory")]
    Load { pc: u32, address: u64 },
    #[error("the instruction at {pc:#010x} stores to {address:#010x}, where there is no memory")]
    Store { pc: u32, address: u64 },
    #[error("the instruction at {pc:#010x} jumps to {address:#010x}, where there is no memory")]
    Jump { pc: u32, address: u64 },
    #[error("the atomic instruction at {pc:#010x} has the misaligned address {address:#010x}")]
    Misaligned { pc: u32, address: u64 },
    #[error("the function had not returned after {limit} instructions")]
    Limit { limit: u64 },
    #[error("a call takes at most {room} arguments, not {count}")]
    Arguments { count: usize, room: usize },
}
