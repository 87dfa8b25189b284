//! Which bytes of which window a pointer names, and what each use of it is.
//!
//! A pointer derives from a root by offsets, phis and selects. Its offset must be a constant, or one
//! of several constants that branches choose among. Whatever is not understood is a [`Problem`], so
//! the analysis errs towards refusal.

use super::refusal::{Cause, Problem};
use super::roots::Roots;
use memloom_llvm::ir::{Function, Kind, Module, Opcode, Shape, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

const MOST_CHOICES: usize = 4096;
/// Keeps the recursion within the stack. Pointers are visited in order, so only numbers get there.
const MOST_DEPTH: u32 = 500;

/// The values that a number, or a pointer's offset in a window, can have. Never empty.
type Choices = BTreeSet<i64>;

pub enum Access<'a> {
    Load {
        from: Value<'a>,
    },
    Store {
        to: Value<'a>,
        value: Value<'a>,
    },
    Copy {
        to: Value<'a>,
        from: Value<'a>,
        size: Value<'a>,
    },
    Fill {
        to: Value<'a>,
        byte: Value<'a>,
        size: Value<'a>,
    },
    /// As `memcmp` does.
    Compare {
        first: Value<'a>,
        second: Value<'a>,
        size: Value<'a>,
    },
    /// A pointer as a number that is only subtracted from another of the same window.
    Distance {
        to: Value<'a>,
    },
    /// It tells the optimiser or the cache something about memory.
    Hint,
}

pub struct Places<'a> {
    module: &'a Module,
    /// The bank of each pointer that may be into a window.
    derived: FxHashMap<Value<'a>, usize>,
    known: FxHashMap<Value<'a>, Result<Choices, Cause>>,
    pub accesses: Vec<(Value<'a>, Access<'a>)>,
    pub problems: Vec<Problem<'a>>,
}

/// What a phi, a select or a freeze may give.
pub fn alternatives(value: Value<'_>) -> Option<Vec<Value<'_>>> {
    match value.opcode()? {
        Opcode::LLVMPHI | Opcode::LLVMFreeze => Some(value.operands()),
        Opcode::LLVMSelect => Some(value.operands().split_off(1)),
        _ => None,
    }
}

fn derives(value: Value) -> bool {
    value.type_of().is_pointer()
        && (value.opcode() == Some(Opcode::LLVMGetElementPtr) || alternatives(value).is_some())
}

fn signed(number: i64, of: Value) -> i64 {
    let unused = 64 - of.type_of().integer_bits().unwrap_or(64).min(64);
    number << unused >> unused
}

impl<'a> Access<'a> {
    pub fn of(instruction: Value<'a>) -> Option<Self> {
        match (instruction.opcode()?, &instruction.operands()[..]) {
            (Opcode::LLVMLoad, &[from]) => return Some(Self::Load { from }),
            (Opcode::LLVMStore, &[value, to]) => return Some(Self::Store { to, value }),
            (Opcode::LLVMPtrToInt, &[to]) => return Some(Self::Distance { to }),
            (Opcode::LLVMCall, _) => {}
            _ => return None,
        }
        let name = instruction.called_function()?.value().name();
        let intrinsic = name.strip_prefix("llvm.").filter(|rest| !rest.contains(".element."));
        // Under -ffreestanding they stay calls, and _FORTIFY_SOURCE has its own.
        let name = name.strip_prefix("__").and_then(|it| it.strip_suffix("_chk")).unwrap_or(&name);
        let name = intrinsic.and_then(|rest| rest.split('.').next()).unwrap_or(name);
        let is_number = |value: Value| value.type_of().integer_bits().is_some();
        match (name, &instruction.arguments()[..]) {
            ("memcpy" | "memmove", &[to, from, size, ..]) if !is_number(to) && !is_number(from) => {
                Some(Self::Copy { to, from, size })
            }
            ("memset", &[to, byte, size, ..]) if is_number(byte) => {
                Some(Self::Fill { to, byte, size })
            }
            ("memcmp" | "bcmp", &[first, second, size])
                if is_number(instruction) && !is_number(first) && !is_number(second) =>
            {
                Some(Self::Compare { first, second, size })
            }
            ("assume" | "prefetch", _) if intrinsic.is_some() => Some(Self::Hint),
            _ => None,
        }
    }

    pub fn pointers(&self) -> Vec<Value<'a>> {
        match *self {
            Self::Load { from } => vec![from],
            Self::Store { to, .. } | Self::Fill { to, .. } => vec![to],
            Self::Compare { first, second, .. } => vec![first, second],
            Self::Copy { to, from, .. } => vec![to, from],
            Self::Distance { .. } | Self::Hint => Vec::new(),
        }
    }

    /// In bytes, if it is constant.
    pub fn size(&self, module: &Module, instruction: Value) -> Option<u64> {
        let of_value = |value: Value| match value.type_of().shape() {
            Shape::Vector { is_scalable: true, .. } => None,
            _ => Some(module.store_size(value.type_of())),
        };
        match *self {
            Self::Load { .. } => of_value(instruction),
            Self::Store { value, .. } => of_value(value),
            Self::Copy { size, .. } | Self::Fill { size, .. } | Self::Compare { size, .. } => {
                match size.kind() {
                    Kind::Integer(size) => Some(size),
                    _ => None,
                }
            }
            Self::Distance { .. } | Self::Hint => Some(0),
        }
    }
}

