//! Lets the emulator live beside the program's own trap handlers.
//!
//! A handler may be what `mtvec` points to, so it first offers its trap to the emulator. And an
//! instruction that is emulated inside a handler overwrites `mepc` and its fellows, so they are
//! brought back wherever compiled code depends on them.

use memloom_llvm::ir::{Function, InlineAssembly, Module, Opcode, Value};
use memloom_llvm::machine;
use memloom_records::instructions::{TRAP_FILTER, TRAP_RESTORE};

const KEEP: &str = "__memloom_keep_trap_state";
const INSTALL: &str = "__memloom_install_trap_handler";
const ORDERED: &str = "memloom-orders-traps";
const TRAP_REGISTERS: [(&str, u64); 4] =
    [("mepc", 0x341), ("mcause", 0x342), ("mtval", 0x343), ("mbadaddr", 0x343)];
const STATUS: [(&str, u64); 1] = [("mstatus", 0x300)];

fn is_handler(function: Function) -> bool {
    let mode = function.text_attribute("interrupt");
    mode.is_some_and(|mode| mode != "supervisor" && mode != "rnmi")
        && !function.has_attribute("naked")
}

/// Whether inline assembly names one of these registers, in any way that a CSR can be named.
fn names(call: Value, registers: &[(&str, u64)]) -> bool {
    let Some([text, _]) = call.called_assembly() else { return false };
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
    let numbers = words.iter().filter_map(|word| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    });
    let mut numbers =
        numbers.chain(call.arguments().into_iter().filter_map(Value::as_small_integer));
    words.contains(&"mret")
        || words.iter().any(|word| word.starts_with("csr"))
            && (registers.iter().any(|(name, _)| words.contains(name))
                || numbers.any(|number| registers.iter().any(|&(_, known)| known == number)))
}

fn call_before(module: &Module, place: Value, routine: &str) {
    let assembly = InlineAssembly {
        text: &format!("call {routine}"),
        constraints: "~{x1},~{x5},~{x6}",
        has_side_effects: true,
    };
    module.build_before(place).assembly(assembly, module.void_type(), &[]);
}

pub fn guard(module: &Module) {
    for function in module.functions().filter(|&function| super::is_program_code(function)) {
        let all: Vec<Value> = function.instructions().collect();
        // Start-up code of the program's own may run no constructors.
        if function.value().name() == "main" {
            let first = all.iter().find(|each| each.opcode() != Some(Opcode::LLVMAlloca));
            first.inspect(|&&first| call_before(module, first, INSTALL));
            function.set_text_attribute(ORDERED, "");
        }
        let is_handler = is_handler(function);
        if !is_handler && !all.iter().any(|&each| names(each, &TRAP_REGISTERS)) {
            continue;
        }
        function.set_text_attribute(ORDERED, "");
        for each in all {
            if names(each, &TRAP_REGISTERS) || names(each, &STATUS) {
                call_before(module, each, TRAP_RESTORE);
                each.next().inspect(|&next| call_before(module, next, KEEP));
            } else if is_handler && each.opcode() == Some(Opcode::LLVMRet) {
                call_before(module, each, TRAP_RESTORE);
            }
        }
    }
}

/// Whether an instruction here must stay on its side of what [`guard`] has added.
pub fn needs_order(place: Value) -> bool {
    place.block().is_some_and(|block| block.function().text_attribute(ORDERED).is_some())
}

/// Ahead of the prologue, where every register is still the trapped code's.
pub fn filter(function: &machine::Function) -> Result<(), String> {
    let Some(&entry) = function.blocks().first().filter(|_| is_handler(function.ir())) else {
        return Ok(());
    };
    let width = if function.architecture() == "riscv64" { 'd' } else { 'w' };
    let text = format!(
        "addi sp, sp, -16\ns{width} t0, 0(sp)\ncall t0, {TRAP_FILTER}\nl{width} t0, 0(sp)\naddi sp, sp, 16"
    );
    entry.insert_assembly(entry.instructions().first().copied(), &text, true);
    Ok(())
}
