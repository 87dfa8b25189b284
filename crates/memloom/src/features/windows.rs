//! Register windows: reads the banks that the policies declare.

use super::{Additions, Feature};
use anyhow::{Context, Result, bail, ensure};
use memloom_plan::instructions::{Instruction, Type};
use memloom_plan::windows::{Bank, Registers, Storage, Windows};
use memloom_plan::{Declaration, Plan, Platform};
use memloom_records::instructions::{Memory, Operand};
use std::collections::HashMap;

/// The CSRs whose numbers start with two ones are read-only.
const WRITABLE_CSRS: u64 = 0xc00;
const MOST_REGISTERS: u64 = 2048;
const CSR_EMULATOR: &str = include_str!("../../runtime/emulator/csrs.c");

type Reader = fn(&Declaration, &Plan, u32) -> Result<Bank>;
const KINDS: [(&str, Reader); 3] = [
    ("bank of CSRs", of_csrs),
    ("bank of instructions", of_instructions),
    ("bank of registers", of_registers),
];

#[derive(Default)]
pub struct Options {}

impl Feature for Options {
    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        // Even without a bank, so that a window is then an error and not memory.
        additions.for_clang.push("-D__ML_WINDOWS".to_owned());
        let mut banks: Vec<Bank> = Vec::new();
        let mut takers: HashMap<String, String> = HashMap::new();
        for (kind, read) in KINDS {
            for (_, declaration) in plan.declarations(kind) {
                let (name, place) = (declaration.text(0).unwrap_or_default(), &declaration.place);
                let mut add = || {
                    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
                    ensure!(
                        !name.is_empty() && name.chars().all(is_allowed),
                        "a name has only letters, digits, `_`, `-` and `.`"
                    );
                    ensure!(banks.iter().all(|it| it.name != name), "it is declared twice");
                    let bytes = declaration.number(1).filter(|it| [1, 2, 4, 8].contains(it));
                    let bytes = bytes.context("a register has 1, 2, 4 or 8 bytes")?;
                    let bank = Bank { name: name.into(), ..read(declaration, plan, bytes as u32)? };
                    for part in parts(&bank) {
                        if let Some(other) = takers.insert(part.clone(), name.to_owned()) {
                            bail!("{part} is already in the bank `{other}`");
                        }
                    }
                    banks.push(bank);
                    Ok(())
                };
                add().with_context(|| format!("{place}: bank `{name}`"))?;
            }
        }
        emulate_csrs(&banks, plan, additions);
        plan.windows = (!banks.is_empty()).then_some(Windows { banks });
        Ok(())
    }
}

pub fn check_is_in_no_bank(plan: &Plan, context_register: &str) -> Result<()> {
    for bank in plan.windows.iter().flat_map(|windows| &windows.banks) {
        let mut registers = bank.registers().into_iter().flat_map(|it| &it.spellings);
        ensure!(
            registers.all(|register| register != context_register),
            "{context_register} cannot be both the context register and in the bank `{}`",
            bank.name
        );
    }
    Ok(())
}

/// Custom instructions need nothing more: their functions say what they do.
fn emulate_csrs(banks: &[Bank], plan: &mut Plan, additions: &mut Additions) {
    let listed = |bank: &Bank| match bank.storage {
        Storage::Csrs { first } => Some(format!(" BANK({first}u, {}u)", bank.cell_count)),
        _ => None,
    };
    let list: String = banks.iter().filter_map(listed).collect();
    if !list.is_empty() && !additions.omits_emulator {
        additions
            .sources
            .push(("csrs.c".to_owned(), format!("#define BANKS{list}\n{CSR_EMULATOR}")));
        super::instructions::add_emulator(plan, additions);
    }
}

/// What it shares with no other bank.
fn parts(bank: &Bank) -> Vec<String> {
    match &bank.storage {
        Storage::Csrs { first } => {
            (0..bank.cell_count).map(|cell| format!("CSR {:#x}", first + cell)).collect()
        }
        Storage::Instructions(pairs) => {
            pairs.iter().flatten().map(|name| format!("the instruction `{name}`")).collect()
        }
        Storage::Registers(registers) => {
            registers.spellings.iter().map(|name| format!("the register {name}")).collect()
        }
    }
}

