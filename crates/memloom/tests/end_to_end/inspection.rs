//! What the audit, the disassembler and other people's tools say about a protected program.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::Elf;

use crate::sandbox::Sandbox;

const NOP: [u8; 4] = 0x13u32.to_le_bytes();
const SORT: &str = "-O2 -g --policy=duplicate subjects/sort.c";

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        the_audit_fails_on_a_plain_build,
        the_audit_fails_on_one_overwritten_check,
        the_audit_fails_on_a_probes_raw_store,
        the_audit_fails_on_one_overwritten_second_store,
        disasm_shows_origins_and_source_lines,
        source_lines_survive_rewriting,
        a_codec_without_branches_adds_none,
        numbers_in_pointers_keep_no_range_checks,
        a_backtrace_leads_through_the_rewritten_library,
    ];
    for policy in ["duplicate", "policies/scrambled.c"] {
        let name = format!("inspection::plain_memory_gets_one_raw_access --policy={policy}");
        trials.push(crate::trial(name, move |sandbox| one_raw_access(sandbox, policy)));
    }
    trials
}

/// LLVM's reading of each instruction, as its mnemonic and its operands.
struct Disassembly(BTreeMap<u32, (String, String)>);

impl Disassembly {
    fn of(sandbox: &Sandbox, program: &str) -> Result<Self> {
        let options = "-d -M numeric --no-show-raw-insn --no-print-imm-hex";
        let text = sandbox.run(&format!("llvm-objdump-22 {options} {program}"))?.stdout;
        let parse = |line: &str| {
            let (address, text) = line.split_once(':')?;
            let (mnemonic, operands) = text.trim().split_once('\t').unwrap_or((text.trim(), ""));
            let address = u32::from_str_radix(address.trim(), 16).ok()?;
            Some((address, (mnemonic.to_owned(), operands.to_owned())))
        };
        Ok(Self(text.lines().filter_map(parse).collect()))
    }

    fn find(&self, addresses: Range<u32>, mnemonic: &str) -> Vec<u32> {
        let found = self.0.range(addresses).filter(|(_, (each, _))| each == mnemonic);
        found.map(|(&address, _)| address).collect()
    }

    /// The mnemonic of a load or a store, and the address that it reaches.
    fn access(&self, pc: u32, registers: &[u32; 32]) -> Option<(&str, u32)> {
        let (mnemonic, operands) =
            self.0.get(&pc).filter(|(name, _)| name.starts_with(['l', 's']))?;
        let (offset, base) = operands.split_once(", ")?.1.strip_suffix(')')?.split_once("(x")?;
        let base = registers[base.parse::<usize>().ok()?];
        Some((mnemonic, base.wrapping_add_signed(offset.parse().ok()?)))
    }
}

fn the_audit_fails_on_a_plain_build(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 subjects/sort.c", "plain")?;
    let output = sandbox.tool("audit --json plain").run()?.expect_status(1)?;
    let report: serde_json::Value = serde_json::from_str(&output.stdout)?;
    let counts = &report["instructions"];
    ensure!(counts["encoded"] == 0 && counts["missed"].as_u64() > Some(100), "{counts}");
    Ok(())
}

fn expect_audit_to_miss(sandbox: &Sandbox, elf: &Elf, address: u32) -> Result<()> {
    let is_compressed = elf.contents(address..address + 1)?[0] & 3 != 3;
    elf.write_patched(
        sandbox.path("patched"),
        address,
        if is_compressed { &[1, 0] } else { &NOP },
    )?;
    let place = format!("a nop at {address:#x} in {:?}", elf.symbol_at(address));
    sandbox.tool("audit patched").run()?.expect_status(1).context(place).map(drop)
}

/// Before it calls a hook, a probe stores the hook's inputs. The last of those loses a cell.
fn the_audit_fails_on_a_probes_raw_store(sandbox: &Sandbox) -> Result<()> {
    let hooks = "--policy=machine_hooks/record.c --hook-level=machine";
    let elf = sandbox.build(&format!("{SORT} {hooks}"), "sort")?;
    sandbox.expect_clean_audit("sort")?;
    let (code, function) = (Disassembly::of(sandbox, "sort")?, elf.symbol("compare")?);
    let calls_hook =
        |(_, (_, operands)): &(&u32, &(String, String))| operands.contains("_hook_entry_");
    let (&call, _) =
        code.0.range(function.clone()).find(calls_hook).context("no hook is called")?;
    let store = code.find(function.start..call, "sw").pop().context("the probe stores nothing")?;
    expect_audit_to_miss(sandbox, &elf, store)
}

