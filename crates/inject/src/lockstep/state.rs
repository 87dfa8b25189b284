//! The registers and the RAM of all lanes, and what an instruction of the golden run does to them.

use super::lanes::{Lanes, PACK, Pack, Word, Words, set_lane};
use crate::deviation::Deviation;
use crate::{Golden, Program};
use memloom_riscv::{Format, Instruction, Memory, Op, Register};
use memloom_sim::arithmetic::{branches, compute};
use memloom_sim::{Hart, Ram, sign_extend, truncate};

/// What an access at a lane's own address costs, in instructions of a run on its own.
const STRAY_COST: u64 = 16;
/// A lane leaves when it has cost so much more than it would on its own.
const CREDIT: u64 = 1 << 16;

/// The golden run before an instruction.
#[derive(Clone, Copy)]
pub(super) struct Leader<'a> {
    pub time: u64,
    pub hart: &'a Hart,
    pub ram: &'a Ram,
}

pub(super) enum Followed {
    Yes,
    /// Nothing has changed. It can be tried again without the lanes in [`State::leavers`].
    SomeCannot,
    /// Nothing has changed. See [`State::find_readers`].
    NotModelled,
}

/// What the runs do with an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Its result follows from its operands.
    Arithmetic,
    Branch,
    /// Its result is the same in all, and so must be any operand.
    Jump,
    Load {
        bytes: u8,
        signed: bool,
    },
    Store {
        bytes: u8,
    },
    /// It reaches no memory, and no integer register that is not in its fields.
    Simple,
    Other,
}

impl Class {
    pub fn of(op: Op) -> Self {
        match (op.memory(), op.format()) {
            (Some(Memory::Load { bytes, signed }), _) => Self::Load { bytes, signed },
            (Some(Memory::Store { bytes }), _) => Self::Store { bytes },
            (Some(_), _) | (_, Format::Stack | Format::Pair) => Self::Other,
            _ if op == Op::Ebreak => Self::Other,
            (_, Format::Branch) => Self::Branch,
            _ if matches!(op, Op::Jal | Op::Jalr | Op::Auipc) => Self::Jump,
            _ if compute::<8>(op, 0, 0, 0).is_some() => Self::Arithmetic,
            _ => Self::Simple,
        }
    }
}

pub(super) struct State<'a, const WORD: u8, W> {
    program: &'a Program<'a>,
    registers: [Vec<Pack<W>>; 32],
    /// A bit for each register that has a pack.
    varying: u32,
    words: Words<W>,
    occupied: Vec<[W; PACK]>,
    /// For each lane, the time until which its accesses at addresses of its own are paid for.
    debts: Vec<u64>,
    result: Vec<Pack<W>>,
    /// The lanes with an address of their own for the present access.
    strays: Vec<(usize, u32)>,
    pub leavers: Vec<usize>,
    /// The number of packs computed.
    pub work: u64,
}

#[inline(always)]
fn in_register<'a, W: Word>(
    all: &'a [Vec<Pack<W>>; 32],
    hart: &Hart,
    register: Register,
) -> Lanes<'a, W> {
    Lanes { packs: &all[register.index()], golden: W::cut(hart.get(register)) }
}

impl<'a, const WORD: u8, W: Word> State<'a, WORD, W> {
    const WITHIN: u32 = WORD as u32 - 1;

    pub fn new(program: &'a Program<'a>) -> Self {
        let (registers, words, occupied, debts, result, strays, leavers) = Default::default();
        let (varying, work) = (0, 0);
        Self { program, registers, varying, words, occupied, debts, result, strays, leavers, work }
    }

    #[inline(always)]
    fn golden_word(ram: &Ram, address: u32) -> W {
        W::cut(ram.load(address, WORD).unwrap_or(0))
    }

