//! Joins each declared encoding to its meaning, and adds the builtins, the records and the emulator.

mod declaration;
mod generated;

use super::{Additions, Feature, Value};
use anyhow::{Context, Result, bail, ensure};
use memloom_plan::instructions::{DECLARATION, Instruction, MEANINGS, Meaning};
use memloom_plan::{Plan, Policy};
use memloom_records::instructions::Memory;
use memloom_riscv::{Isa, custom};

/// Their prototypes reach clang as one argument, whose length the system limits.
const MOST_INSTRUCTIONS: usize = 256;
const EMULATOR: [(&str, &str); 2] = [
    ("trap.S", include_str!("../../../runtime/emulator/trap.S")),
    ("emulate.c", include_str!("../../../runtime/emulator/emulate.c")),
];

#[derive(Default)]
pub struct Options {
    omits_emulator: bool,
}

impl Feature for Options {
    fn help(&self) -> &'static str {
        "      --no-emulation              The core has the custom instructions, so leave out their trap handler\n"
    }

    fn take(&mut self, option: &str, _value: Value) -> Result<bool> {
        let is_own = option == "--no-emulation";
        self.omits_emulator |= is_own;
        Ok(is_own)
    }

    fn plan(&self, plan: &mut Plan, additions: &mut Additions) -> Result<()> {
        additions.omits_emulator = self.omits_emulator;
        let Some((policy, _)) = plan.declarations(DECLARATION).next() else { return Ok(()) };
        let isa = plan.platform.isa().with_context(|| {
            format!("policy {}: custom instructions are only for RISC-V", policy.name)
        })?;
        ensure!(
            plan.declarations(DECLARATION).count() <= MOST_INSTRUCTIONS,
            "a build may declare at most {MOST_INSTRUCTIONS} instructions"
        );
        let mut all = Vec::new();
        for policy in &plan.policies {
            for instruction in instructions_of(policy, isa)? {
                check(&instruction, &all, plan).with_context(|| {
                    format!("{}: instruction `{}`", instruction.place, instruction.declared.name)
                })?;
                all.push(instruction);
            }
        }
        for (_, declaration) in plan.declarations("never fuse") {
            let name = declaration.text(0).unwrap_or_default();
            let instruction = all.iter_mut().find(|each| each.function == name);
            let instruction = instruction
                .with_context(|| format!("{}: `{name}` is no instruction", declaration.place))?;
            instruction.meaning.pattern = Err("its policy says ML_NEVER_FUSE".to_owned());
        }
        additions.for_clang.extend(generated::builtins(&all));
        additions.sources.push(("instruction-records.s".to_owned(), generated::records(&all)));
        if !self.omits_emulator {
            additions.sources.push(("instructions.c".to_owned(), generated::emulation(&all)));
        }
        plan.instructions.get_or_insert_default().all = all;
        add_emulator(plan, additions);
        Ok(())
    }
}

/// Gives the program the illegal-instruction handler, unless it has it or `--no-emulation` says not
/// to. For a word that no policy declares, the handler asks any
/// `int __memloom_emulate_more(uint32_t word, ml_word x[32])`.
pub fn add_emulator(plan: &mut Plan, additions: &mut Additions) {
    if !additions.omits_emulator {
        let instructions = plan.instructions.get_or_insert_default();
        if !std::mem::replace(&mut instructions.is_emulated, true) {
            additions.sources.extend(EMULATOR.map(|(name, text)| (name.into(), text.into())));
            additions.for_clang.push("-D__ML_EMULATED".to_owned());
            additions.convention.push_str("emulated");
        }
    }
}

fn instructions_of(policy: &Policy, isa: Isa) -> Result<Vec<Instruction>> {
    let declarations = policy.declarations.iter().filter(|each| each.kind == DECLARATION);
    if declarations.clone().next().is_none() {
        return Ok(Vec::new());
    }
    let file = policy.directory.join(MEANINGS);
    let meanings: Vec<Meaning> = serde_json::from_slice(&crate::read(&file)?)
        .with_context(|| format!("{} is damaged", file.display()))?;
    declarations
        .zip(meanings)
        .map(|(each, meaning)| declaration::join(each, meaning, isa))
        .collect()
}

fn check(new: &Instruction, earlier: &[Instruction], plan: &Plan) -> Result<()> {
    let encoding = |each: &Instruction| (each.declared.mask, each.declared.bits);
    if let Some(op) = custom::standard_overlap(encoding(new), new.isa.xlen) {
        bail!(
            "its encoding overlaps the standard instruction `{}`; the opcodes 0x0b, 0x2b, 0x5b and 0x7b are free",
            op.mnemonic()
        );
    }
    for other in earlier {
        let Instruction { declared, place, .. } = other;
        ensure!(
            declared.name != new.declared.name && other.function != new.function,
            "it is already declared at {place}"
        );
        ensure!(
            !custom::overlap(encoding(new), encoding(other)),
            "its encoding overlaps that of `{}` at {place}: {:#010x} would be both",
            declared.name,
            declared.bits | new.declared.bits
        );
    }
    ensure!(
        plan.encoding.is_none() || new.declared.memory == Memory::None,
        "it cannot be combined with encoded memory, since it would reach memory without the codec"
    );
    let has_hook = |policy: &&Policy| policy.defines("ml_on_load") || policy.defines("ml_on_store");
    if let Some(policy) = plan.policies.iter().find(has_hook) {
        ensure!(
            new.declared.memory != Memory::Elsewhere,
            "it cannot be combined with the hooks of {}, which see an instruction only if it always reaches just one place: rs1 plus its offset",
            policy.name
        );
    }
    Ok(())
}
