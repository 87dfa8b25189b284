//! The code around one access:
//!
//! ```text
//! mask interrupts           borrowing registers if too few are free
//! the access                unless it is a plain store, or an LR
//! unless hooks are off:     before start-up has prepared memory, and while a hook runs
//!     each hook             a copy of it, or a call with its inputs in the mailbox
//! the store, or the LR      nothing else may touch memory between an LR and its SC
//! restore interrupts
//! ```
//!
//! It never touches the program's stack, so it works whatever `sp` holds.

use super::hook::{Operand, Template, Variant};
use super::{Hook, Link};
use crate::rewrite::decode::Unit;
use memloom_records::Claim;
use memloom_records::hooks::{Input, LENT_OFFSETS, MAILBOX, SAVED_OFFSETS, SPILL_OFFSET};
use memloom_riscv::target::{RiscV, Symbolic, load_address, make};
use memloom_riscv::{Instruction, Memory, Op, Register as Named};
use memloom_weaver::{Code, Immediate, Label, Register, RegisterSet, Target, Watched};
use std::cmp::Ordering;

const NONE: Immediate = Immediate::Number(0);

/// One call of a hook.
pub struct Report<'a> {
    pub hook: &'a Hook,
    pub size: u8,
    pub is_store: bool,
    /// Its entry in the section's table, if the hook reads that.
    pub site: usize,
}

pub struct Probes<'a> {
    pub target: &'a RiscV,
    pub is_encoded_next: bool,
    pub links: &'a mut Vec<Link>,
    /// What the codec's weaving must know, for each step.
    pub records: Vec<(usize, Claim, [Label; 2])>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Load,
    Store,
    Reserve,
    Conditional,
    Update,
    /// One that a policy declares.
    Custom,
}

struct Probe<'a, 'b> {
    probes: &'a mut Probes<'b>,
    code: &'a mut Code<Op>,
    step: usize,
    access: Symbolic,
    /// What is left to use. The first points to the mailbox when a hook is called.
    spare: Vec<Register>,
    /// What a copy of a hook can use besides, if it sets their values aside.
    lendable: Vec<Register>,
}

fn kind_of(op: Op) -> Kind {
    match (op, op.memory()) {
        (Op::LrW | Op::LrD, _) => Kind::Reserve,
        (Op::ScW | Op::ScD, _) => Kind::Conditional,
        (_, Some(Memory::Atomic { .. })) => Kind::Update,
        (_, Some(Memory::Store { .. } | Memory::StoreFloat { .. })) => Kind::Store,
        _ => Kind::Load,
    }
}

fn is_float(register: Register) -> bool {
    usize::from(register.number()) >= Register::COUNT
}

fn zero() -> Register {
    Named::ZERO.into()
}

impl Probes<'_> {
    pub fn write(
        &mut self,
        watched: Watched<Op>,
        unit: &Unit,
        reports: &[Report],
        code: &mut Code<Op>,
    ) {
        let Watched { step, access, mut free, mut lendable } = watched;
        let (access, dead) = (access.instruction, free.iter().copied().collect::<RegisterSet>());
        let kind = if unit.peek().is_some() { Kind::Custom } else { kind_of(access.op) };
        // The operands must outlast the access, and `gp` is not the program's to load.
        let keeps_result_apart = access.result.is_some_and(|result| {
            kind == Kind::Reserve
                || access.sources.contains(&Some(result))
                || [Named::ZERO, Named::GP].map(Register::from).contains(&result)
        });
        let needs_third = matches!(kind, Kind::Update | Kind::Custom);
        let needed = 1 + usize::from(keeps_result_apart) + usize::from(needs_third);
        // A call needs `t0` and `t1` for itself.
        let is_for_call = |each: &Register| [Named::T0, Named::T1].contains(&(*each).into());
        let mut for_call: Vec<Register> = free.extract_if(.., |each| is_for_call(each)).collect();
        let state = match free.len().cmp(&needed) {
            Ordering::Greater => free.pop(),
            Ordering::Equal => for_call.pop(),
            Ordering::Less => None,
        };
        let suitable = lendable.extract_if(.., |each| !is_for_call(each));
        let borrowed: Vec<Register> = suitable.take(needed.saturating_sub(free.len())).collect();
        let mut spare = [free, borrowed.clone(), for_call].concat();
        let apart = keeps_result_apart.then(|| spare.remove(0));
        let third = needs_third.then(|| spare.remove(0));

        let mut probe = Probe { probes: self, code, step, access, spare, lendable };
        match state {
            Some(state) => probe.code.push(RiscV::mask_interrupts(state)),
            None => probe.raw(|target, code| target.borrow_at(code, SPILL_OFFSET, &borrowed)),
        }
        match (kind, apart.zip(third)) {
            (Kind::Custom, Some((value, base))) => probe.around_custom(reports, value, base),
            _ => probe.access_and_hooks(kind, reports, apart, third),
        }
        match state {
            Some(state) => probe.code.push(RiscV::restore_interrupts(state)),
            None => probe.raw(|target, code| target.give_back_at(code, SPILL_OFFSET, &borrowed)),
        }
        probe.note_dead(dead);
    }
}

