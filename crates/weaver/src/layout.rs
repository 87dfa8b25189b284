//! Places out-of-line code, and keeps every jump within its reach.
//!
//! Sizes are upper bounds, so distances err towards the long side. Stubs gather in islands, by
//! preference where control does not pass. A jump too long for one instruction goes from island
//! to island, which takes no register.

use crate::output::Stub;
use crate::walk::Walked;
use crate::{Effect, Function, Label, Piece, Target, Woven, WovenBlock};
use std::collections::HashMap;

/// Islands are at most this fraction of a jump's reach apart.
const ISLANDS_PER_REACH: u32 = 8;

struct Island<Op> {
    /// The block that it is in or behind, and if in it, how many pieces come first.
    block: usize,
    split: Option<usize>,
    offset: u32,
    is_in_the_way: bool,
    code: Vec<Piece<Op>>,
}

struct Layout<'a, T: Target> {
    function: &'a Function<T::Op>,
    bodies: Vec<Vec<Piece<T::Op>>>,
    /// By block, then by piece, with one more for the block's end.
    offsets: Vec<Vec<u32>>,
    islands: Vec<Island<T::Op>>,
    label_count: u32,
}

pub(crate) fn place<T: Target>(function: &Function<T::Op>, walked: Walked<T::Op>) -> Woven<T::Op> {
    let Walked { code, sites, label_count } = walked;
    let (bodies, stubs): (Vec<_>, Vec<_>) =
        code.into_iter().map(|code| (code.inline, code.stubs)).unzip();
    let (offsets, islands) = (Vec::new(), Vec::new());
    let mut layout = Layout::<T> { function, bodies, offsets, islands, label_count };
    layout.gather_islands(stubs);
    let starts = layout.relay_far_jumps();
    Woven { blocks: layout.blocks(&starts), sites, label_count: layout.label_count }
}

