//! Expands one access.
//!
//! ```text
//!           borrow registers          if too few are free
//!           holder = base + D         unless a register has it already
//!   start:  range check → plain       if the target may be plain and the sequence would be wrong
//!           mask interrupts           if the access is indivisible
//!           the codec's sequence      each check → failed
//!   resume: restore interrupts
//!   end:    give registers back
//!
//!   plain:  the access itself; go to end
//!   failed: have the runtime perform the access; go to resume
//! ```

use crate::scratch::{NEVER, Outlook, Position};
use crate::seconds::{Second, Seconds};
use crate::slots::{self, Destination, Slot, Slots};
use crate::{
    Access, Code, Codec, Immediate, Instruction, Label, Piece, Reach, Register, RegisterSet, Role,
    Sequence, Site, Target, Treatment, Value,
};

pub(crate) struct SiteWeaver<'a, T: Target> {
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
        let shape = Self::shape(access, codec);
        let mut instruction = access.instruction;
        let shared_base = self.position.flow.base[step];
        let known = self.seconds.iter().find(|second| {
            Some(second.base) == shared_base
                && !self.position.operands().contains(second.holder)
                && Self::second_offset(instruction.immediate, second.excess).is_some()
        });
        let (demand, Chosen { holder, mut others, borrowed }) =
            self.choose(&shape, shared_base, known);

        if !borrowed.is_empty() {
            T::borrow(self.code, &borrowed);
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
            self.code.push(T::second_address(holder, base));
            self.seconds.set(holder, base);
            Some(Second { holder, base, excess: 0 })
        });

        let (start, end) = (self.code.label_here(), self.code.label());
        let mut plain = None;
        if let (true, Some(base)) = (shape.range_checked, instruction.sources[0]) {
            let label = *plain.insert(self.code.label());
            T::range_check(self.code, (base, instruction.immediate), others[0], label);
        }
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
        if let Some(plain) = plain {
            self.code.stub(plain, [instruction, T::jump(end)]);
        }
        if !borrowed.is_empty() {
            T::give_back(self.code, &borrowed);
        }
        let spent = holder.filter(|_| !demand.keeps_holder);
        self.seconds.forget(borrowed.iter().copied().chain(spent).collect());
        let Shape { range_checked, indivisible, .. } = shape;
        let treatment = Treatment::Encoded { instruction, range_checked, indivisible };
        Site { step, start, end, treatment }
    }

    fn shape<'a>(access: &Access<T::Op>, codec: &'a Codec<T::Op>) -> Shape<'a, T::Op> {
        let Instruction { op, result, sources: [base, _], .. } = access.instruction;
        let sequence = codec.sequence(&op);
        let forms_address = !access.offset_is_portable;
        Shape {
            sequence,
            destination: match result.filter(|result| T::TEMPORARIES.contains(result)) {
                None => Destination::Unusable,
                result if result == base && !forms_address => Destination::Base,
                Some(_) => Destination::Free,
            },
            range_checked: match access.reach {
                Reach::Anything => true,
                Reach::Object => sequence.is_some_and(|sequence| !sequence.suits_plain_objects),
                Reach::Protected | Reach::Plain => false,
            },
            indivisible: sequence
                .is_some_and(|sequence| access.indivisible || sequence.needs_indivisibility),
            forms_address,
        }
    }

    fn second_offset(offset: Immediate, excess: i32) -> Option<Immediate> {
        match offset {
            Immediate::Number(number) => number
                .checked_sub(excess)
                .filter(|&rest| T::offset_fits(rest))
                .map(Immediate::Number),
            symbolic => (excess == 0).then_some(symbolic),
        }
    }

    fn choose(
        &mut self,
        shape: &Shape<T::Op>,
        base: Option<Register>,
        known: Option<Second>,
    ) -> (Demand, Chosen) {
        let Position { function, pins, .. } = self.position;
        let outlook = Outlook::at(&self.position, self.seconds, T::TEMPORARIES);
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
        let others = T::TEMPORARIES.iter().copied().filter(|&register| !taken.contains(register));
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
            Value::Fixed(register) => Some(register),
            Value::Temporary(temporary) => match slots.of[usize::from(temporary)] {
                Slot::Destination => access.result,
                Slot::Holder => holder,
                Slot::Scratch(index) => Some(scratch[index]),
            },
        };
        let second_offset = second
            .and_then(|second| Self::second_offset(access.immediate, second.excess))
            .unwrap_or(access.immediate);
        let failed = self.code.label();
        if let Some(state) = interrupt_state {
            self.code.push(T::mask_interrupts(state));
        }
        for (role, template) in &sequence.code {
            self.code.push(Instruction {
                op: template.op,
                result: template.result.and_then(register),
                sources: template.sources.map(|source| source.and_then(register)),
                immediate: match (role, template.sources[0]) {
                    (Role::Locate, Some(Value::SecondBase)) => second_offset,
                    (Role::Locate, _) => access.immediate,
                    (Role::Check, _) => Immediate::Label(failed),
                    (Role::Compute, _) => Immediate::Number(template.immediate),
                },
            });
        }
        let result = sequence.result.and_then(|result| register(Value::Temporary(result)));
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
            let recovery = lost.map(|(base, holder)| T::first_address(base, holder));
            let immediate = if lost.is_some() { second_offset } else { access.immediate };
            let again = [T::perform(link), Instruction { immediate, ..access }, T::jump(resume)];
            self.code.stub(failed, recovery.into_iter().chain(again));
        }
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
