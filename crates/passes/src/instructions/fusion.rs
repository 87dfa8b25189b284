//! Replaces what matches an instruction's pattern, where that is legal, and says why elsewhere not.
//!
//! The instruction takes the place of the last operation. So only a load moves, and only forwards.

use super::emit::{Extension, emit_extending, fit, type_in};
use super::matching::{Match, Matcher};
use super::pattern::{self, operation};
use super::traps::needs_order;
use memloom_llvm::ir::{Aliases, Module, Opcode, Remark, Shape, Value};
use memloom_plan::instructions::{Instruction, Instructions, Operator, Pattern, Returned};
use memloom_records::instructions::Operand;
use std::cmp::Reverse;
use std::iter::successors;

/// How many instructions a load moves at most, which keeps the time linear.
const LONGEST_MOVE: usize = 500;
/// How deep two computations of one address are compared.
const DEEPEST_COMPARISON: u32 = 6;

pub fn run(module: &mut Module, instructions: &Instructions) {
    let all = instructions.all.iter();
    let mut patterns: Vec<_> =
        all.filter_map(|each| Some((each, each.meaning.pattern.as_ref().ok()?))).collect();
    patterns.sort_by_key(|(_, pattern)| Reverse(pattern::size(pattern)));
    explain_unfusable(module, instructions);
    if patterns.is_empty() {
        return;
    }
    module.each_with_aliases(super::is_program_code, |module, aliases| {
        let roots: Vec<Value> = aliases.function().instructions().collect();
        let fuser = Fuser { module, aliases };
        let mut remarks = Vec::new();
        // From the end, so that the largest piece is tried first.
        for root in roots.into_iter().rev().filter(|root| root.block().is_some()) {
            let earlier = remarks.len();
            for &(instruction, pattern) in &patterns {
                let name = &instruction.declared.name;
                match fuser.fuse(instruction, pattern, root) {
                    Ok(call) => {
                        remarks.truncate(earlier);
                        remarks.push((call, false, format!("fused into `{name}`")));
                        break;
                    }
                    Err(Some(why)) => {
                        remarks.push((root, true, format!("not fused into `{name}`: {why}")))
                    }
                    Err(None) => {}
                }
            }
        }
        remarks.retain(|(at, ..)| at.block().is_some());
        remarks.sort_by_cached_key(|(at, ..)| {
            at.locations().first().map(|it| (it.file, it.line, it.column))
        });
        remarks.iter().for_each(|(at, is_missed, message)| remark(*at, *is_missed, message));
    });
}

fn remark(at: Value, is_missed: bool, message: &str) {
    let name = if is_missed { "NotFused" } else { "Fused" };
    at.remark(Remark { pass: c"memloom-fusion", name, is_missed, message });
}

/// A remark needs a place, and the policy's lines are not in this module.
fn explain_unfusable(module: &Module, instructions: &Instructions) {
    let functions = module.functions().filter(|&function| super::is_program_code(function));
    let mut places = functions.flat_map(|function| function.instructions());
    let Some(first) = places.find(|place| !place.locations().is_empty()) else { return };
    for Instruction { declared, meaning, place, .. } in &instructions.all {
        if let Err(why) = &meaning.pattern {
            remark(first, true, &format!("`{}` ({place}) is never fused: {why}", declared.name));
        }
    }
}

struct Fuser<'a> {
    module: &'a Module,
    aliases: Aliases<'a>,
}

/// A match that may be replaced.
struct Fusion<'a> {
    arguments: Vec<Value<'a>>,
    /// What the instruction's result stands for.
    result: Option<Value<'a>>,
    covered: Vec<Value<'a>>,
}

