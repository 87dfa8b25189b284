//! The loads and stores of a run, from the simulator's log.

use std::path::Path;

use anyhow::{Result, bail};
use memloom_sim::{Access, Allowed, Machine, RealWorld, Stop};

/// Hundreds of times what a plain workload runs: only a hang reaches it.
pub const INSTRUCTION_LIMIT: u64 = 20_000_000_000;

/// `visit` also gets the pc. What the host reads and writes is left out.
pub fn for_each(program: &Path, mut visit: impl FnMut(u32, &Access)) -> Result<()> {
    let (mut stdin, mut stdout, mut stderr) = (std::io::empty(), std::io::sink(), std::io::sink());
    let mut world =
        RealWorld::new(String::new(), Allowed::default(), &mut stdin, &mut stdout, &mut stderr);
    let mut machine = Machine::new(&std::fs::read(program)?)?;
    while machine.time() < INSTRUCTION_LIMIT {
        let stop = machine.watch(&mut world, INSTRUCTION_LIMIT)?;
        let log = machine.log();
        for access in log.accesses.iter().filter(|access| !access.is_by_host) {
            visit(log.steps[access.step as usize].pc, access);
        }
        if let Stop::Exited(_) = stop {
            return Ok(());
        }
    }
    bail!("{} does not end", program.display())
}
