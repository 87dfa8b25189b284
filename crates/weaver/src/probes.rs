//! Puts code that only watches around each access.

use crate::flow::Flow;
use crate::walk::Walked;
use crate::{
    Access, Code, Effect, Function, Piece, Register, Site, Target, Treatment, Woven, layout,
};

/// One access, and the room that there is for watching it.
pub struct Watched<'a, Op> {
    pub step: usize,
    pub access: &'a Access<Op>,
    /// Dead both before and behind the access, the cheapest first.
    pub free: Vec<Register>,
    /// Those that hold a value, but that the access does not name, so that they can be borrowed.
    pub lendable: Vec<Register>,
}

/// `probe` writes all that takes an access's place, so also the access itself.
pub fn observe<T: Target>(
    target: &T,
    function: &Function<T::Op>,
    mut probe: impl FnMut(Watched<T::Op>, &mut Code<T::Op>),
) -> Woven<T::Op> {
    let flow = Flow::of(function, |_| None);
    let mut walked = Walked { code: Vec::new(), sites: Vec::new(), label_count: 0 };
    for block in &function.blocks {
        let mut code = Code::new(walked.label_count);
        for step in block.steps.clone() {
            code.step = step;
            let Effect::Access(access) = &function.steps[step].effect else {
                code.inline.push(Piece::Keep(step));
                continue;
            };
            let usable =
                function.scratch - function.steps[step].reads - function.steps[step].writes;
            let (mut free, lendable): (Vec<_>, Vec<_>) = (target.temporaries().iter().copied())
                .filter(|&register| usable.contains(register))
                .partition(|&register| !flow.live_before[step].contains(register));
            free.sort_by_key(|&register| function.last_resort.contains(register));
            let start = code.label_here();
            probe(Watched { step, access, free, lendable }, &mut code);
            let end = code.label_here();
            // An island may go where a stub's site ends.
            code.stubs.push((code.inline.len(), Vec::new()));
            walked.sites.push(Site { step, start, end, treatment: Treatment::Raw });
        }
        walked.label_count = code.label_count;
        walked.code.push(code);
    }
    layout::place::<T>(function, walked)
}