impl<'a> Fuser<'a> {
    /// Returns the instruction. The error has the first obstacle, if anything matched.
    fn fuse(
        &self,
        instruction: &Instruction,
        pattern: &Pattern,
        root: Value<'a>,
    ) -> Result<Value<'a>, Option<String>> {
        // What is cut short gets its own turn, unless it is too wide for the instruction.
        if let (Pattern::Computes(term), Some((Operator::Truncate, whole))) =
            (pattern, operation(root))
            && whole[0].type_of().integer_bits() <= Some(term.bits)
            && whole[0].users().nth(1).is_some()
        {
            return Err(None);
        }
        let mut outcome = Err(None);
        let mut accept = |found| {
            match self.check(instruction, pattern, root, found) {
                Ok(fusion) => outcome = Ok(fusion),
                Err(why) if matches!(outcome, Err(None)) => outcome = Err(Some(why)),
                Err(_) => {}
            }
            outcome.is_ok()
        };
        let are_equal = |one, other| self.are_equal(one, other, DEEPEST_COMPARISON);
        let mut matcher = Matcher { are_equal: &are_equal, accept: &mut accept, steps: 0 };
        matcher.find(pattern, instruction.meaning.parameters.len(), root);
        let Fusion { arguments, result, covered } = outcome?;

