//! Fits a replayed path to the rules of a [`Sequence`], and drops what the call needed.

use memloom_riscv::{Format, Op, Register};
use memloom_weaver::{Instruction, Role, Sequence, Value};
use std::collections::HashMap;

type Template = Instruction<Op, Value, i32>;
pub type Code = Vec<(Role, Template)>;

/// Not the number of any replayed instruction's result.
const ADDRESS: Value = Value::Temporary(u8::MAX);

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
        *role == Role::Locate && each.op == access && each.sources[0] == Some(Value::Base)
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
    let numbers: HashMap<u8, u8> = (code.iter().zip(0..))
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
    Some(Sequence { code, result, suits_plain_objects, needs_indivisibility: false })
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

/// Lets accesses at the address itself, or D further, use the two bases and the access's offset.
/// Anything else that reads the address gets it from one addition at the start.
fn locate(code: &mut Code) {
    let (address, distance) = (Some(Value::Base), Some(Value::Fixed(Register::GP.into())));
    let seconds: Vec<Option<Value>> = (code.iter().map(|(_, each)| each))
        .filter(|each| {
            each.op == Op::Add && [[address, distance], [distance, address]].contains(&each.sources)
        })
        .map(|each| each.result)
        .collect();
    for (role, each) in code.iter_mut() {
        let base = each.sources[0];
        each.sources =
            each.sources.map(|source| if source == address { Some(ADDRESS) } else { source });
        if each.op.memory().is_some()
            && each.immediate == 0
            && (base == address || seconds.contains(&base))
        {
            *role = Role::Locate;
            each.sources[0] = if base == address { address } else { Some(Value::SecondBase) };
        }
    }
    let sum =
        Template { op: Op::Addi, result: Some(ADDRESS), sources: [address, None], immediate: 0 };
    code.insert(0, (Role::Locate, sum));
}

fn drop_unused(code: &mut Code, result: Option<Value>) {
    let mut needed: Vec<Value> = result.into_iter().collect();
    code.reverse();
    code.retain(|(_, each)| {
        let stays =
            each.op.memory().is_some() || each.result.is_none_or(|value| needed.contains(&value));
        needed.extend(each.sources.into_iter().flatten().filter(|_| stays));
        stays
    });
    code.reverse();
}

/// The sequence for a word, on cells that `load` extends to words.
pub fn narrow(word_load: &Sequence<Op>, load: Op) -> Option<Sequence<Op>> {
    let mut narrowed = word_load.clone();
    for (role, each) in narrowed.code.iter_mut().filter(|(_, each)| each.op.memory().is_some()) {
        each.op = (*role == Role::Locate && each.op == Op::Lw).then_some(load)?;
    }
    Some(narrowed)
}