fn the_audit_fails_on_one_overwritten_check(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build(SORT, "sort")?;
    sandbox.expect_clean_audit("sort")?;
    let code = Disassembly::of(sandbox, "sort")?;
    for function in
        ["compare", "smallest", "qsort", "__memloom_decode", "__memloom_lw", "__memloom_lbu"]
    {
        let is_check = |&branch: &u32| {
            let before = code.0.range(..branch).next_back();
            function.starts_with("__") || before.is_some_and(|(_, (name, _))| name == "lw")
        };
        let branches = code.find(elf.symbol(function)?, "bne");
        let check = branches.into_iter().find(is_check);
        expect_audit_to_miss(
            sandbox,
            &elf,
            check.with_context(|| format!("{function} has no check"))?,
        )?;
    }
    Ok(())
}

fn the_audit_fails_on_one_overwritten_second_store(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build(SORT, "sort")?;
    let code = Disassembly::of(sandbox, "sort")?;
    for function in ["smallest", "qsort"] {
        let stores = code.find(elf.symbol(function)?, "sw");
        expect_audit_to_miss(sandbox, &elf, *stores.get(1).context("no second store")?)?;
    }
    Ok(())
}

fn disasm_shows_origins_and_source_lines(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build(SORT, "sort")?;
    let listing = sandbox.run("disasm sort")?.stdout;
    let code = Disassembly::of(sandbox, "sort")?;
    for (function, mnemonic, remark, end) in [
        ("compare", "lw", "# program, encoded, ", "subjects/sort.c:6"),
        ("smallest", "sw", "# frame, encoded, ", "subjects/sort.c:9"),
        ("qsort", "sw", "# library, encoded", ""),
    ] {
        let address = *code.find(elf.symbol(function)?, mnemonic).first().context(function)?;
        let start = format!("{address:08x}:  {mnemonic} ");
        let line = listing.lines().find(|line| line.starts_with(&start)).context(start)?;
        ensure!(line.contains(remark) && line.ends_with(end), "in {function}: {line}");
    }
    Ok(())
}

/// The source lines of a function's instructions, by LLVM's reading.
fn source_lines(sandbox: &Sandbox, program: &str, function: &str) -> Result<BTreeSet<String>> {
    let addresses = Elf::read(sandbox.path(program))?.symbol(function)?.step_by(2);
    let input: String = addresses.map(|address| format!("{address:#x}\n")).collect();
    let symbolizer = sandbox.tool(&format!("llvm-symbolizer-22 --basenames --obj={program}"));
    let output = symbolizer.stdin(input).succeed()?;
    ensure!(output.stderr.is_empty() && !output.stdout.contains("??"), "{output}");
    Ok(output.stdout.split("\n\n").map(String::from).collect())
}

fn source_lines_survive_rewriting(sandbox: &Sandbox) -> Result<()> {
    for compiler in ["gcc", "clang"] {
        sandbox.run(&format!("{compiler} -O2 -g -c programs/parts/foreign.c"))?;
        // Relaxation may delete a line's only instruction in one of the two.
        let inputs = "programs/gcc_object.c foreign.o -Wl,--no-relax";
        sandbox.build(inputs, "plain")?;
        sandbox.build(&format!("--policy=complement {inputs}"), "protected")?;
        for function in ["foreign", "choose", "leaf"] {
            let plain = source_lines(sandbox, "plain", function)?;
            let protected = source_lines(sandbox, "protected", function)?;
            let differences: Vec<_> = plain.symmetric_difference(&protected).collect();
            ensure!(differences.is_empty(), "{compiler}'s {function} differs in {differences:?}");
        }
    }
    Ok(())
}

