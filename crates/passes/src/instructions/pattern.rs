//! Turns an instruction's function into the tree of operations that fusion looks for.

use memloom_llvm::ir::{Function, Kind, Module, Opcode, Predicate, Value};
use memloom_plan::instructions::{Form, Operator, Pattern, Place, Returned, Term};

/// Matching tries both orders of each commuting operation.
const MOST_TERMS: usize = 64;

/// What an instruction computes from integers and nothing else, and its operands.
pub fn operation(value: Value) -> Option<(Operator, Vec<Value>)> {
    use Opcode::*;
    value.block().and(value.type_of().integer_bits())?;
    let other = |name: String, swapped: Option<String>| Operator::Other { name, swapped };
    let operator = match value.opcode()? {
        LLVMAdd => Operator::Add,
        LLVMSub => Operator::Subtract,
        LLVMMul => Operator::Multiply,
        LLVMAnd => Operator::And,
        LLVMOr => Operator::Or,
        LLVMXor => Operator::Xor,
        LLVMShl => Operator::ShiftLeft,
        LLVMSExt => Operator::SignExtend,
        LLVMZExt => Operator::ZeroExtend,
        LLVMTrunc => Operator::Truncate,
        opcode @ (LLVMLShr | LLVMAShr) => Operator::ShiftRight { is_signed: opcode == LLVMAShr },
        opcode @ (LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem | LLVMSelect) => {
            other(format!("{opcode:?}"), None)
        }
        LLVMICmp => {
            let predicate = value.predicate()?;
            other(format!("{predicate:?}"), Some(format!("{:?}", swapped(predicate))))
        }
        LLVMCall if !value.touches_memory() => {
            let callee = value.callee()?.name();
            let (name, _type) = callee.strip_prefix("llvm.")?.rsplit_once('.')?;
            match name {
                "fshl" => Operator::FunnelLeft,
                "fshr" => Operator::FunnelRight,
                "smin" | "smax" | "umin" | "umax" | "sadd.sat" | "uadd.sat" => {
                    other(name.to_owned(), Some(name.to_owned()))
                }
                _ => other(name.to_owned(), None),
            }
        }
        _ => return None,
    };
    let operands = if value.is_call() { value.arguments() } else { value.operands() };
    let are_integers = operands.iter().all(|each| each.type_of().integer_bits().is_some());
    are_integers.then_some((operator, operands))
}

fn swapped(predicate: Predicate) -> Predicate {
    use Predicate::*;
    let pairs = [
        (LLVMIntUGT, LLVMIntULT),
        (LLVMIntUGE, LLVMIntULE),
        (LLVMIntSGT, LLVMIntSLT),
        (LLVMIntSGE, LLVMIntSLE),
    ];
    let mut both_ways = pairs.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]);
    both_ways.find(|&(one, _)| one == predicate).map_or(predicate, |(_, other)| other)
}

pub fn is_resizing(operator: &Operator) -> bool {
    matches!(operator, Operator::SignExtend | Operator::ZeroExtend | Operator::Truncate)
}

/// `accesses` are the function's instructions that reach the program's memory.
pub fn derive<'a>(
    module: &'a Module,
    function: Function<'a>,
    accesses: &[Value<'a>],
) -> Result<Pattern, String> {
    let mut blocks = function.blocks();
    let (Some(block), None) = (blocks.next(), blocks.next()) else {
        return Err("its function branches or loops".to_owned());
    };
    let mut reader = Reader { module, function, accesses, terms: 0 };
    let result = block.terminator().and_then(|last| last.operands().first().copied());
    let is_store = |access: &Value| access.opcode() == Some(Opcode::LLVMStore);
    match (accesses, result) {
        (_, None) if accesses.is_empty() => Err("its function does nothing".to_owned()),
        ([] | [_], Some(result)) if !accesses.iter().any(is_store) => {
            Ok(Pattern::Computes(reader.term(result)?))
        }
        ([load @ .., store], _)
            if load.len() < 2 && is_store(store) && !load.iter().any(is_store) =>
        {
            let operands = store.operands();
            let (value, place) = (reader.term(operands[0])?, reader.place(*store, operands[1])?);
            let returns = match result.map(extended) {
                None => None,
                Some(result) if result == operands[0] => Some(Returned::NewValue),
                Some(result) if load == [result] && result.operands()[0] == operands[1] => {
                    Some(Returned::OldValue)
                }
                _ => return Err("it stores one value and returns an unrelated one".to_owned()),
            };
            Ok(Pattern::Stores { place, value, returns })
        }
        _ => Err("it reaches memory with more than one load and one store".to_owned()),
    }
}

