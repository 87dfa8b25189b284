//! The accesses of a plain program, from the registers that stock QEMU logs before each instruction
//! and from `llvm-objdump`'s reading of it. Nothing of memloom's takes part.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::sandbox::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub is_store: bool,
    pub address: u64,
    pub size: u8,
    /// The lowest 32 bits, if the log shows them.
    pub value: Option<u32>,
}

struct State {
    pc: u64,
    registers: [u64; 32],
}

fn states(log: &str) -> Result<Vec<State>> {
    let (mut states, mut words) = (Vec::new(), log.split_whitespace());
    while let Some(word) = words.next() {
        let number = word.strip_prefix('x').and_then(|rest| rest.split_once('/'));
        if word == "pc" || number.is_some() {
            let value = u64::from_str_radix(words.next().unwrap_or_default(), 16)?;
            match (number, states.last_mut()) {
                (Some((number, _)), Some(State { registers, .. })) => {
                    registers[number.parse::<usize>()?] = value
                }
                _ => states.push(State { pc: value, registers: [0; 32] }),
            }
        }
    }
    Ok(states)
}

/// The instruction is such as `lw x10, 0x8(x2)` or `amoadd.w.aq x10, x11, (x12)`.
fn accesses_of(instruction: &str, before: &State, after: &State) -> Option<Vec<Access>> {
    let (mnemonic, operands) = instruction.split_once('\t')?;
    let (operands, base) = operands.strip_suffix(')')?.split_once('(')?;
    let operands: Vec<&str> = operands.split(", ").collect();
    let read = |state: &State, name: &str| {
        Some(state.registers[name.strip_prefix('x')?.parse::<usize>().ok()?])
    };
    let offset = operands.last()?.replace("0x", "");
    let offset = if offset.is_empty() { 0 } else { i64::from_str_radix(&offset, 16).ok()? };
    let address = read(before, base)?.wrapping_add_signed(offset) & 0xffff_ffff;
    let width = mnemonic.split('.').nth(1).unwrap_or(&mnemonic.trim_start_matches('f')[1..]);
    let size = 1 << "bhwd".find(width.trim_end_matches('u'))?;
    let access = |is_store, value: Option<u64>| {
        let value = value.map(|value| (value & u64::MAX >> (64 - 8 * u32::from(size))) as u32);
        Access { is_store, address, size, value }
    };
    let load = access(false, read(after, operands[0]).filter(|_| operands[0] != "x0"));
    Some(match mnemonic.trim_start_matches('f').get(..2)? {
        "am" => vec![load, access(true, None)],
        "sc" if read(after, operands[0]) != Some(0) => vec![],
        "sc" => vec![access(true, read(before, operands[1]))],
        start if start.starts_with('s') => vec![access(true, read(before, operands[0]))],
        _ => vec![load],
    })
}

pub fn accesses(sandbox: &Sandbox, program: &str) -> Result<Vec<Access>> {
    let logging = ["-singlestep", "-d", "cpu,nochain", "-D", "steps"];
    sandbox.qemu(program).into_tool().args(logging).succeed()?;
    let states = states(&String::from_utf8(sandbox.read("steps")?)?)?;
    let listing =
        sandbox.run(&format!("llvm-objdump-22 -d --no-show-raw-insn -M numeric {program}"))?;
    let lines = listing.stdout.lines().filter_map(|line| {
        let (address, instruction) = line.split_once(':')?;
        Some((u64::from_str_radix(address.trim(), 16).ok()?, instruction.trim()))
    });
    let instructions: HashMap<u64, &str> = lines.collect();
    let mut accesses = Vec::new();
    // The board's own few instructions come first.
    for pair in states.windows(2).skip_while(|pair| !instructions.contains_key(&pair[0].pc)) {
        let instruction = instructions.get(&pair[0].pc).context("a step outside the code")?;
        if !instruction.starts_with('j') {
            accesses.extend(accesses_of(instruction, &pair[0], &pair[1]).into_iter().flatten());
        }
    }
    Ok(accesses)
}
