//! A bit flipped from outside ends the program, unless it lies in plain memory.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Debugger, Elf, FAULT_STATUS, Output};

use crate::matrix::expand;
use crate::sandbox::Sandbox;

const BUILDS: &str = "{-O2 --policy=duplicate|-Os --policy=complement\
    |-O2 --policy=policies/scrambled.c|-O2 --policy=policies/table.c}";
const BIT: u32 = 1;

/// Each place that `subjects/victim.c` announces, and the function that reads it next.
const ANNOUNCED: &[(&str, &str)] = &[
    ("global", "read_int"),
    ("constant", "read_int"),
    ("heap", "strtol"),
    ("host", "sys_semihost"),
    ("string", "strlen"),
    ("byte", "read_byte"),
    ("atomic", "add_atomically"),
    ("volatile_local", "main"),
    ("volatile_member", "main"),
    ("volatile_cast", "read_volatile"),
];
const PLAIN: &[&str] = &["volatile_object", "volatile_static", "plain_object"];
/// The origin of a load from the stack, and a function that has one.
const ON_THE_STACK: &[(&str, &str)] =
    &[("spill", "spills"), ("frame", "calls"), ("stack-argument", "ninth")];

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        a_plain_build_goes_wrong_silently,
        a_shared_routine_names_its_caller,
        a_handler_can_exit,
        a_handler_that_returns_ends_the_program,
        a_handler_can_recover_again_and_again,
        a_fault_in_the_handler_ends_the_program,
    ];
    type Test = fn(&Victim) -> Result<()>;
    let tests: [(_, Test); 3] = [
        ("in_data", in_data),
        ("on_the_stack", on_the_stack),
        ("in_plain_memory", in_plain_memory),
    ];
    for (name, test) in tests {
        for flags in expand(BUILDS) {
            let name = format!("faults::{name} {flags}");
            trials.push(crate::trial(name, move |sandbox| test(&Victim::build(sandbox, &flags)?)));
        }
    }
    trials
}

struct Victim<'a> {
    sandbox: &'a Sandbox,
    elf: Elf,
}

impl<'a> Victim<'a> {
    fn build(sandbox: &'a Sandbox, flags: &str) -> Result<Self> {
        Ok(Self { sandbox, elf: sandbox.build(&format!("{flags} subjects/victim.c"), "victim")? })
    }

    fn with_handler(sandbox: &'a Sandbox, action: &str) -> Result<Self> {
        Self::build(sandbox, &format!("-O2 --policy=duplicate -DHANDLER={action}"))
    }

    /// From a first cell to each of the two.
    fn cell_offsets(&self) -> Result<[u32; 2]> {
        Ok([0, self.elf.address("__memloom_distance")?])
    }

    fn protected(&self) -> Result<Range<u32>> {
        let address = |name| self.elf.address(name);
        Ok(address("__memloom_protected_start")?..address("__memloom_protected_end")?)
    }

    /// Returns the address that the program announces.
    fn flip_next(&self, debugger: &mut Debugger, place: &str, offset: u32) -> Result<u32> {
        let address = debugger.run_to(self.elf.address(&format!("before_{place}"))?)?.argument(0);
        debugger.flip_bit(address + offset, BIT)?;
        Ok(address)
    }

    fn run_with_flip(&self, place: &str, offset: u32) -> Result<(u32, Output)> {
        let mut debugger = self.sandbox.qemu("victim").debug()?;
        Ok((self.flip_next(&mut debugger, place, offset)?, debugger.finish()?))
    }

    fn expect_fault(&self, output: &Output, address: u32, function: &str) -> Result<()> {
        let fault = output.fault().with_context(|| format!("expected a fault, but {output}"))?;
        let found = (fault.address, self.elf.symbol_at(fault.pc));
        ensure!(
            found == (address, Some(function)),
            "expected a fault at {address:#x} in {function}, not {found:x?}: {output}"
        );
        Ok(())
    }
}

fn a_shared_routine_names_its_caller(sandbox: &Sandbox) -> Result<()> {
    in_data(&Victim::build(sandbox, "-O2 --policy=duplicate --weave=shared -Wl,--icf=all")?)
}

fn in_data(victim: &Victim) -> Result<()> {
    for (place, reader) in ANNOUNCED {
        for offset in victim.cell_offsets()? {
            let (address, output) = victim.run_with_flip(place, offset)?;
            victim.expect_fault(&output, address, reader).context(place)?;
        }
    }
    Ok(())
}

