//! A bank of ordinary registers is a calling convention among the functions that hold it.
//!
//! A function *receives* the bank if a parameter is its window: the registers carry the cells in and
//! out. One that loads the window without receiving it *owns* the bank: it saves the registers, as
//! it would for any variable. To all other code they are callee-saved registers like the rest. So
//! libraries, callbacks, interrupts and woven code need to know nothing, provided that only a holder
//! ever calls a receiver. That is checked here within a file, and by the link between files.

use super::moves::Move;
use super::roots::Roots;
use super::{closure, named, refusal};
use crate::directives;
use memloom_llvm::ir::{Function, Kind, Module, Value};
use memloom_plan::windows::Bank;
use memloom_records::windows::{Entry, Role, WINDOWS_SECTION};
use rustc_hash::FxHashSet;

/// Attributes of a function, each a list of banks.
const RECEIVED: &str = "memloom-received-banks";
const OWNED: &str = "memloom-owned-banks";

fn listed(function: Function, attribute: &str) -> Vec<String> {
    let list = function.text_attribute(attribute).unwrap_or_default();
    list.split_terminator(',').map(str::to_owned).collect()
}

fn held(function: Function) -> Vec<String> {
    [listed(function, RECEIVED), listed(function, OWNED)].concat()
}

pub fn receives(function: Function, bank: &Bank) -> bool {
    listed(function, RECEIVED).contains(&bank.name)
}

pub fn holds(function: Function, bank: &Bank) -> bool {
    held(function).contains(&bank.name)
}

/// Marks the holders, checks the calls to receivers, and records what only the link can check.
/// False after reporting an error.
pub fn establish(module: &Module, roots: &Roots) -> bool {
    if roots.banks.iter().all(|bank| bank.registers().is_none()) {
        return true;
    }
    let (mut problems, mut is_sound) = (Vec::new(), true);
    for function in roots.functions().map(|name| named(module, name)) {
        mark(function, roots, &mut problems);
    }
    let (mut record, mut recorded) = (Vec::new(), FxHashSet::default());
    for function in module.functions().filter(|function| !function.is_intrinsic()) {
        let (symbol, received) = (function.value().name(), listed(function, RECEIVED));
        let is_shared = !function.symbol().is_local();
        if is_shared && !received.is_empty() {
            let (banks, place) = (received.clone(), place(module, function.instructions().last()));
            record.extend(Entry { role: Role::Defined, symbol, banks, place }.to_bytes());
        } else if !is_shared && received.is_empty() {
            continue;
        }
        for (user, entry) in references(module, function) {
            match (entry.objection(&received), user) {
                (Some(objection), Some(user)) => problems.push((user, objection)),
                (Some(objection), None) => {
                    module.error(&format!("{}: {objection}", entry.place));
                    is_sound = false;
                }
                _ if !received.is_empty() => {}
                _ if recorded.insert((function, entry.role, entry.banks.clone())) => {
                    record.extend(entry.to_bytes());
                }
                _ => {}
            }
        }
    }
    is_sound &= problems.is_empty();
    refusal::report(problems);
    if !record.is_empty() {
        let bytes = directives::bytes(&record);
        module.append_assembly(&directives::in_section(WINDOWS_SECTION, &bytes));
    }
    is_sound
}

fn mark<'a>(function: Function<'a>, roots: &Roots, problems: &mut Vec<(Value<'a>, String)>) {
    let Some(uses) = roots.of(function) else { return };
    let (mut received, mut owned) = (Vec::new(), Vec::new());
    let ordinary = roots.banks.iter().enumerate().filter(|(_, bank)| bank.registers().is_some());
    for (number, bank) in ordinary {
        if uses.receives(number) {
            received.push(&*bank.name);
        } else if uses.loads.contains(&number) {
            owned.push(&*bank.name);
        } else if uses.stores.contains(&number) {
            let is_move =
                |&it: &Value| Move::of(it, roots.banks).is_some_and(|it| it.cell.bank == number);
            let message = format!(
                "the window `{}` is in ordinary registers, so a function that stores it must have it as a parameter, or call ml_window_load",
                bank.name
            );
            problems.extend(function.instructions().find(is_move).map(|at| (at, message)));
        }
    }
    let Some(first) = received.first().or(owned.first()) else { return };
    let name = function.value().name();
    let has = format!("`{name}` has its window `{first}` in ordinary registers");
    for call in function.instructions().filter(|it| it.has_call_attribute("returns_twice")) {
        problems.push((call, format!("{has}, which a second return from this call would reset")));
    }
    let mut refuse =
        |message| problems.extend(function.instructions().last().map(|it| (it, message)));
    if !received.is_empty() {
        function.set_text_attribute(RECEIVED, &received.join(","));
        // The link of another executable or library could not check its calls.
        function.symbol().hide();
        if name == "main" || !function.has_c_calling_convention() {
            refuse(format!(
                "{has}, so it needs the C calling convention and a caller that holds them"
            ));
        }
        // Both restore a whole row of registers at once.
        if let Some(features) = function.text_attribute("target-features") {
            let mut others: Vec<_> = features.split(',').collect();
            others.retain(|feature| !["+save-restore", "+zcmp"].contains(feature));
            let mut others = others.join(",");
            others.extend(features.contains("+zcmp").then_some(",-zcmp"));
            function.set_text_attribute("target-features", &others);
        }
    }
    if !owned.is_empty() {
        function.set_text_attribute(OWNED, &owned.join(","));
        function.remove_attribute("alwaysinline");
        function.add_attribute("noinline");
        // Its epilogue would take the window away before the call.
        function.set_text_attribute("disable-tail-calls", "true");
        let may_receive = |callee: Function| {
            !callee.is_intrinsic() && (callee.is_declaration() || roots.of(callee).is_some())
        };
        let mut callees = function.instructions().filter_map(Value::final_callee);
        if uses.stores.is_empty() && !callees.any(may_receive) {
            refuse(format!("{has}, so the window ends where it returns, and nothing has used it"));
        }
    }
}

fn place(module: &Module, instruction: Option<Value>) -> String {
    let location = instruction.and_then(|it| it.locations().first().copied());
    location.map_or_else(|| module.source_name(), |it| format!("{}:{}", it.file, it.line))
}

/// With the instruction that makes each, if one does.
fn references<'a>(module: &Module, function: Function<'a>) -> Vec<(Option<Value<'a>>, Entry)> {
    // `__attribute__((used))` and annotations put it in a list that no code reads.
    let is_in_list = |user: Value| {
        let around =
            closure([user], |it| it.users().filter(|_| it.as_symbol().is_none()).collect());
        let is_list = |it: Value| it.name().ends_with("used") || it.name().ends_with("annotations");
        let mut ends =
            around.into_iter().filter(|it| it.block().is_some() || it.as_symbol().is_some());
        ends.all(|it| it.name().starts_with("llvm.") && is_list(it))
    };
    let reference = |user: Value<'a>| {
        let is_call = user.called_function() == Some(function)
            && !user.arguments().contains(&function.value());
        let (role, banks) = match user.block() {
            Some(block) if is_call => (Role::Called, held(block.function())),
            None if !matches!(user.kind(), Kind::Function(_)) && is_in_list(user) => return None,
            _ => (Role::Named, Vec::new()),
        };
        let user = user.block().map(|_| user);
        Some((
            user,
            Entry { role, symbol: function.value().name(), banks, place: place(module, user) },
        ))
    };
    let mut all: Vec<_> = function.value().users().filter_map(reference).collect();
    all.reverse();
    all
}