impl Probe<'_, '_> {
    fn access_and_hooks(
        &mut self,
        kind: Kind,
        reports: &[Report],
        apart: Option<Register>,
        updated: Option<Register>,
    ) {
        let (access, skip) = (self.access, self.code.label());
        let result = apart.or(access.result).unwrap_or(zero());
        let operand = access.sources[1].unwrap_or(zero());
        match kind {
            Kind::Store => {}
            Kind::Reserve => {
                let op = if access.op == Op::LrW { Op::Lw } else { Op::Ld };
                self.code.push(Symbolic { op, result: Some(result), immediate: NONE, ..access });
            }
            _ if apart.is_some() => self.code.push(Symbolic { result: apart, ..access }),
            _ => self.code.keep(),
        }
        if kind == Kind::Conditional {
            self.branch(Op::Bne, result, zero(), skip);
        }
        self.unless_off(skip);
        if let Some(updated) = updated {
            self.update(updated, result, operand);
        }
        for report in reports {
            let value = if report.is_store { updated.unwrap_or(operand) } else { result };
            self.hook(report, value);
        }
        self.code.bind(skip);
        let is_wanted = |each: &Register| ![Named::ZERO, Named::GP].contains(&(*each).into());
        match (kind, apart, access.result.filter(is_wanted)) {
            (Kind::Store | Kind::Reserve, ..) => self.code.keep(),
            (_, Some(apart), Some(result)) => self.push(Op::Addi, result, &[apart], NONE),
            _ => {}
        }
    }

    /// Only memory shows what it loads and stores, so an ordinary load looks there.
    fn around_custom(&mut self, reports: &[Report], value: Register, base: Register) {
        self.push(Op::Addi, base, &[self.address().0], NONE);
        self.access.sources[0] = Some(base);
        for is_store in [false, true] {
            if is_store {
                self.code.keep();
            }
            if reports.iter().any(|report| report.is_store == is_store) {
                let skip = self.code.label();
                self.unless_off(skip);
                self.code.push(Symbolic { result: Some(value), ..self.access });
                let due = reports.iter().filter(|report| report.is_store == is_store);
                due.for_each(|report| self.hook(report, value));
                self.code.bind(skip);
            }
        }
    }

    fn unless_off(&mut self, skip: Label) {
        let (flag, upper) = (self.spare[0], self.code.label_here());
        self.push(Op::Auipc, flag, &[], Immediate::RelativeHigh(MAILBOX, 0));
        self.push(Op::Lw, flag, &[flag], Immediate::RelativeLow(upper));
        self.branch(Op::Beq, flag, zero(), skip);
    }

    fn hook(&mut self, report: &Report, value: Register) {
        let variant = report.hook.variant(report.size);
        if self.copy(variant, report, value).is_none() {
            self.call(variant, report, value);
        }
    }

    fn push(&mut self, op: Op, result: Register, sources: &[Register], immediate: Immediate) {
        self.code.push(make(op, Some(result), sources, immediate));
    }

