//! Expands one access.
//!
//! ```text
//!           borrow registers          if too few are free
//!           holder = second address   unless a register has it already
//!   start:  range check → plain       if the target may be plain and the sequence would be wrong
//!           mask interrupts           if the access is indivisible
//!           the codec's sequence      each check → failed
//!   resume: restore interrupts
//!   end:    give registers back
//!
//!   plain:  for a load, range check → back, if it is a protected constant
//!           the access itself; go to end
//!   failed: have the runtime perform the access; go to resume
//! ```
//!
//! Where the runtime can repeat the sequence, `failed` names only the sequence's first load.

use crate::codec::located;
use crate::scratch::{NEVER, Outlook, Position};
use crate::seconds::{Second, Seconds};
use crate::slots::{self, Destination, Slot, Slots};
use crate::{
    Access, Code, Codec, Immediate, Instruction, Label, Piece, PlainMemory, Reach, Register,
    RegisterSet, Role, Sequence, Site, Target, Treatment, Value, Window,
};
use std::collections::BTreeMap;

pub(crate) struct SiteWeaver<'a, T: Target> {
    pub target: &'a T,
    pub position: Position<'a, T::Op>,
    pub code: &'a mut Code<T::Op>,
    pub seconds: &'a mut Seconds,
    /// By base: the register that last held its second address.
    pub habits: &'a mut [Option<Register>; Register::COUNT],
    /// What the program uses in the blocks that follow this one.
    pub busy_later: RegisterSet,
}

/// What an access needs, before any register is chosen.
struct Shape<'a, Op> {
    sequence: Option<&'a Sequence<Op>>,
    destination: Destination,
    range_checked: bool,
    optional_check: bool,
    indivisible: bool,
    /// The address must be formed first, because its offset works with no other base.
    forms_address: bool,
}

/// A way to serve a [`Shape`].
struct Demand {
    slots: Option<Slots>,
    keeps_holder: bool,
    /// Registers for the sequence. The first also serves the range check and as the link.
    scratch_count: usize,
    /// Those, and the ones for the address and the interrupt state; but not the holder.
    total: usize,
}

struct Chosen {
    holder: Option<Register>,
    others: Vec<Register>,
    borrowed: Vec<Register>,
}

impl<Op> Shape<'_, Op> {
    fn uses_second(&self) -> bool {
        self.sequence.is_some_and(|sequence| sequence.last_read(Value::SecondBase).is_some())
    }

    fn demand(&self, keeps_holder: bool) -> Demand {
        let slots = self.sequence.map(|code| slots::assign(code, self.destination, keeps_holder));
        let needs_link = self.sequence.is_none_or(|sequence| {
            sequence.last_check().is_some() && (keeps_holder || !self.uses_second())
        });
        let scratch_count = (slots.as_ref().map_or(0, |slots| slots.scratch_count))
            .max(usize::from(needs_link || self.range_checked));
        let total = scratch_count + usize::from(self.forms_address) + usize::from(self.indivisible);
        Demand { slots, keeps_holder, scratch_count, total }
    }
}

