//! Fits a replayed path to the rules of a [`Sequence`], and drops what the call needed.

use memloom_riscv::{Format, Op, Register};
use memloom_weaver::{Instruction, Role, Sequence, Value};
use std::collections::HashMap;

pub type Template = Instruction<Op, Value, i32>;
pub type Code = Vec<(Role, Template)>;

/// Not the numbers of any replayed instruction's result.
const WHOLE_ADDRESSES: [(Value, Value); 2] =
    [(Value::Base, Value::Temporary(u8::MAX)), (Value::SecondBase, Value::Temporary(u8::MAX - 1))];

/// Adds an instruction, and returns its result: a temporary numbered by its place, or the access's
/// own floating-point register.
pub fn append(
    code: &mut Code,
    role: Role,
    op: Op,
    sources: [Option<Value>; 2],
    immediate: i32,
) -> Option<Value> {
    let result = match op.float_operands()[0] {
        true => Some(Value::Loaded),
        false => op.format().has_rd().then_some(Value::Temporary(code.len() as u8)),
    };
    code.push((role, Template { op, result, sources, immediate }));
    result
}

pub fn simplify(mut code: Code, result: Option<Value>, access: Op) -> Option<Sequence<Op>> {
    compare_without_constant(&mut code);
    locate(&mut code);
    drop_unused(&mut code, result);
    let first_store = code.iter().position(|(_, each)| each.op.format() == Format::Store);
    let last_check = code.iter().rposition(|(role, _)| *role == Role::Check);
    if first_store.zip(last_check).is_some_and(|(store, check)| store < check) {
        return None;
    }
    let is_own_access = |(role, each): &(Role, Template)| {
        *role == Role::Locate
            && (each.op, each.sources[0], each.immediate) == (access, Some(Value::Base), 0)
    };
    let suits_plain_objects = match result {
        Some(_) => code.iter().any(|each| is_own_access(each) && each.1.result == result),
        None => {
            last_check.is_none()
                && code
                    .iter()
                    .any(|each| is_own_access(each) && each.1.sources[1] == Some(Value::Data))
        }
    };
    finish(code, result, suits_plain_objects)
}

/// Numbers the temporaries by their places.
pub fn finish(
    mut code: Code,
    result: Option<Value>,
    suits_plain_objects: bool,
) -> Option<Sequence<Op>> {
    let numbers: HashMap<u8, u8> = (code.iter().zip(0..=u8::MAX))
        .filter_map(|((_, each), number)| Some((temporary(each.result?)?, number)))
        .collect();
    let renumber = |value| temporary(value).map_or(value, |old| Value::Temporary(numbers[&old]));
    for (_, each) in &mut code {
        each.result = each.result.map(renumber);
        each.sources = each.sources.map(|source| source.map(renumber));
    }
    let result = match result {
        Some(value) => Some(temporary(renumber(value))?),
        None => None,
    };
    Some(Sequence {
        code,
        result,
        suits_plain_objects,
        needs_indivisibility: false,
        is_repeatable: false,
    })
}

fn temporary(value: Value) -> Option<u8> {
    if let Value::Temporary(number) = value { Some(number) } else { None }
}

fn definition(code: &Code, value: Option<Value>) -> Option<usize> {
    code.iter().position(|(_, each)| value.is_some() && each.result == value)
}

/// The optimiser turns `a != ~b` into `(a ^ b) != -1`, which here takes an instruction more.
fn compare_without_constant(code: &mut Code) {
    for check in 0..code.len() {
        let Template { op: Op::Bne | Op::Beq, sources, .. } = code[check].1 else { continue };
        for [mixed, constant] in [sources, [sources[1], sources[0]]] {
            let Some((xor, load)) = definition(code, mixed).zip(definition(code, constant)) else {
                continue;
            };
            let readers = code.iter().filter(|(_, each)| each.sources.contains(&mixed)).count();
            let is_small = code[load].1.op == Op::Addi
                && code[load].1.sources[0] == Some(Value::Fixed(Register::ZERO.into()));
            if code[xor].1.op == Op::Xor && is_small && readers == 1 {
                let mut operands = code[xor].1.sources;
                operands.sort_by_key(|&operand| definition(code, operand));
                let immediate = code[load].1.immediate;
                code[xor].1 = Template {
                    op: Op::Xori,
                    result: mixed,
                    sources: [operands[1], None],
                    immediate,
                };
                code[check].1.sources = [operands[0], mixed];
                break;
            }
        }
    }
}

/// Lets accesses at the address or the second address use the two bases and the access's offset.
/// Anything else that reads one gets it from an addition at the start.
fn locate(code: &mut Code) {
    for (base, whole) in WHOLE_ADDRESSES.map(|(base, whole)| (Some(base), Some(whole))) {
        for (role, each) in code.iter_mut() {
            let is_located = each.op.memory().is_some() && each.sources[0] == base;
            if is_located {
                *role = Role::Locate;
            }
            let sources = each.sources.iter_mut().skip(usize::from(is_located));
            sources.filter(|source| **source == base).for_each(|source| *source = whole);
        }
        let sum = Template { op: Op::Addi, result: whole, sources: [base, None], immediate: 0 };
        code.insert(0, (Role::Address, sum));
    }
}

fn drop_unused(code: &mut Code, result: Option<Value>) {
    let mut needed: Vec<Value> = result.into_iter().collect();
    code.reverse();
    code.retain(|(_, each)| {
        let stays = each.result.is_none_or(|value| needed.contains(&value));
        needed.extend(each.sources.into_iter().flatten().filter(|_| stays));
        stays
    });
    code.reverse();
}

/// Reads the cells as `narrow_load` does, extends them as `op` does, and decodes them as a word.
pub fn narrow(
    word_load: &Sequence<Op>,
    narrow_load: &Sequence<Op>,
    op: Op,
) -> Option<Sequence<Op>> {
    let loads = |sequence: &Sequence<Op>| -> Option<[usize; 2]> {
        let places =
            (0..sequence.code.len()).filter(|&at| sequence.code[at].1.op.memory().is_some());
        places.collect::<Vec<_>>().try_into().ok()
    };
    let (word, narrow) = (loads(word_load)?, loads(narrow_load)?);
    let mut code = narrow_load.code[..=narrow[1]].to_vec();
    let (decoding, result) = shifted(word_load, code.len() as u8);
    let cells = [0, 1].map(|cell| (decoding[word[cell]].1.result, code[narrow[cell]].1.result));
    narrow.into_iter().for_each(|at| code[at].1.op = op);
    let rename = |value: Option<Value>| {
        cells.iter().find(|(old, _)| *old == value).map_or(value, |(_, new)| *new)
    };
    for (role, each) in decoding.into_iter().filter(|(_, each)| each.op.memory().is_none()) {
        code.push((role, Template { sources: each.sources.map(rename), ..each }));
    }
    drop_unused(&mut code, rename(result));
    finish(code, rename(result), word_load.suits_plain_objects)
}

/// A sequence's code and result, with its temporaries numbered from `first`.
pub fn shifted(sequence: &Sequence<Op>, first: u8) -> (Code, Option<Value>) {
    let shift = |value| temporary(value).map_or(value, |number| Value::Temporary(first + number));
    let code = sequence.code.iter().map(|&(role, each)| {
        (
            role,
            Template {
                result: each.result.map(shift),
                sources: each.sources.map(|source| source.map(shift)),
                ..each
            },
        )
    });
    (code.collect(), sequence.result.map(|number| shift(Value::Temporary(number))))
}
