//! Reads an instruction's optimised C function: its types, and what it does besides computing.

use super::pattern;
use memloom_llvm::ir::{Function, Kind, Module, Opcode, Shape, Value};
use memloom_plan::Declaration;
use memloom_plan::instructions::{DECLARATION, MEANINGS, Meaning, Type};
use memloom_records::instructions::{Access, Memory};
use rustc_hash::FxHashSet;
use std::path::Path;

/// Writes [`MEANINGS`].
pub fn survey(module: &Module, all: &[Declaration], directory: &Path) -> Result<(), String> {
    let read = |declaration: &Declaration| {
        let function = declaration.symbol(1).and_then(|name| module.function(name));
        let function = function.filter(|function| !function.is_declaration());
        let function = function.ok_or("its policy defines no such function".to_owned());
        function.and_then(|function| meaning(module, function)).map_err(|cause| {
            let name = declaration.text(0).unwrap_or_default();
            format!("{}: instruction `{name}`: {cause}", declaration.place)
        })
    };
    let meanings = all.iter().filter(|each| each.kind == DECLARATION).map(read);
    let meanings: Vec<Meaning> = meanings.collect::<Result<_, _>>()?;
    let path = directory.join(MEANINGS);
    std::fs::write(&path, serde_json::json!(meanings).to_string())
        .map_err(|error| format!("{}: {error}", path.display()))
}

fn meaning(module: &Module, function: Function) -> Result<Meaning, String> {
    let word = module.bits_of(module.word_type()) as u32;
    let convert = |of: memloom_llvm::ir::Type, parameter: Option<usize>| match of.shape() {
        Shape::Pointer { .. } => Ok(Type::Pointer),
        Shape::Integer { bits: bits @ (1 | 8 | 16 | 32 | 64) } if bits <= word => {
            Ok(Type::Integer { bits, is_signed: function.has_signed_type(parameter) })
        }
        _ => Err(format!(
            "{} must be a pointer or an integer that fits one register",
            parameter.map_or("the result".to_owned(), |at| format!("parameter {}", at + 1))
        )),
    };
    if function.is_variadic() {
        return Err("its function must take a fixed number of parameters".to_owned());
    }
    let (result, parameters) = function.signature().parts();
    let parameters = parameters.iter().enumerate().map(|(at, &of)| convert(of, Some(at)));
    let parameters: Vec<Type> = parameters.collect::<Result<_, _>>()?;
    let result = (result.shape() != Shape::Void).then(|| convert(result, None)).transpose()?;

    // Fusion gives it operands that overflow, which its C may have ruled out.
    function.instructions().for_each(Value::drop_assumptions);
    let effects = Effects::of(function);
    let pointer = parameters.iter().position(|&each| each == Type::Pointer);
    let pointer = pointer.and_then(|at| function.parameter(at));
    let memory = effects.memory(module, function, pointer);
    let pattern = match effects.has_state {
        true => Err("it has state or calls a function".to_owned()),
        false => pattern::derive(module, function, &effects.accesses),
    };
    let is_plain_access = pattern.as_ref().is_ok_and(|it| pattern::is_plain(it, parameters.len()));
    Ok(Meaning {
        symbol: function.value().name(),
        parameters,
        result,
        memory,
        has_state: effects.has_state,
        is_plain_access,
        may_use_floating_point: effects.may_use_floating_point,
        pattern: pattern.and_then(pattern::worth_fusing),
    })
}

/// Errs towards more: a pointer that is not known to be the policy's own is the program's.
#[derive(Default)]
struct Effects<'a> {
    /// What may reach the program's memory.
    accesses: Vec<Value<'a>>,
    has_state: bool,
    may_use_floating_point: bool,
}

impl<'a> Effects<'a> {
    fn of(function: Function<'a>) -> Self {
        let mut effects = Self::default();
        let (mut work, mut seen) = (vec![function], FxHashSet::from_iter([function]));
        while let Some(function) = work.pop() {
            for instruction in function.instructions() {
                let callee = instruction.callee().map(Value::kind);
                match callee {
                    Some(Kind::Function(callee)) if !callee.is_declaration() => {
                        work.extend(seen.insert(callee).then_some(callee))
                    }
                    _ => effects.add(instruction),
                }
            }
        }
        effects
    }

    fn add(&mut self, instruction: Value<'a>) {
        let is_foreign = instruction.callee().is_some_and(|it| !it.name().starts_with("llvm."));
        let mut values = instruction.operands().into_iter().chain([instruction]);
        self.may_use_floating_point |=
            is_foreign || values.any(|value| value.type_of().shape() == Shape::Float);
        if !instruction.touches_memory() {
            return;
        }
        let pointers = match instruction.opcode() {
            Some(Opcode::LLVMStore) => vec![instruction.operands()[1]],
            _ if instruction.is_call() => instruction.arguments(),
            _ => instruction.operands().into_iter().take(1).collect(),
        };
        let pointers: Vec<_> =
            pointers.into_iter().filter(|it| it.type_of().is_pointer()).collect();
        self.has_state |= is_foreign || pointers.is_empty() || instruction.is_volatile();
        let mut reaches_program = false;
        for object in pointers.into_iter().flat_map(Value::underlying_objects) {
            match object.kind() {
                Kind::Local => {}
                Kind::Global(global) if global.is_constant() => {}
                Kind::Global(global) if !global.is_declaration() => self.has_state = true,
                _ => reaches_program = true,
            }
        }
        self.accesses.extend(reaches_program.then_some(instruction));
    }

    fn memory(&self, module: &Module, function: Function, pointer: Option<Value>) -> Memory {
        let entry = function.blocks().next();
        let width = |access: Value, opcode: Opcode| {
            let operands = access.operands();
            let is_regular = access.opcode() == Some(opcode)
                && access.block() == entry
                && operands.last().copied() == pointer;
            let value = if opcode == Opcode::LLVMStore { *operands.first()? } else { access };
            let bytes = is_regular.then(|| module.store_size(value.type_of()))?;
            matches!(bytes, 1 | 2 | 4 | 8).then_some(bytes as u8)
        };
        let load = |access| width(access, Opcode::LLVMLoad);
        let store = |access| width(access, Opcode::LLVMStore);
        let (loaded, stored) = match self.accesses[..] {
            [] => return Memory::None,
            [only] => (load(only), store(only)),
            [first, second] if load(first) == store(second) => (load(first), store(second)),
            _ => (None, None),
        };
        loaded.or(stored).map_or(Memory::Elsewhere, |bytes| {
            Memory::At(Access { bytes, loads: loaded.is_some(), stores: stored.is_some() })
        })
    }
}
