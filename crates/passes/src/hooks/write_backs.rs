//! Where a variable's copy in a register must go back to memory.
//!
//! At each point the copy is *pending* or not. If it is not, memory has its value. If it is, every
//! path has stored to it since other code last ran, or will before other code next runs. So a write
//! of a pending copy is never one that the hook would not have made, which another thread could mind.
//!
//! A pending copy is written before other code runs, before a jump that may lead to where it is not
//! pending, and at the end of a round of a loop that has not written it. No write is made where
//! memory has the value on every path.

use memloom_llvm::ir::{Block, Function, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Store,
    /// The copy is read afresh behind it: for a terminator, at the start of each successor.
    OtherCode,
}

type Edge<'a> = (Block<'a>, Block<'a>);

struct Graph<'a> {
    blocks: Vec<Block<'a>>,
    events: FxHashMap<Block<'a>, Vec<(Value<'a>, Event)>>,
    back_edges: FxHashSet<Edge<'a>>,
}

/// By a walk in depth, so each cycle has one.
fn back_edges(function: Function) -> FxHashSet<Edge> {
    let (mut edges, mut is_open) = (FxHashSet::default(), FxHashMap::default());
    let mut work: Vec<_> = function.blocks().take(1).map(|entry| (Some(entry), entry)).collect();
    while let Some((from, block)) = work.pop() {
        match (from, is_open.get(&block)) {
            (None, _) => _ = is_open.insert(block, false),
            (Some(from), Some(true)) => _ = edges.insert((from, block)),
            (Some(_), Some(false)) => {}
            (Some(_), None) => {
                is_open.insert(block, true);
                work.push((None, block));
                work.extend(block.successors().into_iter().map(|next| (Some(block), next)));
            }
        }
    }
    edges
}

impl<'a> Graph<'a> {
    fn events(&self, block: Block<'a>) -> impl DoubleEndedIterator<Item = Event> {
        self.events[&block].iter().map(|&(_, event)| event)
    }

    fn loop_starts(&self) -> FxHashSet<Block<'a>> {
        self.back_edges.iter().map(|&(_, start)| start).collect()
    }

    /// Adds each successor of a block for which `spreads` holds, until there are no more.
    fn spread(
        &self,
        mut set: FxHashSet<Block<'a>>,
        except: &FxHashSet<Block<'a>>,
        spreads: impl Fn(Block<'a>, bool) -> bool,
    ) -> FxHashSet<Block<'a>> {
        let mut work = self.blocks.clone();
        while let Some(block) = work.pop() {
            if spreads(block, set.contains(&block)) {
                let successors = block.successors().into_iter();
                work.extend(successors.filter(|&next| !except.contains(&next) && set.insert(next)));
            }
        }
        set
    }

    /// The blocks from whose start every path stores to the copy before memory is next of use.
    fn sure_to_store(&self) -> FxHashSet<Block<'a>> {
        let ends_in_other_code = |block: &&Block<'a>| {
            self.events[*block].last().is_some_and(|&(last, _)| Some(last) == block.terminator())
        };
        let read_afresh: FxHashSet<Block> =
            self.blocks.iter().filter(ends_in_other_code).flat_map(|it| it.successors()).collect();
        let (mut sure, mut work) = (FxHashSet::default(), self.blocks.clone());
        while let Some(block) = work.pop() {
            let is_sure = match (self.events(block).next(), block.successors()) {
                (Some(first), _) => first == Event::Store,
                (None, next) => !next.is_empty() && next.iter().all(|it| sure.contains(it)),
            };
            if is_sure && !read_afresh.contains(&block) && sure.insert(block) {
                work.extend(block.predecessors());
            }
        }
        sure
    }

    fn ends_pending(&self, block: Block<'a>, starts_pending: bool) -> bool {
        self.events(block).next_back().map_or(starts_pending, |last| last == Event::Store)
    }

    /// The blocks at whose start the copy is not pending.
    fn current(&self) -> FxHashSet<Block<'a>> {
        let sure = self.sure_to_store();
        let seeds = self.loop_starts().into_iter().chain(self.blocks.first().copied());
        let seeds = seeds.filter(|block| !sure.contains(block)).collect();
        self.spread(seeds, &sure, |block, is_current| !self.ends_pending(block, !is_current))
    }

    fn runs_other_code(&self, block: Block<'a>) -> bool {
        self.events(block).any(|event| event == Event::OtherCode)
    }

    /// The blocks that a round of a loop can reach before other code has run.
    fn early_in_round(&self) -> FxHashSet<Block<'a>> {
        let spreads = |block, is_early| is_early && !self.runs_other_code(block);
        self.spread(self.loop_starts(), &FxHashSet::default(), spreads)
    }
}

/// The instructions before which the copy is written.
pub fn places<'a>(
    function: Function<'a>,
    event: impl Fn(Value<'a>) -> Option<Event>,
) -> FxHashSet<Value<'a>> {
    let blocks: Vec<Block> = function.blocks().collect();
    let events_of = |&block: &Block<'a>| {
        (block, block.instructions().filter_map(|each| Some((each, event(each)?))).collect())
    };
    let events = blocks.iter().map(events_of).collect();
    let graph = Graph { blocks, events, back_edges: back_edges(function) };
    let (current, early) = (graph.current(), graph.early_in_round());
    let is_due_at_end = |block: Block<'a>| {
        let successors = block.successors();
        let ends_round = successors.iter().any(|&next| graph.back_edges.contains(&(block, next)));
        graph.ends_pending(block, !current.contains(&block))
            && (successors.is_empty()
                || successors.iter().any(|next| current.contains(next))
                || ends_round && early.contains(&block) && !graph.runs_other_code(block))
    };
    let behind = graph.spread(FxHashSet::default(), &FxHashSet::default(), |block, is_behind| {
        graph.ends_pending(block, is_behind) && !is_due_at_end(block)
    });
    let mut places = FxHashSet::default();
    for &block in &graph.blocks {
        let mut is_behind = behind.contains(&block);
        for &(instruction, event) in &graph.events[&block] {
            places.extend((is_behind && event == Event::OtherCode).then_some(instruction));
            is_behind = event == Event::Store;
        }
        places.extend(block.terminator().filter(|_| is_behind && is_due_at_end(block)));
    }
    places
}