    /// Gives a run the next lane. No lane is used twice, so it still equals the golden run.
    pub fn add(&mut self, Leader { hart, ram, .. }: Leader, deviation: &Deviation) {
        let lane = self.debts.len();
        self.debts.push(0);
        self.occupied.resize(lane / PACK + 1, [W::default(); PACK]);
        self.occupied[lane / PACK][lane % PACK] = W::cut(u64::MAX);
        let invert = |packs: &mut Vec<Pack<W>>, golden: W, bits: u64| {
            set_lane(packs, golden, lane, W::cut(golden.into() ^ bits))
        };
        for &(register, bits) in deviation.registers.iter().filter(|it| it.0 != Register::ZERO) {
            invert(&mut self.registers[register.index()], W::cut(hart.get(register)), bits);
            self.varying |= 1 << register.number();
        }
        for &(address, bits) in &deviation.words {
            invert(self.words.at(address), Self::golden_word(ram, address), bits);
        }
    }

    pub fn vacate(&mut self, lane: usize) {
        self.occupied[lane / PACK][lane % PACK] = W::default();
    }

    /// The registers and words of some lanes of one pack.
    pub fn deviations(
        &self,
        Leader { hart, ram, time }: Leader,
        lanes: &[usize],
    ) -> Vec<Deviation> {
        let mut all =
            Vec::from_iter(lanes.iter().map(|_| Deviation { time, ..Default::default() }));
        let differences = |value: Lanes<W>| {
            let (values, golden) = (value.pack(lanes[0] / PACK).copied(), value.golden.into());
            let each = move |values: [W; PACK]| {
                lanes.iter().map(move |lane| values[lane % PACK].into() ^ golden).enumerate()
            };
            values.into_iter().flat_map(each).filter(|&(_, bits)| bits != 0)
        };
        for register in Register::all() {
            let bits = differences(in_register(&self.registers, hart, register));
            bits.for_each(|(index, bits)| all[index].registers.push((register, bits)));
        }
        for (address, packs) in self.words.iter() {
            let bits = differences(Lanes { packs, golden: Self::golden_word(ram, address) });
            bits.for_each(|(index, bits)| all[index].words.push((address, bits)));
        }
        all
    }

    /// Drops the packs that no longer differ. Returns whether each lane differs in something that
    /// the golden run may still read, and the number of packs.
    pub fn sweep(&mut self, leader: Leader, golden: &Golden) -> (Vec<bool>, u64) {
        let (mut differences, mut count) = (vec![[W::default(); PACK]; self.occupied.len()], 0);
        for register in Register::all() {
            let value = in_register(&self.registers, leader.hart, register);
            value.add_differences(&mut differences);
        }
        self.words.edit_all(|address, packs| {
            let value = Self::golden_word(leader.ram, address);
            packs.retain(|pack| pack.differs(value, &self.occupied));
            let mut parts = (address..=address + Self::WITHIN).step_by(4);
            if !parts.all(|part| golden.is_finished_with(part, leader.time)) {
                Lanes { packs, golden: value }.add_differences(&mut differences);
            }
            count += packs.len() as u64;
        });
        (differences.as_flattened().iter().map(|&bits| bits != W::default()).collect(), count)
    }

    /// Adds to the leavers the lanes that differ in some registers, or in the words with some bytes.
    pub fn find_readers(
        &mut self,
        Leader { hart, ram, .. }: Leader,
        registers: u32,
        addresses: impl Iterator<Item = u32>,
    ) {
        let registers = Register::all().filter(|it| registers >> it.number() & 1 != 0);
        let registers = registers.map(|it| in_register(&self.registers, hart, it));
        let words = addresses.map(|address| address & !Self::WITHIN).map(|address| Lanes {
            packs: self.words.get(address),
            golden: Self::golden_word(ram, address),
        });
        let lanes = registers.chain(words).flat_map(|it| it.differing(&self.occupied));
        self.leavers.extend(lanes.map(|(lane, _)| lane));
    }

    /// Whether [`Self::find_readers`] can find any.
    pub fn may_differ(&self, registers: u32, mut addresses: impl Iterator<Item = u32>) -> bool {
        self.varying & registers != 0 || addresses.any(|it| !self.words.get(it).is_empty())
    }

    /// For when the golden run goes on alone, which would leave old values in the unused lanes.
    pub fn forget_all(&mut self) {
        self.clear(u32::MAX);
        self.words.edit_all(|_, packs| packs.clear());
    }