/// The number of cells and their size, for a bank that RISC-V's integer registers read and write.
fn cells(declaration: &Declaration, plan: &Plan, bytes: u32) -> Result<(u32, u32)> {
    let isa = plan.platform.isa().context("CSRs and custom instructions need RISC-V")?;
    let count = declaration.number(2).filter(|count| (1..=MOST_REGISTERS).contains(count));
    let count = count.with_context(|| format!("a bank has 1 to {MOST_REGISTERS} registers"))?;
    let cell_bytes = bytes.min(isa.xlen.bytes().into());
    Ok((count as u32 * (bytes / cell_bytes), cell_bytes))
}

fn of_csrs(declaration: &Declaration, plan: &Plan, bytes: u32) -> Result<Bank> {
    let (cell_count, cell_bytes) = cells(declaration, plan, bytes)?;
    let fits = |first: &u64| first.saturating_add(cell_count.into()) <= WRITABLE_CSRS;
    let first = declaration.number(3).filter(fits).with_context(|| {
        format!("its CSRs must lie below {WRITABLE_CSRS:#x}, where the read-only ones start")
    })?;
    let storage = Storage::Csrs { first: first as u32 };
    Ok(Bank { name: String::new(), cell_count, cell_bytes, storage })
}

fn of_instructions(declaration: &Declaration, plan: &Plan, bytes: u32) -> Result<Bank> {
    let (cell_count, cell_bytes) = cells(declaration, plan, bytes)?;
    let halves = bytes / cell_bytes;
    let names: Vec<&str> =
        declaration.text(3).unwrap_or_default().split(',').map(str::trim).collect();
    ensure!(
        names.len() as u32 == 2 * halves,
        "it needs an instruction that reads and one that writes{}",
        if halves == 1 {
            ""
        } else {
            ", for the low half of a register and then for the high half"
        }
    );
    let is_wide_enough =
        |of: Type| matches!(of, Type::Integer { bits, .. } if bits >= 8 * cell_bytes);
    for (&name, writes) in names.iter().zip([false, true].into_iter().cycle()) {
        let found = plan.instructions.as_ref().and_then(|all| all.named(name));
        let Instruction { declared, meaning, .. } =
            found.with_context(|| format!("no ML_INSTRUCTION declares `{name}`"))?;
        let bits = match (&meaning.parameters[..], meaning.result, &declared.operands[..]) {
            (&[Type::Integer { bits, .. }], Some(value), _) if !writes && is_wide_enough(value) => {
                bits
            }
            (&[value, Type::Integer { bits, .. }], _, [Operand::Register(_), _])
                if writes && is_wide_enough(value) =>
            {
                bits
            }
            _ if writes => {
                bail!("`{name}` must take {cell_bytes} bytes and then a register's number")
            }
            _ => bail!("`{name}` must take a register's number and return {cell_bytes} bytes"),
        };
        let last = i64::from(cell_count / halves - 1);
        let is_too_narrow = matches!(declared.operands.last(), Some(Operand::Immediate(field)) if !field.range().contains(&last));
        ensure!(
            !is_too_narrow && last < 1 << (bits.min(32) - 1),
            "`{name}` cannot name register {last}"
        );
        ensure!(declared.memory == Memory::None, "`{name}` reaches memory");
    }
    let pairs = names.as_chunks().0.iter().map(|pair| pair.map(str::to_owned));
    let storage = Storage::Instructions(pairs.collect());
    Ok(Bank { name: String::new(), cell_count, cell_bytes, storage })
}

