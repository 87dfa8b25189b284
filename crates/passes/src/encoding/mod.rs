//! Encoded memory.
//!
//! `prepare` and `tuning` work on the IR, `headroom` keeps registers from the allocator, and [`weave`]
//! hands each finished function to the weaver (`describe`, `reach`) and puts the result in its place (`apply`).
//! `escapes` tells the link which plain objects no ordinary access can reach.

mod apply;
pub mod describe;
mod escapes;
pub mod headroom;
pub mod names;
pub mod prepare;
pub mod reach;
pub mod recorder;
pub mod tuning;
mod unrolling;

use memloom_codec::Encoding;
use memloom_llvm::machine::Function;

pub fn weave(function: &Function, encoding: &Encoding) -> Result<(), String> {
    let names = names::Names::of(function)?;
    if let Some(described) = describe::describe(function, names, Some(encoding)) {
        let woven = memloom_weaver::weave(&encoding.target, &described.code, &encoding.codec);
        apply::apply(function, names, encoding, &described, &woven);
    }
    Ok(())
}