    /// Gives all lanes the golden value of the word with that byte.
    pub fn clear_word(&mut self, address: u32) {
        self.words.at(address & !Self::WITHIN).clear();
    }

    /// Gives all lanes the golden values.
    #[inline(always)]
    pub fn clear(&mut self, registers: u32) {
        while let found @ 1.. = self.varying & registers {
            self.registers[found.trailing_zeros() as usize].clear();
            self.varying ^= 1 << found.trailing_zeros();
        }
    }

    #[inline(always)]
    fn write_result(&mut self, register: Register) {
        self.work += self.result.len() as u64;
        if register != Register::ZERO {
            let bit = 1 << register.number();
            self.varying = self.varying & !bit | if self.result.is_empty() { 0 } else { bit };
            std::mem::swap(&mut self.registers[register.index()], &mut self.result);
        }
    }

    #[inline(always)]
    pub fn follow(&mut self, leader: Leader, class: Class, instruction: Instruction) -> Followed {
        let Instruction { rd, rs1, rs2, imm, .. } = instruction;
        let (sources, target) = (1 << rs1.number() | 1 << rs2.number(), 1 << rd.number());
        let is_varying = self.varying & sources != 0;
        let address = truncate(leader.hart.get(rs1).wrapping_add(imm as u64), WORD);
        match class {
            Class::Arithmetic if is_varying => self.compute(leader, instruction),
            Class::Branch if is_varying => return self.branch(leader, instruction),
            Class::Jump if is_varying || address >> 32 != 0 && instruction.op == Op::Jalr => {
                return Followed::NotModelled;
            }
            Class::Arithmetic | Class::Jump => self.clear(target),
            Class::Branch => {}
            Class::Load { bytes, .. } | Class::Store { bytes } => {
                let Some(address) = Self::in_one_word(leader.ram, address, bytes) else {
                    return Followed::NotModelled;
                };
                if is_varying || !self.words.get(address).is_empty() {
                    return self.access(leader, class, instruction, (address, bytes));
                }
                self.clear(target);
            }
            Class::Simple if self.varying & (sources | target) == 0 => {}
            Class::Simple | Class::Other => return Followed::NotModelled,
        }
        Followed::Yes
    }

    #[inline(always)]
    fn in_one_word(ram: &Ram, address: u64, bytes: u8) -> Option<u32> {
        let address = u32::try_from(address).ok()?;
        let fits = (address & Self::WITHIN) + u32::from(bytes) <= WORD.into();
        (fits && ram.bytes(address, 1).is_some()).then_some(address)
    }

    #[inline(never)]
    fn compute(&mut self, leader: Leader, Instruction { op, rd, rs1, rs2, imm }: Instruction) {
        let [left, right] = [rs1, rs2].map(|it| in_register(&self.registers, leader.hart, it));
        let (occupied, result) = (&self.occupied[..], &mut self.result);
        with_constant_op!(op => left.combine(right, occupied, result, |left, right| {
            compute::<WORD>(op, left, right, imm).unwrap_or(0)
        }));
        self.write_result(rd);
    }

    #[inline(never)]
    fn branch(
        &mut self,
        leader: Leader,
        Instruction { op, rs1, rs2, .. }: Instruction,
    ) -> Followed {
        let [left, right] = [rs1, rs2].map(|it| in_register(&self.registers, leader.hart, it));
        let golden = left.combine(right, &self.occupied, &mut self.result, |left, right| {
            (branches::<WORD>(op, left, right) == Some(true)).into()
        });
        let others = Lanes { packs: &self.result, golden }.differing(&self.occupied);
        self.leavers.extend(others.map(|(lane, _)| lane));
        if self.leavers.is_empty() { Followed::Yes } else { Followed::SomeCannot }
    }