    fn branch(&mut self, op: Op, left: Register, right: Register, to: Label) {
        self.code.push(make(op, None, &[left, right], Immediate::Label(to)));
    }

    fn link(&mut self, link: Link) -> Immediate {
        self.probes.links.push(link);
        Immediate::Linked(self.probes.links.len() as u32 - 1)
    }

    /// Code whose accesses a codec must leave as they are.
    fn raw(&mut self, write: impl FnOnce(&RiscV, &mut Code<Op>)) {
        let start = self.code.label_here();
        write(self.probes.target, self.code);
        let range = [start, self.code.label_here()];
        self.probes.records.extend(self.probes.is_encoded_next.then_some((
            self.step,
            Claim::Borrowing,
            range,
        )));
    }

    /// Nothing in the code shows that a hook's entry reads no register.
    fn note_dead(&mut self, dead: RegisterSet) {
        if self.probes.is_encoded_next {
            let claim = Claim::Noted { dead: dead.0, flags: 0 };
            self.probes.records.push((self.step, claim, [self.code.label_here(); 2]));
        }
    }

    /// Computes what an AMO has stored, since reading it back could disturb a device.
    fn update(&mut self, new: Register, old: Register, operand: Register) {
        let (name, width) = self.access.op.mnemonic().split_once('.').unwrap_or_default();
        let combine = match name {
            "amoadd" => Some(Op::Add),
            "amoxor" => Some(Op::Xor),
            "amoor" => Some(Op::Or),
            "amoand" => Some(Op::And),
            _ => None,
        };
        if let Some(op) = combine {
            return self.push(op, new, &[old, operand], NONE);
        }
        // The old value has been sign-extended, which keeps the order, signed or not.
        let is_narrow = width == "w" && self.probes.target.isa.xlen.bytes() == 8;
        self.push(if is_narrow { Op::Addiw } else { Op::Addi }, new, &[operand], NONE);
        if name != "amoswap" {
            let stays = self.code.label();
            let op = if name.ends_with('u') { Op::Bltu } else { Op::Blt };
            let [left, right] = if name.starts_with("amomin") { [new, old] } else { [old, new] };
            self.branch(op, left, right, stays);
            self.push(Op::Addi, new, &[old], NONE);
            self.code.bind(stays);
        }
    }

    /// The base, and what is added to it.
    fn address(&self) -> (Register, Immediate) {
        let has_offset = !matches!(self.access.op.memory(), Some(Memory::Atomic { .. }));
        let offset = if has_offset { self.access.immediate } else { NONE };
        (self.access.sources[0].unwrap_or(zero()), offset)
    }

    /// The register that already holds an input.
    fn holder(&self, input: Input, value: Register) -> Option<Register> {
        match (input, self.address()) {
            (Input::Address, (base, NONE)) => Some(base),
            (Input::Value, _) if !is_float(value) => Some(value),
            _ => None,
        }
    }

    fn compute(&mut self, input: Input, to: Register, report: &Report, value: Register) {
        match input {
            Input::Address => {
                let (base, offset) = self.address();
                self.code.push(RiscV::add(to, base, offset));
            }
            Input::Value if !is_float(value) => self.push(Op::Addi, to, &[value], NONE),
            Input::Value if report.size == 4 => self.push(Op::FmvXW, to, &[value], NONE),
            Input::Value => self.push(Op::FmvXD, to, &[value], NONE),
            Input::Site => {
                let (upper, site) = (self.code.label_here(), self.link(Link::Site(report.site)));
                self.push(Op::Auipc, to, &[], site);
                self.push(Op::Addi, to, &[to], Immediate::RelativeLow(upper));
            }
        }
    }