/// What a value is an extension of, or else itself.
fn extended(value: Value) -> Value {
    match operation(value) {
        Some((Operator::SignExtend | Operator::ZeroExtend, operands)) => operands[0],
        _ => value,
    }
}

struct Reader<'a, 'b> {
    module: &'a Module,
    function: Function<'a>,
    accesses: &'b [Value<'a>],
    terms: usize,
}

impl<'a> Reader<'a, '_> {
    fn parameter(&self, value: Value<'a>) -> Option<usize> {
        self.function.parameters().position(|each| each == value)
    }

    fn term(&mut self, value: Value<'a>) -> Result<Term, String> {
        const UNUSUAL: &str = "its function is more than integer arithmetic on its operands";
        self.terms += 1;
        if self.terms > MOST_TERMS {
            return Err(format!("its function has more than {MOST_TERMS} operations and operands"));
        }
        let bits = value.type_of().integer_bits().filter(|&bits| bits <= 128).ok_or(UNUSUAL)?;
        let form = if let Some(index) = self.parameter(value) {
            Form::Parameter(index)
        } else if let Some(number) = value.as_small_integer() {
            Form::Constant(number)
        } else if matches!(value.kind(), Kind::Load { .. }) && self.accesses.contains(&value) {
            Form::Load(self.place(value, value.operands()[0])?)
        } else if value.opcode() == Some(Opcode::LLVMFreeze) {
            return self.term(value.operands()[0]);
        } else {
            let (operator, operands) = operation(value).ok_or(UNUSUAL)?;
            let operands = operands.into_iter().map(|operand| self.term(operand));
            Form::Operation(operator, operands.collect::<Result<_, _>>()?)
        };
        Ok(Term { bits, form })
    }

    fn place(&mut self, access: Value<'a>, address: Value<'a>) -> Result<Place, String> {
        if access.is_atomic() {
            return Err("it is atomic".to_owned());
        } else if let Some(pointer) = self.parameter(address) {
            return Ok(Place { pointer, index: None });
        }
        if let Some(offset) = address.offset().filter(|offset| offset.constant == 0)
            && let (Some(pointer), &[(index, scale)]) =
                (self.parameter(address.operands()[0]), &offset.terms[..])
            && index.type_of() == self.module.word_type()
        {
            return Ok(Place { pointer, index: Some((self.term(index)?.into(), scale)) });
        }
        Err("its address is neither a pointer nor an element that one points to".to_owned())
    }
}

/// Whether it does what an ordinary load or store does.
pub fn is_plain(pattern: &Pattern, parameters: usize) -> bool {
    fn core(term: &Term, skips: fn(&Operator) -> bool) -> &Form {
        match &term.form {
            Form::Operation(operator, operands) if skips(operator) => &operands[0].form,
            form => form,
        }
    }
    let first = Place { pointer: 0, index: None };
    match pattern {
        Pattern::Computes(term) => {
            let skips =
                |operator: &Operator| is_resizing(operator) && *operator != Operator::Truncate;
            parameters == 1 && *core(term, skips) == Form::Load(first)
        }
        Pattern::Stores { place, value, returns } => {
            let stored = core(value, |operator| *operator == Operator::Truncate);
            parameters == 2 && *place == first && returns.is_none() && *stored == Form::Parameter(1)
        }
    }
}

/// Standing for one ordinary instruction, it would take over every store, or every addition.
pub fn worth_fusing(pattern: Pattern) -> Result<Pattern, String> {
    match size(&pattern) {
        0 | 1 => Err("it stands for one ordinary instruction".to_owned()),
        _ => Ok(pattern),
    }
}

/// About how many ordinary instructions it stands for.
pub fn size(pattern: &Pattern) -> usize {
    fn of_place(place: &Place) -> usize {
        1 + place.index.as_ref().map_or(0, |(index, _)| 1 + of_term(index))
    }
    fn of_term(term: &Term) -> usize {
        match &term.form {
            Form::Parameter(_) | Form::Constant(_) => 0,
            Form::Load(place) => of_place(place),
            Form::Operation(operator, operands) => {
                let own = match operator {
                    Operator::FunnelLeft | Operator::FunnelRight => 2,
                    Operator::Other { name, .. } if !name.starts_with("LLVM") => 2,
                    _ => usize::from(!is_resizing(operator)),
                };
                own + operands.iter().map(of_term).sum::<usize>()
            }
        }
    }
    match pattern {
        Pattern::Computes(term) => of_term(term),
        Pattern::Stores { place, value, .. } => of_place(place) + of_term(value),
    }
}