impl<T: Target> Layout<'_, T> {
    fn bytes(&self, pieces: &[Piece<T::Op>]) -> u32 {
        let bytes = |piece: &Piece<T::Op>| match piece {
            Piece::Keep(step) | Piece::Redirect(step, _) => self.function.steps[*step].bytes,
            Piece::New(_, instruction) => T::bytes(instruction),
            Piece::Label(_) => 0,
        };
        pieces.iter().map(bytes).sum()
    }

    fn label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    /// Whether an island behind this block is out of the way. A run of jumps may be a table that
    /// the hardware indexes, so it stays in one piece.
    fn has_gap_behind(&self, block: usize) -> bool {
        let blocks = &self.function.blocks;
        let is_lone_jump = |index: usize| {
            blocks.get(index).is_some_and(|block| block.steps.len() == 1)
                && self.function.first_jump(index) == blocks[index].steps.start
        };
        !(blocks[block].falls_through || is_lone_jump(block) && is_lone_jump(block + 1))
    }

    fn gather_islands(&mut self, stubs: Vec<Vec<Stub<T::Op>>>) {
        let count = self.bodies.len();
        let mut to_next_gap = vec![0u32; count + 1];
        for block in (0..count).rev() {
            let beyond = if self.has_gap_behind(block) { 0 } else { to_next_gap[block + 1] };
            to_next_gap[block] = beyond.saturating_add(self.bytes(&self.bodies[block]));
        }
        let (mut offset, mut waiting_bytes, mut last_island) = (0, 0, 0);
        let (mut waiting, mut oldest) = (Vec::new(), None);
        for (block, stubs) in stubs.into_iter().enumerate() {
            let mut stubs = stubs.into_iter().peekable();
            let length = self.bodies[block].len();
            let (mut offsets, mut to_gap) = (Vec::with_capacity(length + 1), to_next_gap[block]);
            for at in 0..=length {
                let mut ends_site = false;
                while let Some((_, stub)) = stubs.next_if(|(end, _)| *end == at) {
                    ends_site = true;
                    oldest.get_or_insert(offset);
                    waiting_bytes += self.bytes(&stub);
                    waiting.extend(stub);
                }
                offsets.push(offset);
                let is_overdue =
                    offset + waiting_bytes - last_island > T::JUMP_REACH / ISLANDS_PER_REACH;
                let at_gap = at == length && self.has_gap_behind(block);
                // The assembler compresses much of what is counted here at its full size.
                let distance = oldest.map(|oldest| (offset - oldest).max(waiting_bytes) / 4 * 3);
                let would_exceed = |reach: u32, ahead: u32| {
                    distance.is_some_and(|distance| distance.saturating_add(ahead / 4 * 3) > reach)
                };
                let cannot_wait = would_exceed(T::SHORT_JUMP_REACH, to_next_gap[block + 1]);
                // One jump over the stubs costs less than a longer branch at each check.
                let is_stranded = ends_site
                    && would_exceed(T::SHORT_JUMP_REACH, 0)
                    && to_gap / 4 * 3 > T::BRANCH_REACH - T::SHORT_JUMP_REACH;
                let is_last = at == length && block + 1 == count && !waiting.is_empty();
                let may_split = at == length || ends_site || self.is_between_own(block, at);
                if is_last || at_gap && cannot_wait || is_stranded || is_overdue && may_split {
                    let split = (at < length).then_some(at);
                    let is_in_the_way = at < length || self.function.blocks[block].falls_through;
                    let code = std::mem::take(&mut waiting);
                    self.islands.push(Island { block, split, offset, is_in_the_way, code });
                    offset += std::mem::take(&mut waiting_bytes);
                    (last_island, oldest) = (offset, None);
                }
                let bytes = self.bytes(self.bodies[block].get(at..=at).unwrap_or_default());
                (offset, to_gap) = (offset + bytes, to_gap - bytes);
            }
            self.offsets.push(offsets);
        }
    }

    /// Whether two of the function's own instructions meet here, and neither is a jump.
    fn is_between_own(&self, block: usize, at: usize) -> bool {
        let is_own = |piece: &Piece<T::Op>| match piece {
            Piece::Keep(step) => !matches!(self.function.steps[*step].effect, Effect::Jump { .. }),
            _ => false,
        };
        at > 0 && self.bodies[block][at - 1..=at].iter().all(is_own)
    }

    /// Returns the labels that must go at the starts of blocks.
    fn relay_far_jumps(&mut self) -> HashMap<usize, Label> {
        // The rest of the reach is room for the relays themselves.
        let reach = T::JUMP_REACH / 4 * 3;
        let mut starts = HashMap::new();
        let mut relays: HashMap<(usize, usize), Label> = HashMap::new();
        for block in 0..self.bodies.len() {
            for at in 0..self.bodies[block].len() {
                let Piece::Keep(step) = self.bodies[block][at] else { continue };
                let Effect::Jump { target: Some(target) } = self.function.steps[step].effect else {
                    continue;
                };
                let (mut from, to) = (self.offsets[block][at], self.offsets[target][0]);
                let mut route = Vec::new();
                while from.abs_diff(to) > reach {
                    let islands = self.islands.iter().map(|island| island.offset).enumerate();
                    let nearest = (islands.filter(|(_, offset)| offset.abs_diff(from) <= reach))
                        .min_by_key(|(_, offset)| offset.abs_diff(to))
                        .filter(|(_, offset)| offset.abs_diff(to) < from.abs_diff(to));
                    let Some((island, offset)) = nearest else { break };
                    route.push(island);
                    from = offset;
                }
                if route.is_empty() {
                    continue;
                }
                let mut next = *starts.entry(target).or_insert_with(|| self.label());
                for island in route.into_iter().rev() {
                    next = *relays.entry((island, target)).or_insert_with(|| {
                        let label = self.label();
                        let relay = [Piece::Label(label), Piece::New(step, T::jump(next))];
                        self.islands[island].code.extend(relay);
                        label
                    });
                }
                self.bodies[block][at] = Piece::Redirect(step, next);
            }
        }
        starts
    }

    fn blocks(&mut self, starts: &HashMap<usize, Label>) -> Vec<WovenBlock<T::Op>> {
        let bodies = std::mem::take(&mut self.bodies).into_iter();
        let mut blocks: Vec<_> =
            bodies.map(|body| WovenBlock { body, island: Vec::new() }).collect();
        for island in std::mem::take(&mut self.islands).into_iter().rev() {
            let mut code = island.code;
            let first = code.iter().find(|piece| matches!(piece, Piece::New(..)));
            let Some(&Piece::New(step, _)) = first else { continue };
            if island.is_in_the_way {
                let over = self.label();
                code.insert(0, Piece::New(step, T::jump(over)));
                code.push(Piece::Label(over));
            }
            match island.split {
                Some(at) => drop(blocks[island.block].body.splice(at..at, code)),
                None => blocks[island.block].island = code,
            }
        }
        for (&block, &label) in starts {
            blocks[block].body.insert(0, Piece::Label(label));
        }
        blocks
    }
}
