//! Fault-injection campaigns on RISC-V programs.
//!
//! A fault is a place and a time. Until the fault-free run next reads the place, the faulty run is
//! the same run, so all faults between two accesses form one class with one outcome, and its weight
//! is that span of time. Each layer below saves work and changes no count; brute force checks that.
//!
//! | Module | Job |
//! |---|---|
//! | `fault` | the models, the outcomes, and the id of one fault |
//! | `program`, `cells` | what the file says about its addresses |
//! | `sealed` | input, output and files, the same for every run |
//! | `golden` | the fault-free run: its output, its snapshots, and what it will never read |
//! | `survey` | the classes, in order of time |
//! | `experiment` | one faulty run, which ends early if it rejoins the golden one |
//! | `liveness` | whether what a repair has left in a register matters |
//! | `lockstep`, `deviation` | many faulty runs as their differences from the golden one |
//! | `shortcut` | one experiment that stands for all that provably take the same path |
//! | `campaign` | samples, shards and threads |
//! | `results` | the counts, and how they add up |
//! | `repeats` | whether a word's cells ever hold the same twice |

#![forbid(unsafe_code)]

/// Evaluates an expression with `$op` as a constant if it is a common one, so that a loop in the
/// expression need not ask again what to compute.
macro_rules! with_constant_op {
    ($op:ident => $body:expr) => {
        with_constant_op!($op => $body; Addi Xori Ori Andi Slli Srli Srai Sltiu Add Sub Sll Slt Sltu
            Xor Srl Sra Or And Mul Mulh Mulhu Addiw Addw Slliw Srliw Beq Bne)
    };
    ($op:ident => $body:expr; $($common:ident)*) => {
        match $op {
            $(memloom_riscv::Op::$common => {
                #[allow(non_upper_case_globals)]
                const $op: memloom_riscv::Op = memloom_riscv::Op::$common;
                $body
            })*
            _ => $body,
        }
    };
}

mod campaign;
mod cells;
mod deviation;
mod experiment;
mod fault;
mod golden;
mod liveness;
mod lockstep;
mod program;
mod repeats;
mod results;
mod sealed;
mod shortcut;
mod survey;
mod table;

pub use campaign::{Method, Plan, Progress, Shard};
pub use cells::Cells;
pub use experiment::{Replay, replay};
pub use fault::{Fault, Model, Outcome, Scope};
pub use golden::{Golden, Setting};
pub use program::Program;
pub use repeats::{Repeat, Repeats, repeats};
pub use results::{Build, ByOutcome, Campaign, Failures, Results, Tally};
pub use sealed::Inputs;
pub use survey::Census;
pub use table::Table;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] memloom_sim::LoadError),
    #[error(transparent)]
    Records(#[from] memloom_records::Error),
    #[error("the run without a fault fails")]
    Run(#[from] memloom_sim::RunError),
    #[error("the program ends before it reaches {0:#010x}, where faults were to begin")]
    NeverBegins(u32),
    #[error("the program finds damaged memory even without a fault")]
    Damaged,
    #[error("the fault {0} does not fit this program: {1}")]
    Misfit(Fault, String),
    #[error("the program's memory is not encoded")]
    NotEncoded,
    #[error("the program makes over {0} stores, which is more than can be compared")]
    TooManyStores(usize),
    #[error("{0}")]
    Results(String),
}
