//! Finds the ways in which a piece of a program computes what a pattern does.
//!
//! Each goal claims that a term and a value agree in their lowest so many bits. Sums, products and
//! logical operations pass that number on to their operands, which is how a 16-bit pattern sees
//! through C's promotions, and a 64-bit one serves 32-bit code. Every other operation needs equal
//! widths. Whether the piece may also be replaced is for `fusion` to say.

use super::pattern::{is_resizing, operation};
use memloom_llvm::ir::{Opcode, Value};
use memloom_plan::instructions::{Form, Operator, Pattern, Place, Term};

/// For one pattern at one place. Only contrived patterns come near it.
const MOST_STEPS: u32 = 10_000;

/// A value, of which only the lowest `bits` matter.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub value: Value<'a>,
    pub bits: u32,
}

#[derive(Clone)]
pub struct Match<'a> {
    /// For each parameter that the pattern uses.
    pub arguments: Vec<Option<Argument<'a>>>,
    /// What the instruction would replace.
    pub covered: Vec<Value<'a>>,
    /// The load and the store, each with the bits that the instruction would move.
    pub load: Option<(Value<'a>, u32)>,
    pub store: Option<(Value<'a>, u32)>,
}

#[derive(Clone, Copy)]
struct Goal<'p, 'a> {
    term: &'p Term,
    value: Value<'a>,
    bits: u32,
}

pub struct Matcher<'m, 'a> {
    /// Whether two different values are sure to be equal.
    pub are_equal: &'m dyn Fn(Value<'a>, Value<'a>) -> bool,
    /// Is given each match, until it returns true.
    pub accept: &'m mut dyn FnMut(Match<'a>) -> bool,
    pub steps: u32,
}

fn width(value: Value) -> u32 {
    value.type_of().integer_bits().unwrap_or(0)
}

fn low_bits(bits: u32) -> u64 {
    u64::MAX >> (64 - bits.min(64))
}

fn keeps(mask: u64, bits: u32) -> bool {
    bits <= 64 && !mask & low_bits(bits) == 0
}

/// Looks through what leaves the lowest bits as they are.
fn bare_term(term: &Term, bits: u32) -> &Term {
    match &term.form {
        Form::Operation(operator, operands) => match (operator, &operands[..]) {
            (_, [inner]) if is_resizing(operator) && inner.bits >= bits => bare_term(inner, bits),
            (Operator::And, [inner, Term { form: Form::Constant(mask), .. }])
                if keeps(*mask, bits) =>
            {
                bare_term(inner, bits)
            }
            _ => term,
        },
        _ => term,
    }
}

/// The same for a value. What it looks through goes to `passed`.
fn bare_value<'a>(mut value: Value<'a>, bits: u32, passed: &mut Vec<Value<'a>>) -> Value<'a> {
    while let Some((operator, operands)) = operation(value) {
        let is_transparent = match operator {
            Operator::And => operands[1].as_small_integer().is_some_and(|mask| keeps(mask, bits)),
            _ => is_resizing(&operator) && width(operands[0]) >= bits,
        };
        // In code that nothing reaches, a value can be its own operand.
        if !is_transparent || passed.contains(&value) {
            break;
        }
        passed.push(value);
        value = operands[0];
    }
    value
}

impl<'a> Matcher<'_, 'a> {
    /// `root` is the last instruction of the piece. Returns whether a match was accepted.
    pub fn find(&mut self, pattern: &Pattern, parameters: usize, root: Value<'a>) -> bool {
        let arguments = vec![None; parameters];
        let mut found = Match { arguments, covered: Vec::new(), load: None, store: None };
        let mut goals = Vec::new();
        match pattern {
            Pattern::Computes(term) if (1..=term.bits).contains(&width(root)) => {
                goals.push(Goal { term, value: root, bits: width(root) })
            }
            Pattern::Stores { place, value: term, .. }
                if root.opcode() == Some(Opcode::LLVMStore) =>
            {
                let (value, address) = (root.operands()[0], root.operands()[1]);
                found.covered.push(root);
                found.store = Some((root, term.bits));
                if width(value) == 0 || !self.place(place, address, &mut goals, &mut found) {
                    return false;
                }
                goals.push(Goal { term, value, bits: term.bits.min(width(value)) });
            }
            _ => return false,
        }
        self.solve(goals, found)
    }

    fn solve<'p>(&mut self, mut goals: Vec<Goal<'p, 'a>>, mut found: Match<'a>) -> bool {
        let Some(Goal { term, value, bits }) = goals.pop() else { return (self.accept)(found) };
        self.steps += 1;
        let (term, mut passed) = (bare_term(term, bits), Vec::new());
        let value = bare_value(value, bits, &mut passed);
        let holds = match &term.form {
            _ if self.steps > MOST_STEPS => false,
            Form::Parameter(index) => self.bind(*index, Argument { value, bits }, &mut found),
            Form::Constant(number) => {
                value.as_small_integer().is_some_and(|own| (own ^ number) & low_bits(bits) == 0)
            }
            Form::Load(place) => {
                found.covered.extend(passed.into_iter().chain([value]));
                value.opcode() == Some(Opcode::LLVMLoad)
                    && found
                        .load
                        .replace((value, term.bits))
                        .is_none_or(|(other, _)| other == value)
                    && self.place(place, value.operands()[0], &mut goals, &mut found)
            }
            Form::Operation(operator, operands) => {
                found.covered.extend(passed.into_iter().chain([value]));
                let ways = ways(operator, operands, Goal { term, value, bits });
                return ways
                    .into_iter()
                    .any(|way| self.solve([&goals[..], &way].concat(), found.clone()));
            }
        };
        holds && self.solve(goals, found)
    }

    fn bind(&self, index: usize, new: Argument<'a>, found: &mut Match<'a>) -> bool {
        let Some(old) = found.arguments[index].replace(new) else { return true };
        let bits = old.bits.min(new.bits);
        found.arguments[index] = Some(if old.bits >= new.bits { old } else { new });
        let [old, new] = [old, new].map(|each| bare_value(each.value, bits, &mut Vec::new()));
        match old.as_small_integer().zip(new.as_small_integer()) {
            Some((old, new)) => (old ^ new) & low_bits(bits) == 0,
            None => old == new || (self.are_equal)(old, new),
        }
    }

    fn place<'p>(
        &self,
        place: &'p Place,
        address: Value<'a>,
        goals: &mut Vec<Goal<'p, 'a>>,
        found: &mut Match<'a>,
    ) -> bool {
        let mut pointer = address;
        if let Some((term, scale)) = &place.index {
            let offset = address.offset().filter(|offset| offset.constant == 0);
            let Some(&[(index, own_scale)]) = offset.as_ref().map(|it| &it.terms[..]) else {
                return false;
            };
            if own_scale != *scale || width(index) != term.bits {
                return false;
            }
            found.covered.push(address);
            goals.push(Goal { term, value: index, bits: term.bits });
            pointer = address.operands()[0];
        }
        self.bind(place.pointer, Argument { value: pointer, bits: 64 }, found)
    }
}

