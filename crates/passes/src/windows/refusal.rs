//! Why a use of a window is refused, in the user's terms.

use super::flatten::Limit;
use super::roots::Roots;
use memloom_llvm::ir::{Linkage, Opcode, Value};
use memloom_plan::windows::Bank;
use rustc_hash::FxHashSet;

pub struct Problem<'a> {
    pub at: Value<'a>,
    /// The value that is not known well enough.
    pub culprit: Value<'a>,
    pub bank: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    VariableOffset,
    VariableSize,
    Outside {
        offset: i64,
        size: u64,
    },
    Uncertain,
    EitherWindow([usize; 2]),
    Escapes,
    Atomic,
    /// The next three concern an argument for a window parameter.
    NotItsStart(i64),
    OtherBank(usize),
    OtherArgument,
}

impl Problem<'_> {
    pub fn message(&self, roots: &Roots, limit: Option<Limit>) -> String {
        let named = |bank: usize| format!("the window `{}`", roots.banks[bank].name);
        let window = named(self.bank);
        let callee = self.at.final_callee().map(|it| it.value().name()).unwrap_or_default();
        let message = match self.cause {
            Cause::VariableOffset => format!("the offset into {window} is known only at run time"),
            Cause::VariableSize => {
                format!("the size of this access to {window} is known only at run time")
            }
            Cause::Outside { offset, size } => format!(
                "this access of {size} byte{} at offset {offset} is outside {window}, which has {} bytes",
                if size == 1 { "" } else { "s" },
                roots.banks[self.bank].bytes()
            ),
            Cause::Uncertain => format!("this pointer may or may not be into {window}"),
            Cause::EitherWindow(mut banks) => {
                banks.sort_unstable();
                format!("this pointer may be into {} or into {}", named(banks[0]), named(banks[1]))
            }
            Cause::Escapes => format!("the pointer to {window} escapes: {}", self.escape(roots)),
            Cause::Atomic => format!("an access to {window} cannot be atomic"),
            Cause::NotItsStart(offset) => {
                format!("`{callee}` takes the whole of {window}, but gets its offset {offset}")
            }
            Cause::OtherBank(wanted) => {
                format!("`{callee}` takes {}, but gets {window}", named(wanted))
            }
            Cause::OtherArgument => {
                format!("`{callee}` takes {window}, but gets a pointer to other memory")
            }
        };
        limit.map_or(message.clone(), |limit| format!("{message}\n  {limit}"))
    }

    fn escape(&self, roots: &Roots) -> String {
        let at = self.at;
        let Some(callee) = at.final_callee() else {
            return match at.opcode() {
                _ if at.called_assembly().is_some() => "it is given to inline assembly",
                _ if at.callee() == Some(self.culprit) => "it is called",
                _ if at.is_call() => "it is passed in a call through a pointer",
                Some(Opcode::LLVMStore) => "it is stored in memory",
                Some(Opcode::LLVMRet) => "it is returned",
                Some(Opcode::LLVMPtrToInt) => "it is turned into a number",
                _ => "it becomes part of another value",
            }
            .to_owned();
        };
        if crate::tags::is_tagging(at) {
            return "it gets a tag, but a tag is for an access to memory".to_owned();
        }
        let why = match callee.symbol().linkage() {
            _ if callee.is_intrinsic() => "which works only on memory",
            _ if callee.is_declaration() => "which this file does not define",
            Linkage::AvailableExternally => "which this file does not define",
            _ if roots.of(callee).is_some() => "which uses a window, but not by this parameter",
            _ => "which cannot be inlined",
        };
        format!("it is passed to `{}`, {why}", callee.value().name())
    }
}

pub fn unknown_bank(name: &str, banks: &[Bank]) -> String {
    let known: Vec<_> = banks.iter().map(|bank| format!("`{}`", bank.name)).collect();
    match &known[..] {
        [] => format!("no policy declares the bank `{name}`, nor any other"),
        known => format!("no policy declares the bank `{name}`, only {}", known.join(", ")),
    }
}

/// Says each thing once, though unrolling and recursion repeat it, with the calls that led there.
pub fn report<'a>(problems: impl IntoIterator<Item = (Value<'a>, String)>) {
    let mut reported = FxHashSet::default();
    for (at, mut message) in problems {
        let locations = at.locations();
        let mut seen = FxHashSet::default();
        let mut calls: Vec<_> = locations.windows(2).map(|it| (it[0].function, it[1])).collect();
        calls.retain(|call| seen.insert(*call));
        if !reported.insert((locations.first().copied(), locations.last().copied())) {
            continue;
        }
        for (callee, call) in calls {
            let (caller, file, line) = (call.function, call.file, call.line);
            message += &format!("\n  in `{callee}`, which `{caller}` calls at {file}:{line}");
        }
        at.error(&message);
    }
}