    /// `None`, having written nothing, if the hook cannot be copied here.
    fn copy(&mut self, variant: &Variant, report: &Report, value: Register) -> Option<()> {
        let template = variant.template.as_ref().filter(|_| !self.probes.is_encoded_next)?;
        let input_in = |register: Register| {
            let index = usize::from(register.number().checked_sub(Named::A0.number())?);
            Input::ALL.get(index).copied().filter(|input| variant.inputs.contains(input))
        };
        let mut names = [zero(); Register::COUNT];
        let lendable = self.lendable.iter().take(LENT_OFFSETS.len());
        let (mut spare, mut to_compute) = (self.spare.iter().chain(lendable).copied(), Vec::new());
        for register in template.named.iter() {
            let held = input_in(register)
                .filter(|_| !template.written.contains(register))
                .and_then(|input| self.holder(input, value));
            let name = held.or_else(|| spare.next())?;
            names[usize::from(register.number())] = name;
            to_compute.extend(input_in(register).filter(|_| held.is_none()).zip(Some(name)));
        }
        let lent = Vec::from_iter(self.lendable.iter().copied().filter(|it| names.contains(it)));
        let [load, store] = self.probes.target.word_ops();
        self.each_in_mailbox(&lent, |mailbox, each, at| make(store, None, &[mailbox, each], at));
        for (input, to) in to_compute {
            self.compute(input, to, report, value);
        }
        self.paste(template, &names);
        self.each_in_mailbox(&lent, |mailbox, each, at| make(load, Some(each), &[mailbox], at));
        Some(())
    }

    /// `access` gets a register that points to the mailbox, a lent one, and that one's place.
    fn each_in_mailbox(
        &mut self,
        lent: &[Register],
        access: impl Fn(Register, Register, Immediate) -> Symbolic,
    ) {
        if !lent.is_empty() {
            load_address(self.code, self.spare[0], MAILBOX, 0);
        }
        for (&register, offset) in lent.iter().zip(LENT_OFFSETS) {
            self.code.push(access(self.spare[0], register, Immediate::Number(offset)));
        }
    }

    fn paste(&mut self, template: &Template, names: &[Register]) {
        let labels: Vec<Label> = (0..=template.lines.len()).map(|_| self.code.label()).collect();
        for ((instruction, operand), &label) in template.lines.iter().zip(&labels) {
            let immediate = match operand {
                Operand::Number => Immediate::Number(instruction.imm),
                Operand::Line(line) => Immediate::Label(labels[*line]),
                Operand::LowPartOf(line) => Immediate::RelativeLow(labels[*line]),
                Operand::Link(link) => self.link(link.clone()),
            };
            let rename = |register: Named| names[register.index()].into();
            let [rd, rs1, rs2] = [instruction.rd, instruction.rs1, instruction.rs2].map(rename);
            self.code.bind(label);
            self.code.push(Instruction { rd, rs1, rs2, ..*instruction }.symbolic(immediate));
        }
        self.code.bind(labels[template.lines.len()]);
    }

    fn call(&mut self, variant: &Variant, report: &Report, value: Register) {
        let [load, store] = self.probes.target.word_ops();
        let (mailbox, link) = (self.spare[0], Register::from(Named::T0));
        let put = |code: &mut Code<Op>, op: Op, register: Register, offset: i32| {
            code.push(make(op, None, &[mailbox, register], Immediate::Number(offset)));
        };
        load_address(self.code, mailbox, MAILBOX, 0);
        let saved = [link, Named::T1.into()].into_iter().zip(SAVED_OFFSETS);
        let saved: Vec<_> = saved.filter(|(register, _)| !self.spare.contains(register)).collect();
        saved.iter().for_each(|&(register, offset)| put(self.code, store, register, offset));
        // The value first, which may be in the link. So may the base, which the site then replaces.
        for input in [Input::Value, Input::Address, Input::Site] {
            let (op, register) = match self.holder(input, value) {
                _ if !variant.inputs.contains(&input) => continue,
                Some(register) => (store, register),
                None if input == Input::Value && report.size == 4 => (Op::Fsw, value),
                None if input == Input::Value => (Op::Fsd, value),
                None => {
                    self.compute(input, link, report, value);
                    (store, link)
                }
            };
            put(self.code, op, register, input.offset());
        }
        self.note_dead(self.spare[1..].iter().copied().collect());
        let entry = self.link(Link::Call(variant.entry.clone()));
        self.push(Op::Jal, link, &[], entry);
        for (register, offset) in saved {
            self.push(load, register, &[mailbox], Immediate::Number(offset));
        }
    }
}