impl<'a> Places<'a> {
    pub fn of(module: &'a Module, function: Function<'a>, roots: &Roots) -> Self {
        let mut work = roots.pointers(function);
        let mut places = Self {
            module,
            derived: work.iter().copied().collect(),
            known: work.iter().map(|&(root, _)| (root, Ok(Choices::from([0])))).collect(),
            accesses: Vec::new(),
            problems: Vec::new(),
        };
        while let Some((pointer, bank)) = work.pop() {
            for user in pointer.users().filter(|&user| derives(user)) {
                places.derived.entry(user).or_insert_with(|| {
                    work.push((user, bank));
                    bank
                });
            }
        }
        for instruction in function.instructions() {
            if places.derived.contains_key(&instruction) {
                drop(places.choices(instruction, 0));
            } else if let Err(problem) = places.examine(instruction, roots) {
                places.problems.push(problem);
            }
        }
        places
    }

    pub fn bank(&self, pointer: Value<'a>) -> Option<usize> {
        self.derived.get(&pointer).copied()
    }

    /// Of a pointer through which a window is accessed without a problem, in rising order.
    pub fn offsets(&self, pointer: Value<'a>) -> Vec<u64> {
        let choices = self.known.get(&pointer).and_then(|known| known.as_ref().ok());
        choices.into_iter().flatten().map(|&offset| offset as u64).collect()
    }

