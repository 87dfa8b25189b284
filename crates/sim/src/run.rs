//! A whole run, counted.

use crate::{Allowed, Machine, RealWorld, RunError, Stop};
use std::io::{Read, Write};

#[derive(Clone, Debug)]
pub struct RunOptions {
    /// What the program receives when it asks for its command line.
    pub command_line: String,
    /// Where start-up ends and the program begins. Without it, everything counts as the program.
    pub count_from: Option<u32>,
    /// The number of instructions after which the run is given up.
    pub limit: u64,
}

/// An AMO counts as a load and as a store, and a push or a pop as one for each register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub instructions: u64,
    pub loads: u64,
    pub stores: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.instructions += more.instructions;
        self.loads += more.loads;
        self.stores += more.stores;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub status: i32,
    pub start_up: Counts,
    pub program: Counts,
}

/// Runs a program from reset to its end. The UART and the semihosting console write to `stdout`.
/// The program can open none of the host's files.
pub fn run(
    elf: &[u8],
    options: RunOptions,
    stdin: &mut dyn Read,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<Outcome, RunError> {
    let RunOptions { command_line, count_from, limit } = options;
    let mut world = RealWorld::new(command_line, Allowed::default(), stdin, stdout, stderr);
    let mut machine = Machine::new(elf)?;
    machine.set_breakpoints(count_from);
    let (mut counts, mut has_begun) = ([Counts::default(); 2], count_from.is_none());
    while machine.time() < limit {
        let stop = machine.watch(&mut world, limit)?;
        let (log, part) = (machine.log(), &mut counts[usize::from(has_begun)]);
        part.instructions += log.steps.len() as u64;
        for access in log.accesses.iter().filter(|access| !access.is_by_host) {
            part.loads += u64::from(!access.is_store);
            part.stores += u64::from(access.is_store);
        }
        match stop {
            Stop::Exited(status) => {
                world.flush()?;
                return Ok(Outcome { status, start_up: counts[0], program: counts[1] });
            }
            Stop::Breakpoint => {
                has_begun = true;
                machine.set_breakpoints([]);
            }
            _ => {}
        }
    }
    world.flush()?;
    Err(RunError::Limit { limit, pc: machine.hart().pc })
}
