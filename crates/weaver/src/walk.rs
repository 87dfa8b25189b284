//! Weaves the blocks in flow order, carrying second addresses from each to its successors.

use crate::flow::Flow;
use crate::pins::Pins;
use crate::scratch::Position;
use crate::seconds::Seconds;
use crate::site::SiteWeaver;
use crate::{Code, Codec, Effect, Function, Piece, Register, RegisterSet, Site, Target, sharing};

pub(crate) struct Walked<Op> {
    /// By block.
    pub code: Vec<Code<Op>>,
    pub sites: Vec<Site<Op>>,
    pub label_count: u32,
}

pub(crate) fn walk<T: Target>(
    target: &T,
    function: &Function<T::Op>,
    codec: &Codec<T::Op>,
    flow: &Flow,
    pins: &Pins,
) -> Walked<T::Op> {
    let count = function.blocks.len();
    let mut walked = Walked { code: Vec::new(), sites: Vec::new(), label_count: 0 };
    walked.code.resize_with(count, || Code::new(0));
    let mut seconds_out = vec![Seconds::default(); count];
    let mut habits = [None; Register::COUNT];
    let busy: Vec<RegisterSet> = (function.blocks.iter().enumerate())
        .map(|(index, block)| flow.busy_from(function, index, block.steps.start))
        .collect();
    for &block in &flow.order {
        let mut seconds = inherit(function, flow, block, &seconds_out);
        for pin in &pins.assumed[block] {
            if !seconds.holds_exactly(pin.holder, pin.base) {
                seconds.set(pin.holder, pin.base, 0);
            }
        }
        let mut code = Code::new(walked.label_count);
        let (steps, first_jump) =
            (function.blocks[block].steps.clone(), function.first_jump(block));
        let busy_later = function.blocks[block].successors.iter().map(|&next| busy[next]).collect();
        for step in steps.start..first_jump {
            code.step = step;
            if let Effect::Access(access) = &function.steps[step].effect {
                let (pins, owed) = (&pins.within[block], &pins.owed[block]);
                let position = Position { function, flow, block, step, pins, owed };
                let call =
                    sharing::call(target, position, access, codec, (&mut code, &mut seconds));
                walked.sites.push(call.unwrap_or_else(|| {
                    let (code, seconds, habits) = (&mut code, &mut seconds, &mut habits);
                    SiteWeaver { target, position, code, seconds, habits, busy_later }
                        .weave(access, codec)
                }));
            } else {
                code.inline.push(Piece::Keep(step));
            }
            seconds.pass(&function.steps[step]);
        }
        code.step = first_jump.min(steps.end.saturating_sub(1));
        for pin in &pins.owed[block] {
            if !seconds.holds_exactly(pin.holder, pin.base) {
                target.second_address(&mut code, pin.holder, pin.base);
                seconds.set(pin.holder, pin.base, 0);
            }
        }
        for step in first_jump..steps.end {
            code.inline.push(Piece::Keep(step));
            seconds.pass(&function.steps[step]);
        }
        seconds_out[block] = seconds;
        walked.label_count = code.label_count;
        walked.code[block] = code;
    }
    walked
}

/// What all predecessors agree on. One that has not been walked yet holds nothing.
fn inherit<Op>(function: &Function<Op>, flow: &Flow, block: usize, out: &[Seconds]) -> Seconds {
    match flow.predecessors[block].split_first() {
        Some((&first, others)) if block != 0 && !function.blocks[block].entered_unseen => {
            let mut seconds = out[first].clone();
            others.iter().for_each(|&other| seconds.keep_common(&out[other]));
            seconds
        }
        _ => Seconds::default(),
    }
}