    fn examine(&mut self, at: Value<'a>, roots: &Roots) -> Result<(), Problem<'a>> {
        let problem = |culprit, bank, cause| Problem { at, culprit, bank, cause };
        let expected = at.final_callee().and_then(|callee| roots.of(callee));
        let expected = expected.map_or(&[][..], |uses| &uses.parameters);
        let access = Access::of(at);
        let mut is_to_window = false;
        for (position, operand) in at.operands().into_iter().enumerate() {
            let wanted = expected.iter().find(|it| it.0 == position).map(|it| it.1);
            let Some(bank) = self.bank(operand) else {
                let own = at.block().and_then(|block| roots.of(block.function()));
                match wanted.filter(|&wanted| own.is_some_and(|own| own.receives(wanted))) {
                    Some(wanted) if !matches!(operand.kind(), Kind::Integer(0)) => {
                        return Err(problem(operand, wanted, Cause::OtherArgument));
                    }
                    _ => continue,
                }
            };
            let problem = |cause| problem(operand, bank, cause);
            match (&access, wanted) {
                _ if at.is_atomic() => return Err(problem(Cause::Atomic)),
                (Some(Access::Store { .. }), _) if position == 0 => {
                    return Err(problem(Cause::Escapes));
                }
                (Some(Access::Hint), _) => is_to_window = true,
                (Some(Access::Distance { .. }), _) => {
                    if !at.users().all(|user| self.is_difference(user, bank)) {
                        return Err(problem(Cause::Escapes));
                    }
                    self.choices(operand, 0).map_err(problem)?;
                    is_to_window = true;
                }
                (Some(access), _) => {
                    let offsets = self.choices(operand, 0).map_err(problem)?;
                    let size = access.size(self.module, at);
                    let size =
                        size.ok_or(Problem { culprit: at, ..problem(Cause::VariableSize) })?;
                    let room = i128::from(roots.banks[bank].bytes()) - i128::from(size);
                    if let Some(&offset) = offsets.iter().find(|&&it| it < 0 || room < it.into()) {
                        return Err(problem(Cause::Outside { offset, size }));
                    }
                    is_to_window = true;
                }
                (None, Some(wanted)) if wanted != bank => {
                    return Err(problem(Cause::OtherBank(wanted)));
                }
                (None, Some(_)) => {
                    let offsets = self.choices(operand, 0).map_err(problem)?;
                    if let Some(&offset) = offsets.iter().find(|&&offset| offset != 0) {
                        return Err(problem(Cause::NotItsStart(offset)));
                    }
                }
                // It compares what the caller passed, as in the plain build.
                (None, None) if matches!(at.kind(), Kind::Comparison) => {}
                (None, None) => return Err(problem(Cause::Escapes)),
            }
        }
        self.accesses.extend(access.filter(|_| is_to_window).map(|access| (at, access)));
        Ok(())
    }

    fn is_difference(&self, value: Value<'a>, bank: usize) -> bool {
        let is_own = |it: &Value<'a>| matches!(Access::of(*it), Some(Access::Distance { to }) if self.bank(to) == Some(bank));
        value.opcode() == Some(Opcode::LLVMSub) && value.operands().iter().all(is_own)
    }

    fn choices(&mut self, value: Value<'a>, depth: u32) -> Result<Choices, Cause> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        // What depends on itself is a counter.
        self.known.insert(value, Err(Cause::VariableOffset));
        let mut found = Err(Cause::VariableOffset);
        if depth < MOST_DEPTH {
            found = self.compute(value, depth + 1);
        }
        self.known.insert(value, found.clone());
        found
    }

    fn compute(&mut self, value: Value<'a>, depth: u32) -> Result<Choices, Cause> {
        let operands = value.operands();
        let found = if let Kind::Integer(number) = value.kind() {
            Choices::from([number as i64])
        } else if alternatives(value).is_some() {
            self.union(value, depth)?
        } else if let Some(offset) = value.offset() {
            let base = self.choices(operands[0], depth)?;
            let mut sums = combine(&base, &[offset.constant].into(), i64::wrapping_add)?;
            for (index, scale) in offset.terms {
                let add = |sum: i64, index: i64| sum.wrapping_add(index.wrapping_mul(scale));
                sums = combine(&sums, &self.choices(index, depth)?, add)?;
            }
            sums
        } else {
            let operation: fn(i64, i64) -> i64 = match value.opcode() {
                _ if value.type_of().integer_bits().is_none_or(|bits| bits > 64) => {
                    return Err(Cause::VariableOffset);
                }
                Some(Opcode::LLVMSExt | Opcode::LLVMTrunc) => |number, _| number,
                Some(Opcode::LLVMZExt) => |number, mask| number & mask,
                Some(Opcode::LLVMAdd) => i64::wrapping_add,
                Some(Opcode::LLVMSub) => i64::wrapping_sub,
                Some(Opcode::LLVMMul) => i64::wrapping_mul,
                Some(Opcode::LLVMShl) => |number, places| number.wrapping_shl(places as u32),
                _ => return Err(Cause::VariableOffset),
            };
            let first = self.choices(operands[0], depth)?;
            let second = match operands.get(1) {
                Some(&second) => self.choices(second, depth)?,
                None => {
                    let bits = operands[0].type_of().integer_bits().unwrap_or(64).min(64);
                    Choices::from([(u64::MAX >> (64 - bits)) as i64])
                }
            };
            combine(&first, &second, operation)?
        };
        let width =
            if value.type_of().is_pointer() { self.module.word_type().zero() } else { value };
        Ok(found.into_iter().map(|number| signed(number, width)).collect())
    }

    /// Phis may form a cycle that only passes values around.
    fn union(&mut self, start: Value<'a>, depth: u32) -> Result<Choices, Cause> {
        let (mut work, mut seen) = (vec![start], FxHashSet::from_iter([start]));
        let mut all = Choices::new();
        while let Some(value) = work.pop() {
            if let Some(more) = alternatives(value) {
                // A frozen undefined value is one that the program may use.
                let may_be_undefined = value.opcode() != Some(Opcode::LLVMFreeze);
                let more = more.into_iter().filter(|it| !(may_be_undefined && it.is_undefined()));
                work.extend(more.filter(|&it| seen.insert(it)));
                continue;
            }
            match (self.bank(start), self.bank(value)) {
                (Some(_), None) => return Err(Cause::Uncertain),
                (Some(own), Some(other)) if own != other => {
                    return Err(Cause::EitherWindow([own, other]));
                }
                _ => all.extend(self.choices(value, depth)?),
            }
        }
        Some(all).filter(|all| (1..=MOST_CHOICES).contains(&all.len())).ok_or(Cause::VariableOffset)
    }
}

fn combine(
    first: &Choices,
    second: &Choices,
    operation: impl Fn(i64, i64) -> i64,
) -> Result<Choices, Cause> {
    if first.len() * second.len() > MOST_CHOICES {
        return Err(Cause::VariableOffset);
    }
    let pairs = first.iter().flat_map(|&a| second.iter().map(move |&b| (a, b)));
    Ok(pairs.map(|(a, b)| operation(a, b)).collect())
}