/// The registers of one kind that a bank may take: those that calls preserve, but for the frame
/// pointer and the base pointer.
struct File {
    /// Each one's number, and its spellings with the usual one first.
    registers: Vec<(u32, Vec<String>)>,
    most_bytes: u64,
    are_floating_point: bool,
    constraint: &'static str,
    /// For 4 bytes and for 8: what LLVM writes before and behind a number, and its class.
    in_llvm: [[&'static str; 3]; 2],
}

fn files(platform: Platform, saved_float_bytes: u64) -> Result<[File; 2]> {
    let spelled = |numbers: std::ops::RangeInclusive<u32>, letters: [&str; 2]| {
        numbers.map(|it| (it, letters.map(|letter| format!("{letter}{it}")).into())).collect()
    };
    let saved = |first: u32, [usual, other]: [&str; 2]| {
        let register = |saved: u32| {
            let number = saved + if saved < 2 { 8 } else { 16 };
            (number, vec![format!("{usual}{saved}"), format!("{other}{number}")])
        };
        (first..12).map(register).collect()
    };
    let integers = |registers, most_bytes, in_llvm| File {
        registers,
        most_bytes,
        are_floating_point: false,
        constraint: "r",
        in_llvm,
    };
    let floats = |registers, constraint, in_llvm| File {
        registers,
        most_bytes: saved_float_bytes,
        are_floating_point: true,
        constraint,
        in_llvm,
    };
    Ok(match platform {
        Platform::BareRiscV(isa) if isa.is_embedded => bail!("RV32E has no register to spare"),
        Platform::BareRiscV(isa) => [
            integers(saved(2, ["s", "x"]), isa.xlen.bytes().into(), [["X", "", "GPR"]; 2]),
            floats(saved(0, ["fs", "f"]), "f", [["F", "_F", "FPR32"], ["F", "_D", "FPR64"]]),
        ],
        Platform::LinuxAArch64 => [
            integers(spelled(20..=28, ["x", "w"]), 8, [["W", "", "GPR32"], ["X", "", "GPR64"]]),
            floats(spelled(8..=15, ["d", "s"]), "w", [["S", "", "FPR32"], ["D", "", "FPR64"]]),
        ],
        Platform::LinuxX86_64 => bail!("ordinary registers need RISC-V or AArch64"),
    })
}

fn of_registers(declaration: &Declaration, plan: &Plan, bytes: u32) -> Result<Bank> {
    let files = files(plan.platform, declaration.number(2).unwrap_or_default())?;
    let given = (3..declaration.fields.len()).map(|index| declaration.text(index).unwrap_or("?"));
    let find = |name: &str| {
        let has_name = |(_, spellings): &&(u32, Vec<String>)| spellings.iter().any(|it| it == name);
        let found =
            files.iter().find_map(|file| Some((file, file.registers.iter().find(has_name)?)));
        found.with_context(|| {
            let [integers, floats] = files.each_ref().map(|file| {
                let ends = [0, file.registers.len() - 1].map(|at| &*file.registers[at].1[0]);
                ends.join(" to ")
            });
            format!(
                "`{name}` is not among the registers that calls preserve and frames leave free: {integers}, and {floats}"
            )
        })
    };
    let found = given.map(find).collect::<Result<Vec<_>>>()?;
    let &(file, _) = found.first().context("it has no register")?;
    ensure!(
        found.iter().all(|(other, _)| other.are_floating_point == file.are_floating_point),
        "it mixes integer and floating-point registers"
    );
    ensure!(bytes >= 4, "an ordinary register holds 4 or 8 bytes");
    ensure!(
        u64::from(bytes) <= file.most_bytes,
        "with this -mabi, calls preserve {} bytes of such a register, not {bytes}",
        file.most_bytes
    );
    let [before, behind, class] = file.in_llvm[usize::from(bytes == 8)];
    let registers = Registers {
        names: found.iter().map(|(_, (number, _))| format!("{before}{number}{behind}")).collect(),
        spellings: found.iter().map(|(_, (_, spellings))| spellings[0].clone()).collect(),
        class: class.to_owned(),
        constraint: file.constraint.to_owned(),
        are_floating_point: file.are_floating_point,
    };
    let (cell_count, storage) = (found.len() as u32, Storage::Registers(registers));
    Ok(Bank { name: String::new(), cell_count, cell_bytes: bytes, storage })
}