        let builder = self.module.build_before(root);
        let call =
            emit_extending(&builder, instruction, &arguments, needs_order(root), Extension::Any)?;
        result.inspect(|old| old.replace_uses_with(builder.resize(call, old.type_of(), false)));
        let mut unused: Vec<Value> = covered.iter().flat_map(|each| each.operands()).collect();
        covered.into_iter().filter(|each| each.block().is_some()).for_each(Value::erase);
        while let Some(value) = unused.pop() {
            if (operation(value).is_some() || value.offset().is_some())
                && value.users().next().is_none()
            {
                unused.extend(value.operands());
                value.erase();
            }
        }
        Ok(call)
    }

    fn check(
        &self,
        instruction: &Instruction,
        pattern: &Pattern,
        root: Value<'a>,
        found: Match<'a>,
    ) -> Result<Fusion<'a>, String> {
        for (access, bits) in found.store.into_iter().chain(found.load) {
            check_access(access, bits)?;
        }
        let arguments = self.arguments(instruction, &found)?;
        let result = match pattern {
            Pattern::Computes(_) => Some(root),
            Pattern::Stores { returns: Some(Returned::OldValue), .. } => found.load.map(|it| it.0),
            Pattern::Stores { returns: Some(Returned::NewValue), .. } => Some(root.operands()[0]),
            Pattern::Stores { returns: None, .. } => None,
        };
        let result = result.filter(|result| found.covered.contains(result));
        for &part in found.covered.iter().filter(|&&part| part != root) {
            if part.block() != root.block() {
                return Err("its parts are in different basic blocks".to_owned());
            }
            let gets_result = |user: Value| {
                result == Some(part)
                    && (!user.comes_before(root) || user.opcode() == Some(Opcode::LLVMPHI))
            };
            let is_needed = |user| !found.covered.contains(&user) && !gets_result(user);
            if arguments.contains(&part) || part.users().any(is_needed) {
                let is_load = part.opcode() == Some(Opcode::LLVMLoad);
                let which = if is_load { "the loaded value" } else { "a value that it computes" };
                return Err(format!("{which} has another use"));
            }
        }
        if let Some((load, _)) = found.load {
            self.check_move(load, root, found.store.is_some())?;
        }
        Ok(Fusion { arguments, result, covered: found.covered })
    }

    fn arguments(
        &self,
        instruction: &Instruction,
        found: &Match<'a>,
    ) -> Result<Vec<Value<'a>>, String> {
        let (module, mut arguments) = (self.module, Vec::new());
        let parameters = instruction.declared.operands.iter().zip(&instruction.meaning.parameters);
        for ((operand, &of), &argument) in parameters.zip(&found.arguments) {
            let of = type_in(module, of);
            arguments.push(match (operand, argument) {
                (_, None) => of.zero(),
                (Operand::Immediate(field), Some(argument)) => {
                    let number = argument.value.as_small_integer();
                    let number = number.ok_or("what would be its immediate is not a constant")?;
                    let (range, unused) = (field.range(), 64 - argument.bits.min(64));
                    let fitting = fit(field, number, argument.bits).ok_or_else(|| {
                        let number = (number << unused) as i64 >> unused;
                        format!(
                            "{number} is outside its immediate's {} to {}",
                            range.start(),
                            range.end()
                        )
                    })?;
                    of.integer(fitting as u64)
                }
                (_, Some(argument)) => argument.value,
            });
        }
        Ok(arguments)
    }

    /// Whether a load gives the same value at a later place in its block.
    fn check_move(&self, load: Value<'a>, to: Value<'a>, minds_reads: bool) -> Result<(), String> {
        let between = successors(Some(load), |each| each.next()).take_while(|&each| each != to);
        for (count, other) in between.enumerate().skip(1) {
            if count > LONGEST_MOVE {
                return Err(format!("its load is more than {LONGEST_MOVE} instructions away"));
            } else if other.touches_memory() {
                let (reads, writes) = self.aliases.effect(other, load);
                if writes || reads && minds_reads {
                    let what = if other.is_call() { "a call" } else { "an access" };
                    let line =
                        other.locations().first().map(|place| place.line).filter(|&line| line != 0);
                    let line = line.map(|line| format!(", on line {line},")).unwrap_or_default();
                    return Err(format!("{what} in between{line} may alias it"));
                }
            }
        }
        Ok(())
    }

    /// Unoptimised code computes an address anew each time, from variables that it loads anew.
    fn are_equal(&self, one: Value<'a>, other: Value<'a>, depth: u32) -> bool {
        if one == other {
            return true;
        } else if depth == 0 || one.opcode() != other.opcode() || one.type_of() != other.type_of() {
            return false;
        }
        let is_alike = if let Some((first, second)) = one.offset().zip(other.offset()) {
            let scales = |terms: &[(Value, i64)]| terms.iter().map(|it| it.1).collect::<Vec<_>>();
            let mut indices = first.terms.iter().zip(&second.terms);
            return first.constant == second.constant
                && scales(&first.terms) == scales(&second.terms)
                && indices.all(|(a, b)| self.are_equal(a.0, b.0, depth - 1))
                && self.are_equal(one.operands()[0], other.operands()[0], depth - 1);
        } else if one.opcode() == Some(Opcode::LLVMLoad) {
            let (early, late) = if one.comes_before(other) { (one, other) } else { (other, one) };
            early.comes_before(late)
                && [one, other].iter().all(|load| !load.is_volatile() && !load.is_atomic())
                && self.check_move(early, late, false).is_ok()
        } else {
            operation(one).zip(operation(other)).is_some_and(|(first, second)| first.0 == second.0)
        };
        let mut operands = one.operands().into_iter().zip(other.operands());
        is_alike && operands.all(|(one, other)| self.are_equal(one, other, depth - 1))
    }
}

fn check_access(access: Value, wanted_bits: u32) -> Result<(), String> {
    let operands = access.operands();
    let value = if access.opcode() == Some(Opcode::LLVMStore) { operands[0] } else { access };
    let bits = value.type_of().integer_bits().unwrap_or(0);
    let is_ordinary = |it: &Value| it.type_of().shape() == Shape::Pointer { address_space: 0 };
    Err(match () {
        _ if bits != wanted_bits => format!("the access has {bits} bits, and not {wanted_bits}"),
        _ if access.is_volatile() => "the access is volatile".to_owned(),
        _ if access.is_atomic() => "the access is atomic".to_owned(),
        _ if !operands.last().is_some_and(is_ordinary) => "the access has a tag".to_owned(),
        _ if access.alignment() < Some(bits / 8) => "the access may be misaligned".to_owned(),
        _ => return Ok(()),
    })
}