fn backtrace(sandbox: &Sandbox, program: &str) -> Result<Vec<String>> {
    let qemu = "qemu-system-riscv32 -M virt -bios none -display none -serial none -monitor none \
                -semihosting-config enable=on,target=native -S -gdb stdio -kernel";
    let connect = format!("target remote | exec timeout 60 {qemu} {program}");
    let commands = [
        &*connect,
        "set print address off",
        "set print frame-arguments none",
        "break compare",
        "continue",
        "backtrace",
        "kill",
    ];
    let gdb = sandbox.tool(&format!("gdb-multiarch -batch -nx {program}"));
    let output = gdb.args(commands.into_iter().flat_map(|command| ["-ex", command])).run()?;
    let frames: Vec<_> = output.stdout.lines().filter(|line| line.starts_with('#')).collect();
    let has = |name: &str| frames.iter().any(|frame| frame.contains(name));
    ensure!(has(" qsort ") && has(" main "), "expected frames of qsort and main, but {output}");
    Ok(frames.into_iter().map(String::from).collect())
}

fn a_backtrace_leads_through_the_rewritten_library(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-O2 -g subjects/sort.c", "plain")?;
    sandbox.build(SORT, "protected")?;
    let (plain, protected) = (backtrace(sandbox, "plain")?, backtrace(sandbox, "protected")?);
    ensure!(plain == protected, "{plain:#?} became {protected:#?}");
    Ok(())
}

/// The accesses outside RAM, and to either cell of `object`, seen by single steps.
fn raw_accesses(sandbox: &Sandbox, flags: &str) -> Result<Vec<String>> {
    const RAM: Range<u32> = 0x8000_0000..0x8800_0000;
    let inputs = "subjects/raw.c poke.o programs/parts/poke_assembly.S";
    let elf = sandbox.build(&format!("-O2 {flags} {inputs}"), "raw")?;
    let code = Disassembly::of(sandbox, "raw")?;
    let (object, stop) = (elf.address("object")?, elf.address("stop")?);
    let behind_object = elf.address("__memloom_distance").ok().map(|distance| object + distance);
    let mut debugger = sandbox.qemu("raw").debug()?;
    let mut registers = debugger.run_to(elf.address("start")?)?;
    let mut accesses = Vec::new();
    while registers.pc != stop {
        match code.access(registers.pc, &registers.x) {
            Some((name, address)) if address == object => accesses.push(format!("{name} object")),
            Some((name, address)) if !RAM.contains(&address) || Some(address) == behind_object => {
                accesses.push(format!("{name} {address:#x}"));
            }
            _ => {}
        }
        registers = debugger.step()?;
    }
    Ok(accesses)
}

fn one_raw_access(sandbox: &Sandbox, policy: &str) -> Result<()> {
    sandbox.run("gcc -O2 -c programs/parts/poke.c")?;
    let plain = raw_accesses(sandbox, "")?;
    let protected = raw_accesses(sandbox, &format!("--policy={policy}"))?;
    ensure!(plain.len() == 9 && plain == protected, "{plain:?} became {protected:?}");
    Ok(())
}

fn a_codec_without_branches_adds_none(sandbox: &Sandbox) -> Result<()> {
    let source = "struct { int word; char byte; } data;
        __attribute__((noinline)) int change(typeof(data) *at) { return at->word += ++at->byte; }
        int main(int count, char **) { return change(&data + count - 1) != 1; }";
    sandbox.write("change.c", source)?;
    for (policy, has_branches) in [("mask", false), ("counter", false), ("address", true)] {
        let elf = sandbox.build(&format!("-std=gnu23 -O2 --policy={policy} change.c"), "change")?;
        sandbox.qemu("change").succeed()?;
        let code = Disassembly::of(sandbox, "change")?;
        let mut instructions =
            code.0.range(elf.symbol("change")?).map(|(_, (mnemonic, _))| mnemonic);
        ensure!(instructions.any(|name| name.starts_with('b')) == has_branches, "under {policy}");
    }
    Ok(())
}

fn numbers_in_pointers_keep_no_range_checks(sandbox: &Sandbox) -> Result<()> {
    let source = "void *marker;
        int main(int count, char **words) {
          marker = (void *)MARKER;
          return words > (char **)0x7fff0000 ? !words[count - 1][0] : 1;
        }";
    sandbox.write("marker.c", source)?;
    for (marker, keeps_checks) in [("1000", false), ("0x10000000", true)] {
        let flags = format!("-O2 -DMARKER={marker} --policy=duplicate --layout=interleaved");
        sandbox.build(&format!("{flags} marker.c"), "marker")?;
        sandbox.qemu("marker").succeed()?;
        let checked = sandbox.expect_clean_audit("marker")?["exemptions"]["range-check"].as_u64();
        ensure!((checked > Some(50)) == keeps_checks, "{marker}: {checked:?} range checks");
    }
    Ok(())
}