impl<T: Target> SiteWeaver<'_, T> {
    pub fn weave(mut self, access: &Access<T::Op>, codec: &Codec<T::Op>) -> Site<T::Op> {
        let step = self.position.step;
        if access.reach == Reach::Plain {
            let start = self.code.label_here();
            self.code.inline.push(Piece::Keep(step));
            return Site { step, start, end: self.code.label_here(), treatment: Treatment::Raw };
        }
        let (target, shape) = (self.target, self.shape(access, codec));
        let mut instruction = access.instruction;
        let suits = |offset: Immediate, excess: i32| {
            let offset = from_holder(offset, excess);
            offset.zip(shape.sequence).is_some_and(|(offset, sequence)| {
                sequence.takes_offset(target, Value::SecondBase, offset)
            })
        };
        let shared_base = self.position.flow.base[step];
        let known = self.seconds.iter().find(|second| {
            Some(second.base) == shared_base
                && !self.position.operands().contains(second.holder)
                && suits(instruction.immediate, second.excess)
        });
        let spent_base = shared_base.filter(|&base| {
            known.is_none()
                && suits(instruction.immediate, 0)
                && self.may_spend(&shape, access, base)
        });
        let known = known.or(spent_base.map(|base| Second { holder: base, base, excess: 0 }));
        let (demand, Chosen { holder, mut others, borrowed }) =
            self.choose(&shape, shared_base, known);

        if !borrowed.is_empty() {
            target.borrow(self.code, &borrowed);
        }
        self.seconds.forget(others.iter().copied().collect());
        let interrupt_state = shape.indivisible.then(|| others.pop()).flatten();
        if let (true, Some(base)) = (shape.forms_address, &mut instruction.sources[0]) {
            let address = others.remove(demand.scratch_count);
            self.code.push(T::add(address, *base, instruction.immediate));
            (*base, instruction.immediate) = (address, Immediate::Number(0));
        }
        let second = known.or_else(|| {
            let (holder, base) = (holder?, instruction.sources[0]?);
            let excess = match instruction.immediate {
                offset @ Immediate::Number(number) if !suits(offset, 0) => number,
                _ => 0,
            };
            if excess != 0 {
                self.code.push(T::add(holder, base, Immediate::Number(excess)));
            }
            target.second_address(self.code, holder, if excess == 0 { base } else { holder });
            self.seconds.set(holder, base, excess);
            Some(Second { holder, base, excess })
        });

        let (start, end) = (self.code.label_here(), self.code.label());
        let checked = instruction.sources[0].filter(|_| shape.range_checked).map(|base| {
            let (address, plain) = ((base, instruction.immediate), self.code.label());
            target.range_check(self.code, Window::Ram, address, others[0], plain);
            (address, plain, self.code.label_here())
        });
        match (shape.sequence, &demand.slots) {
            (Some(sequence), Some(slots)) => {
                let registers = Assignment { slots, second, scratch: &others, interrupt_state };
                self.expand(sequence, instruction, &registers, end);
            }
            _ => {
                self.code.push(T::perform(others[0]));
                self.code.push(instruction);
                // The runtime takes a jump here for a stub's way back, which gives it the pc.
                self.code.push(T::add(others[0], others[0], Immediate::Number(0)));
                self.code.bind(end);
            }
        }
        if let Some((address, plain, protected)) = checked {
            let has_window = matches!(
                codec.plain_memory,
                PlainMemory::Objects | PlainMemory::Regions { has_constants: false }
            );
            self.code.stub(plain, |code| {
                if has_window && instruction.result.is_some() {
                    target.range_check(code, Window::Constants, address, others[0], protected);
                }
                code.push(instruction);
                code.push(T::jump(end));
            });
        }
        if !borrowed.is_empty() {
            target.give_back(self.code, &borrowed);
        }
        let spent = holder.filter(|_| !demand.keeps_holder || spent_base.is_some());
        self.seconds.forget(borrowed.iter().copied().chain(spent).collect());
        let Shape { range_checked, optional_check, indivisible, .. } = shape;
        let treatment =
            Treatment::Encoded { instruction, range_checked, optional_check, indivisible };
        Site { step, start, end, treatment }
    }

    /// Whether a store can turn its base into the second address, which is the shorter instruction.
    fn may_spend(&self, shape: &Shape<T::Op>, access: &Access<T::Op>, base: Register) -> bool {
        let Position { function, flow, block, step, .. } = self.position;
        let block = &function.blocks[block];
        let live =
            if step + 1 < block.steps.end { flow.live_before[step + 1] } else { block.live_out };
        let is_done_with_base = shape.sequence.is_some_and(|sequence| {
            let is_straight = sequence.last_check().is_none() && !sequence.has_branches();
            is_straight && sequence.last_read(Value::Base) < sequence.first_read(Value::SecondBase)
        });
        is_done_with_base
            && !shape.range_checked
            && access.instruction.sources[1].is_some_and(|data| data != base)
            && (function.scratch - function.last_resort - live).contains(base)
            && !flow.wanted_after[step].contains(base)
    }

    fn shape<'a>(&self, access: &Access<T::Op>, codec: &'a Codec<T::Op>) -> Shape<'a, T::Op> {
        let Instruction { result, sources: [base, _], immediate, .. } = access.instruction;
        let forms_address = codec.forms_address(self.target, access);
        let sequence =
            codec.sequence(self.target, access, forms_address || immediate == Immediate::Number(0));
        // The runtime makes its own range check.
        let ordinary = sequence.filter(|_| access.reach == Reach::Object);
        let needs_check = access.reach == Reach::Anything
            || ordinary.is_some()
                && match codec.plain_memory {
                    PlainMemory::Objects => false,
                    PlainMemory::Constants => result.is_some(),
                    PlainMemory::Regions { .. } => true,
                };
        let optional_check =
            !needs_check && ordinary.is_some_and(|sequence| !sequence.suits_plain_objects);
        Shape {
            sequence,
            destination: match result.filter(|result| self.target.temporaries().contains(result)) {
                None => Destination::Unusable,
                result if result == base && !forms_address => Destination::Base,
                Some(_) => Destination::Free,
            },
            range_checked: needs_check || optional_check,
            optional_check,
            indivisible: sequence
                .is_some_and(|sequence| access.indivisible || sequence.needs_indivisibility),
            forms_address,
        }
    }

    fn choose(
        &mut self,
        shape: &Shape<T::Op>,
        base: Option<Register>,
        known: Option<Second>,
    ) -> (Demand, Chosen) {
        let Position { function, pins, .. } = self.position;
        let outlook = Outlook::at(&self.position, self.seconds, self.target.temporaries());
        let next_use = base.map_or(NEVER, |base| outlook.next_use(base));
        let mut free = outlook.ranked.clone();
        let mut holder = known.map(|second| second.holder);
        if let (None, Some(base)) = (holder, base.filter(|_| next_use < NEVER)) {
            let pinned = pins.iter().find(|pin| pin.base == base && free.contains(&pin.holder));
            let habit = &mut self.habits[base.index()];
            holder = pinned.map(|pin| pin.holder).or_else(|| {
                outlook.holder_for(base, *habit, self.busy_later, function.last_resort)
            });
            *habit = holder;
        }
        free.retain(|&register| Some(register) != holder);

        // Keeping the holder may take one more register. That must not be a dearer one.
        let (keeping, spending) = (shape.demand(true), shape.demand(false));
        let own_use =
            known.map_or(next_use, |second| outlook.held_use(second.holder).min(next_use));
        let is_cheaper = |&register: &Register| {
            outlook.held_use(register) > own_use && !function.last_resort.contains(register)
        };
        let keeps = keeping.total == spending.total
            || own_use < NEVER && free.get(keeping.total - 1).is_some_and(is_cheaper);
        let demand = if keeps { keeping } else { spending };

        let needs_holder = shape.uses_second() && holder.is_none();
        let wanted = demand.total + usize::from(needs_holder);
        free.truncate(wanted);
        let operands = self.position.operands();
        let taken = free.iter().copied().collect::<RegisterSet>() | operands | holder;
        let others =
            self.target.temporaries().iter().copied().filter(|&register| !taken.contains(register));
        let borrowed: Vec<Register> = others.take(wanted - free.len()).collect();
        free.extend(&borrowed);
        if needs_holder {
            holder = Some(free.remove(0));
        }
        (demand, Chosen { holder, others: free, borrowed })
    }

    fn expand(
        &mut self,
        sequence: &Sequence<T::Op>,
        access: Instruction<T::Op>,
        assignment: &Assignment,
        end: Label,
    ) {
        let Assignment { slots, second, scratch, interrupt_state } = *assignment;
        let holder = second.map(|second| second.holder);
        let register = |value: Value| match value {
            Value::Base => access.sources[0],
            Value::SecondBase => holder,
            Value::Data => access.sources[1],
            Value::Loaded => access.result,
            Value::Fixed(register) => Some(register),
            Value::Temporary(temporary) => match slots.of[usize::from(temporary)] {
                Slot::Destination => access.result,
                Slot::Holder => holder,
                Slot::Scratch(index) => Some(scratch[index]),
            },
        };
        let second_offset = second.and_then(|second| from_holder(access.immediate, second.excess));
        let second_offset = second_offset.unwrap_or(access.immediate);
        let failed = self.code.label();
        if let Some(state) = interrupt_state {
            self.code.push(T::mask_interrupts(state));
        }
        let targets = sequence.code.iter().filter(|(role, _)| *role == Role::Branch);
        let labels: BTreeMap<i32, Label> =
            targets.map(|(_, branch)| (branch.immediate, self.code.label())).collect();
        let bind =
            |code: &mut Code<T::Op>, at: i32| labels.get(&at).inspect(|&&label| code.bind(label));
        let result = sequence.result.and_then(|result| register(Value::Temporary(result)));
        let (mut first_load, mut spent_base) =
            (None, holder.filter(|_| holder == access.sources[0]));
        for (&(role, template), at) in sequence.code.iter().zip(0..) {
            bind(self.code, at);
            if let Some(base) =
                spent_base.take_if(|_| template.sources.contains(&Some(Value::SecondBase)))
            {
                self.target.second_address(self.code, base, base);
            }
            if role == Role::Locate && sequence.is_repeatable && result == access.result {
                first_load.get_or_insert_with(|| self.code.label_here());
            }
            let result = template.result.and_then(register);
            let immediate = match (role, template.sources[0], result) {
                (Role::Anchor, _, Some(result)) => {
                    self.target.data_address(self.code, result, template.immediate);
                    continue;
                }
                (Role::Locate | Role::Address, Some(base), _) => {
                    let offset =
                        if base == Value::SecondBase { second_offset } else { access.immediate };
                    located(self.target, base, offset, template.immediate)
                        .expect("the offset was tested")
                }
                (Role::Check, ..) => Immediate::Label(failed),
                (Role::Branch, ..) => Immediate::Label(labels[&template.immediate]),
                _ => Immediate::Number(template.immediate),
            };
            let sources = template.sources.map(|source| source.and_then(register));
            self.code.push(Instruction { op: template.op, result, sources, immediate });
        }
        bind(self.code, sequence.code.len() as i32);
        if let Some((to, from)) = access.result.zip(result).filter(|(to, from)| to != from) {
            self.code.push(T::add(to, from, Immediate::Number(0)));
        }
        let mut resume = end;
        if let Some(state) = interrupt_state {
            resume = self.code.label_here();
            self.code.push(T::restore_interrupts(state));
        }
        self.code.bind(end);

        let link = scratch.first().copied().or(holder);
        if let Some(link) = link.filter(|_| sequence.last_check().is_some()) {
            let lost = access.sources[0].zip(holder).filter(|_| slots.base_is_lost);
            self.code.stub(failed, |code| {
                if let Some(first_load) = first_load {
                    code.push(T::perform(link));
                    return code.push(T::jump(first_load));
                }
                let mut again = access;
                if let Some((base, holder)) = lost {
                    self.target.first_address(code, base, holder, link);
                    again.immediate = second_offset;
                }
                code.push(T::perform(link));
                code.push(again);
                code.push(T::jump(resume));
            });
        }
    }
}

/// An access's offset from the address whose second address a holder has.
fn from_holder(offset: Immediate, excess: i32) -> Option<Immediate> {
    match offset {
        Immediate::Number(number) => number.checked_sub(excess).map(Immediate::Number),
        symbolic => (excess == 0).then_some(symbolic),
    }
}

/// The registers that a sequence runs in.
#[derive(Clone, Copy)]
struct Assignment<'a> {
    slots: &'a Slots,
    second: Option<Second>,
    scratch: &'a [Register],
    interrupt_state: Option<Register>,
}