    #[inline(never)]
    fn access(
        &mut self,
        leader: Leader,
        class: Class,
        instruction: Instruction,
        (address, bytes): (u32, u8),
    ) -> Followed {
        self.strays.clear();
        if self.varying >> instruction.rs1.number() & 1 != 0 {
            self.find_strays(leader, instruction, bytes);
            if !self.leavers.is_empty() {
                return Followed::SomeCannot;
            }
        }
        match class {
            Class::Load { signed, .. } => self.load(leader, instruction.rd, address, bytes, signed),
            _ => self.store(leader, instruction.rs2, address, bytes),
        }
        Followed::Yes
    }

    fn find_strays(&mut self, leader: Leader, instruction: Instruction, bytes: u8) {
        let bases = in_register(&self.registers, leader.hart, instruction.rs1);
        for (lane, base) in bases.differing(&self.occupied) {
            let address = truncate(base.into().wrapping_add(instruction.imm as u64), WORD);
            let debt = &mut self.debts[lane];
            *debt = leader.time.max(*debt) + STRAY_COST;
            // What a lane stored among the code, it would have to run.
            let is_data = |&address: &u32| {
                !self.program.is_code(address)
                    && !self.program.is_code(address + u32::from(bytes) - 1)
            };
            match Self::in_one_word(leader.ram, address, bytes).filter(is_data) {
                Some(address) if *debt < leader.time + CREDIT => self.strays.push((lane, address)),
                _ => self.leavers.push(lane),
            }
        }
        self.work += STRAY_COST * self.strays.len() as u64;
    }

    #[inline(always)]
    fn load(&mut self, leader: Leader, to: Register, address: u32, bytes: u8, signed: bool) {
        let word = |address: u32| {
            let golden = Self::golden_word(leader.ram, address & !Self::WITHIN);
            Lanes { packs: self.words.get(address), golden }
        };
        // Its bytes go to the top of the word, and then down.
        let unused = 8 * u32::from(WORD - bytes);
        let extract = |word: u64, address: u32| {
            let top = truncate(
                word << ((unused - 8 * (address & Self::WITHIN)) % (8 * u32::from(WORD))),
                WORD,
            );
            let down = unused % (8 * u32::from(WORD));
            if signed { (sign_extend(top, WORD) >> down) as u64 } else { top >> down }
        };
        let (nothing, occupied) =
            (Lanes { packs: Lanes::NONE, golden: W::default() }, &self.occupied);
        let golden = match bytes == WORD {
            true => word(address).combine(nothing, occupied, &mut self.result, |word, _| word),
            false => word(address)
                .combine(nothing, occupied, &mut self.result, |it, _| extract(it, address)),
        };
        for &(lane, own) in &self.strays {
            let value = W::cut(extract(word(own).get(lane).into(), own));
            set_lane(&mut self.result, golden, lane, value);
        }
        self.write_result(to);
    }

    #[inline(always)]
    fn store(&mut self, leader: Leader, from: Register, address: u32, bytes: u8) {
        let insert = |word: u64, value: u64, address: u32| {
            let shift = 8 * (address & Self::WITHIN);
            word ^ (word ^ value << shift) & truncate(u64::MAX, bytes) << shift
        };
        let (aligned, values) =
            (address & !Self::WITHIN, in_register(&self.registers, leader.hart, from));
        let old = Lanes {
            packs: self.words.get(aligned),
            golden: Self::golden_word(leader.ram, aligned),
        };
        let golden = match bytes == WORD {
            true => values.combine(
                Lanes { packs: Lanes::NONE, ..old },
                &self.occupied,
                &mut self.result,
                |it, _| it,
            ),
            false => old.combine(values, &self.occupied, &mut self.result, |word, it| {
                insert(word, it, address)
            }),
        };
        for &(lane, _) in &self.strays {
            set_lane(&mut self.result, golden, lane, old.get(lane));
        }
        self.work += self.result.len() as u64;
        self.words.at(aligned).clone_from(&self.result);
        for &(lane, own) in &self.strays {
            let word = own & !Self::WITHIN;
            let golden = if word == aligned { golden } else { Self::golden_word(leader.ram, word) };
            let packs = self.words.at(word);
            let new =
                insert(Lanes { packs, golden }.get(lane).into(), values.get(lane).into(), own);
            set_lane(packs, golden, lane, W::cut(new));
        }
    }
}
