//! Where pointers to windows come from: marked parameters, `ml_window_load` and `ml_window_store`.

use super::refusal;
use memloom_llvm::ir::{Function, Kind, Module, Value};
use memloom_plan::windows::Bank;
use std::collections::BTreeMap;

const ANNOTATION: &str = "memloom.window=";
/// Each gives a pointer to the window that it names.
pub const TO_LOAD: &str = "__ml_window_to_load";
pub const TO_STORE: &str = "__ml_window_to_store";

pub struct Roots<'plan> {
    pub banks: &'plan [Bank],
    uses: BTreeMap<String, Uses>,
}

/// Of one function. Banks go by their positions in the plan.
#[derive(Default)]
pub struct Uses {
    /// The position of a parameter, and its bank.
    pub parameters: Vec<(usize, usize)>,
    pub loads: Vec<usize>,
    pub stores: Vec<usize>,
}

fn annotated_bank(annotation: Value) -> Option<String> {
    Some(annotation.as_text()?.strip_prefix(ANNOTATION)?.to_owned())
}

/// clang annotates the local variable that it stores a parameter in.
fn parameter_in(variable: Value, function: Function) -> Option<usize> {
    let first_store = function.blocks().next()?.instructions().find_map(|it| match it.kind() {
        Kind::Store { value, .. } if it.operands()[1] == variable => Some(value),
        _ => None,
    });
    let stored = first_store.filter(|value| value.type_of().is_pointer())?;
    function.parameters().position(|parameter| parameter == stored)
}

impl<'plan> Roots<'plan> {
    /// Also removes the annotations. `None` after reporting an error.
    pub fn find(module: &Module, banks: &'plan [Bank]) -> Option<Self> {
        const MISPLACED: &str = "ML_WINDOW belongs on a parameter that is a pointer or a reference";
        let mut roots = Self { banks, uses: BTreeMap::new() };
        let mut problems = Vec::new();
        for callee in module.functions().filter(|function| function.is_declaration()) {
            let name = callee.value().name();
            let is_annotation = name.starts_with("llvm.") && name.contains(".annotation.");
            if !is_annotation && name != TO_LOAD && name != TO_STORE {
                continue;
            }
            let mut calls: Vec<_> = callee.value().users().filter(|it| it.is_call()).collect();
            calls.reverse();
            for call in calls {
                let (arguments, function) = (call.arguments(), call.block()?.function());
                let bank = match arguments[..] {
                    [_, text, ..] if is_annotation => annotated_bank(text),
                    _ => arguments.first().and_then(|text| text.as_text()),
                };
                let Some(bank) = bank else { continue };
                let Some(number) = banks.iter().position(|known| known.name == bank) else {
                    problems.push((call, refusal::unknown_bank(&bank, banks)));
                    continue;
                };
                let uses = roots.uses.entry(function.value().name()).or_default();
                if !is_annotation {
                    if name == TO_LOAD { &mut uses.loads } else { &mut uses.stores }.push(number);
                    continue;
                }
                match parameter_in(arguments[0], function) {
                    None => problems.push((call, MISPLACED.to_owned())),
                    // A declaration and the definition may both say so.
                    Some(position) if uses.parameters.contains(&(position, number)) => call.erase(),
                    Some(position) if uses.parameters.iter().any(|it| it.0 == position) => {
                        problems.push((call, "this parameter has two windows".to_owned()));
                    }
                    Some(_) if uses.receives(number) => problems.push((
                        call,
                        format!(
                            "two parameters are the window `{bank}`; each needs a bank of its own"
                        ),
                    )),
                    Some(position) => {
                        uses.parameters.push((position, number));
                        function.forbid_speculation_through(position);
                        call.erase();
                    }
                }
            }
        }
        let listed = module.global("llvm.global.annotations").and_then(|it| it.initial_value());
        let mut is_sound = problems.is_empty();
        for entry in listed.into_iter().flat_map(Value::operands).map(Value::operands) {
            if let [symbol, text, ..] = entry[..]
                && annotated_bank(text).is_some()
            {
                module.error(&format!("{MISPLACED}, not on `{}`", symbol.name()));
                is_sound = false;
            }
        }
        refusal::report(problems);
        is_sound.then_some(roots)
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.uses.keys().map(String::as_str)
    }

    pub fn of(&self, function: Function) -> Option<&Uses> {
        self.uses.get(&function.value().name())
    }

    /// The bank, if this is the call within `ml_window_load` or `ml_window_store`.
    pub fn bank_named_by(&self, call: Value) -> Option<usize> {
        let callee = call.called_function()?.value().name();
        let name = (callee == TO_LOAD || callee == TO_STORE).then(|| call.arguments())?;
        let name = name.first()?.as_text()?;
        self.banks.iter().position(|bank| bank.name == name)
    }

    /// The pointers to the starts of windows, with their banks.
    pub fn pointers<'a>(&self, function: Function<'a>) -> Vec<(Value<'a>, usize)> {
        let parameters = self.of(function).into_iter().flat_map(|uses| &uses.parameters);
        let parameters = parameters.filter_map(|&(at, bank)| Some((function.parameter(at)?, bank)));
        let calls = function.instructions().filter_map(|it| Some((it, self.bank_named_by(it)?)));
        parameters.chain(calls).collect()
    }
}

impl Uses {
    pub fn receives(&self, bank: usize) -> bool {
        self.parameters.iter().any(|&(_, received)| received == bank)
    }
}