/// The sets of goals from any of which it follows that an operation and a value agree.
fn ways<'p, 'a>(
    wanted: &Operator,
    terms: &'p [Term],
    goal: Goal<'p, 'a>,
) -> Vec<Vec<Goal<'p, 'a>>> {
    use Operator::*;
    let Goal { term, value, bits } = goal;
    let Some((own, operands)) = operation(value).filter(|(_, all)| all.len() == terms.len()) else {
        return Vec::new();
    };
    let at = |index: usize, value, bits| Goal { term: &terms[index], value, bits };
    let low = |left, right| vec![at(0, left, bits), at(1, right, bits)];
    let whole = |values: &[Value<'a>]| {
        let fits = values.iter().zip(terms).all(|(&value, term)| width(value) == term.bits);
        let goals = values.iter().enumerate().map(|(index, &value)| at(index, value, width(value)));
        fits.then(|| goals.collect::<Vec<_>>())
    };
    let constant =
        operands.last().filter(|_| width(value) <= 64).and_then(|it| it.as_small_integer());
    let negated = || constant.map(|number| value.type_of().integer(number.wrapping_neg()));
    let is_same_width = width(value) == term.bits;
    match (wanted, &own) {
        (Add, Add)
        | (Multiply, Multiply)
        | (And, And)
        | (Or, Or)
        | (Xor, Xor)
        | (Add | Xor, Or)
            if *wanted == own || value.is_disjoint_or() =>
        {
            vec![low(operands[0], operands[1]), low(operands[1], operands[0])]
        }
        (Subtract, Subtract) => vec![low(operands[0], operands[1])],
        (Subtract, Add) => negated().map(|number| low(operands[0], number)).into_iter().collect(),
        (Add, Subtract) => negated()
            .map_or(Vec::new(), |number| vec![low(operands[0], number), low(number, operands[0])]),
        (ShiftLeft, ShiftLeft) if is_same_width => {
            vec![vec![at(0, operands[0], bits), distance(&terms[1], operands[1])]]
        }
        (ShiftLeft, ShiftLeft) => {
            let number = constant.filter(|&number| number < bits.into());
            let number = number.map(|number| value.type_of().resized(term.bits).integer(number));
            let way = |number| vec![at(0, operands[0], bits), distance(&terms[1], number)];
            number.map(way).into_iter().collect()
        }
        (ShiftRight { .. }, _) if *wanted == own && is_same_width => {
            vec![vec![at(0, operands[0], term.bits), distance(&terms[1], operands[1])]]
        }
        (FunnelLeft | FunnelRight, FunnelLeft | FunnelRight)
            if is_same_width && term.bits.is_power_of_two() && term.bits > 1 =>
        {
            // By zero, the two directions give different halves.
            let is_reversible = constant.is_some_and(|number| number % u64::from(term.bits) != 0);
            let by = if *wanted == own {
                Some(operands[2])
            } else {
                negated().filter(|_| is_reversible)
            };
            let [high, low] = [0, 1].map(|index| at(index, operands[index], term.bits));
            by.map(|by| vec![high, low, at(2, by, term.bits.ilog2())]).into_iter().collect()
        }
        (SignExtend, SignExtend) | (ZeroExtend, ZeroExtend) => {
            whole(&operands).into_iter().collect()
        }
        (Other { name, swapped }, Other { name: own, .. }) if is_same_width => {
            let straight = whole(&operands).filter(|_| name == own);
            let crossed = swapped.as_ref().filter(|&swapped| swapped == own);
            straight
                .into_iter()
                .chain(crossed.and_then(|_| whole(&[operands[1], operands[0]])))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// A program shifts by less than the width, so a pattern that masks its distance masks nothing off.
fn distance<'p, 'a>(term: &'p Term, value: Value<'a>) -> Goal<'p, 'a> {
    let mut inner = term;
    while let Form::Operation(Operator::ZeroExtend, operands) = &inner.form {
        inner = &operands[0];
    }
    let is_masked = matches!(&inner.form, Form::Operation(Operator::And, operands)
        if operands[1].form == Form::Constant((term.bits - 1).into()));
    let has_mask = is_masked && term.bits.is_power_of_two() && term.bits > 1;
    Goal { term, value, bits: if has_mask { term.bits.ilog2() } else { term.bits } }
}