fn on_the_stack(victim: &Victim) -> Result<()> {
    let listing = victim.sandbox.run("disasm victim")?.stdout;
    for (origin, function) in ON_THE_STACK {
        let (load, slot) = first_load_from_the_stack(&listing, function, origin)
            .with_context(|| format!("{function} loads no {origin} through sp"))?;
        for offset in victim.cell_offsets()? {
            let mut debugger = victim.sandbox.qemu("victim").debug()?;
            let address = debugger.run_to(load)?.sp() + slot;
            debugger.flip_bit(address + offset, BIT)?;
            victim.expect_fault(&debugger.finish()?, address, function).context(origin)?;
        }
    }
    Ok(())
}

/// Its address, or that of the call that has the runtime perform it, and its offset from `sp`.
fn first_load_from_the_stack(listing: &str, function: &str, origin: &str) -> Option<(u32, u32)> {
    let (_, body) = listing.split_once(&format!("<{function}>:\n"))?;
    let lines: Vec<_> = body.lines().take_while(|line| !line.is_empty()).collect();
    lines.iter().enumerate().find_map(|(index, line)| {
        let (_, operands) = line.split_once(":  lw ")?;
        let call = lines[..index].last().filter(|before| before.contains("<__memloom_perform"));
        let (address, _) = call.unwrap_or(line).split_once(':')?;
        let (offset, remark) = operands.split_once(", ")?.1.split_once("(sp)")?;
        let load = (u32::from_str_radix(address, 16).ok()?, offset.parse().ok()?);
        remark.contains(&format!("# {origin},")).then_some(load)
    })
}

fn in_plain_memory(victim: &Victim) -> Result<()> {
    let undisturbed = victim.sandbox.qemu("victim").succeed()?;
    for place in PLAIN {
        let (address, output) = victim.run_with_flip(place, 0)?;
        ensure!(!victim.protected()?.contains(&address), "{place} lies in protected memory");
        expect_silently_wrong(output, &undisturbed).context(place)?;
    }
    Ok(())
}

fn expect_silently_wrong(output: Output, undisturbed: &Output) -> Result<()> {
    let output = output.expect_status(0)?;
    ensure!(output.stdout != undisturbed.stdout, "the flip changed nothing: {output}");
    Ok(())
}

fn a_plain_build_goes_wrong_silently(sandbox: &Sandbox) -> Result<()> {
    let victim = Victim::build(sandbox, "-O2")?;
    let undisturbed = sandbox.qemu("victim").succeed()?;
    ANNOUNCED.iter().try_for_each(|(place, _)| {
        expect_silently_wrong(victim.run_with_flip(place, 0)?.1, &undisturbed).context(place)
    })
}

fn expect_handled(output: &Output, addresses: &[u32]) -> Result<()> {
    let expected = addresses.iter().map(|address| format!("handled {address:#x}"));
    let found = output.stderr.lines().filter(|line| line.starts_with("handled"));
    ensure!(found.eq(expected), "expected the handler to get {addresses:x?}, but {output}");
    Ok(())
}

fn a_handler_can_exit(sandbox: &Sandbox) -> Result<()> {
    let (address, output) =
        Victim::with_handler(sandbox, "exit(17)")?.run_with_flip("global", 0)?;
    expect_handled(&output.expect_status(17)?, &[address])
}

fn a_handler_that_returns_ends_the_program(sandbox: &Sandbox) -> Result<()> {
    let victim = Victim::with_handler(sandbox, "return")?;
    let (address, output) = victim.run_with_flip("global", 0)?;
    victim.expect_fault(&output, address, "read_int")?;
    expect_handled(&output, &[address])
}

fn a_handler_can_recover_again_and_again(sandbox: &Sandbox) -> Result<()> {
    let victim = Victim::with_handler(sandbox, "longjmp(recovery,1)")?;
    let mut debugger = sandbox.qemu("victim").debug()?;
    let flipped =
        victim.cell_offsets()?.map(|offset| victim.flip_next(&mut debugger, "global", offset));
    let flipped = flipped.into_iter().collect::<Result<Vec<_>>>()?;
    expect_handled(&debugger.finish()?.expect_status(0)?, &flipped)
}

fn a_fault_in_the_handler_ends_the_program(sandbox: &Sandbox) -> Result<()> {
    let victim = Victim::with_handler(sandbox, "exit(read_int(OPAQUE(&spare)))")?;
    let mut debugger = sandbox.qemu("victim").debug()?;
    let (first, second) =
        (victim.flip_next(&mut debugger, "global", 0)?, victim.elf.address("spare")?);
    debugger.flip_bit(second, BIT)?;
    let output = debugger.finish()?.expect_status(FAULT_STATUS)?;
    victim.expect_fault(&output, second, "read_int")?;
    expect_handled(&output, &[first])
}
