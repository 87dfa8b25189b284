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

pub fn after_allocation(function: &Function) -> Result<(), String> {
    prepare::allow_late_prologue(function.ir());
    headroom::release(function)
}

pub fn weave(function: &Function, encoding: &Encoding) -> Result<(), String> {
    // A function with a section of its own may have to run while the routines' memory is out of reach.
    let is_apart = encoding.codec.shares_routines && function.ir().symbol().section().is_some();
    let inline = is_apart.then(|| encoding.codec.clone().sharing_routines(false));
    let codec = inline.as_ref().unwrap_or(&encoding.codec);
    let names = names::Names::of(function)?;
    if let Some(described) = describe::describe(function, names, Some(encoding)) {
        let woven = memloom_weaver::weave(&encoding.target, &described.code, codec);
        apply::apply(function, names, encoding, &described, &woven);
    }
    Ok(())
}
