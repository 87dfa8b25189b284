//! Which instructions the back end may turn into calls.
//!
//! It errs towards calls. The value for one that turns out to be none is dropped after selection.

use memloom_llvm::ir::{Function, Kind, Module, Opcode, Shape, Type, Value};
use memloom_plan::Platform;

/// What a function's processor does by itself.
pub struct Hardware<'a> {
    module: &'a Module,
    is_riscv: bool,
    is_optimised: bool,
    word_bits: u64,
    /// The widths of the floating-point numbers that it has.
    float_bits: &'static [u64],
    multiplies: bool,
    has_atomics: bool,
}

impl<'a> Hardware<'a> {
    pub fn of(module: &'a Module, function: Function, platform: Platform) -> Self {
        let features = function.text_attribute("target-features").unwrap_or_default();
        let has = |names: &[&str]| features.split(',').any(|each| names.contains(&each));
        let is_riscv = platform.isa().is_some();
        let float_bits: &[u64] = match platform {
            Platform::BareRiscV(_) if has(&["+d", "+zdinx"]) => &[32, 64],
            Platform::BareRiscV(_) if has(&["+f", "+zfinx"]) => &[32],
            Platform::BareRiscV(_) => &[],
            _ if has(&["+soft-float", "-fp-armv8"]) => &[],
            _ => &[32, 64, 80],
        };
        Self {
            module,
            is_riscv,
            is_optimised: !function.has_attribute("optnone"),
            word_bits: module.bits_of(module.word_type()),
            float_bits,
            multiplies: !is_riscv || has(&["+m"]),
            has_atomics: if is_riscv {
                has(&["+a"])
            } else {
                !has(&["+outline-atomics"]) || has(&["+lse"])
            },
        }
    }

    pub fn may_call_for(&self, instruction: Value) -> bool {
        use Opcode::*;
        let has = |test: &dyn Fn(Type) -> bool| {
            let mut values = instruction.operands().into_iter().chain([instruction]);
            values.any(|value| test(value.type_of().lane_type()))
        };
        let is_float = |of: Type| of.shape() == Shape::Float;
        let is_soft =
            |of: Type| is_float(of) && !self.float_bits.contains(&self.module.bits_of(of));
        let is_wide = |of: Type| of.integer_bits().is_some_and(|it| u64::from(it) > self.word_bits);
        let by_variable = || !instruction.operands()[1].is_constant();
        match instruction.opcode() {
            Some(
                LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFCmp | LLVMFPExt | LLVMFPTrunc,
            ) => has(&is_soft),
            Some(LLVMFPToSI | LLVMFPToUI | LLVMSIToFP | LLVMUIToFP) => {
                has(&is_soft) || has(&is_wide)
            }
            Some(LLVMSDiv | LLVMUDiv | LLVMSRem | LLVMURem) => !self.multiplies || has(&is_wide),
            Some(LLVMMul) => !self.multiplies,
            Some(LLVMShl | LLVMLShr | LLVMAShr) => {
                let is_small =
                    instruction.block().is_some_and(|it| it.function().has_attribute("minsize"));
                is_small && has(&is_wide) && by_variable()
            }
            Some(LLVMAtomicRMW | LLVMAtomicCmpXchg) => {
                !self.has_atomics || has(&is_wide) || has(&is_soft)
            }
            Some(LLVMLoad | LLVMStore) => {
                instruction.is_atomic() && (self.is_riscv && !self.has_atomics || has(&is_wide))
            }
            Some(LLVMFRem | LLVMResume) => true,
            Some(LLVMCall) => {
                let Some(callee) = instruction.called_function() else { return false };
                let name = callee.value().name();
                match name.split('.').nth(1).unwrap_or_default() {
                    "memcpy" | "memmove" | "memset" => {
                        !name.contains(".inline") && !self.is_short(instruction)
                    }
                    "fabs" | "copysign" | "is" | "fake" | "masked" | "memloom" => false,
                    "fmuladd" | "sqrt" | "minnum" | "maxnum" => has(&is_soft),
                    "umul" | "smul" | "ctpop" | "ctlz" | "cttz" => !self.multiplies,
                    "clear_cache" => true,
                    _ => has(&is_float),
                }
            }
            _ => false,
        }
    }

    /// Every back end has four stores to spare for a copy or a fill.
    fn is_short(&self, copy: Value) -> bool {
        let arguments = copy.arguments();
        let pointers = (0..2).filter(|&index| arguments[index].type_of().is_pointer());
        let alignment = pointers.map(|index| copy.argument_alignment(index)).min().unwrap_or(1);
        let store = if self.is_riscv { alignment.min(self.word_bits / 8) } else { 8 };
        let fits = |bytes: u64| bytes / store + u64::from((bytes % store).count_ones()) <= 4;
        self.is_optimised && matches!(arguments[2].kind(), Kind::Integer(bytes) if fits(bytes))
    }
}
