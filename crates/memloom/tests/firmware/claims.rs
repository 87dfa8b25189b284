//! What each shipped codec claims, tried on its compiled code in a linked program.

use anyhow::{Result, bail, ensure};
use memloom_records::{Layout, symbols};
use memloom_sim::Bus;

use crate::machine::Machine;
use crate::program::{Program, RV32, RV64, Target};

const RANDOM_PATTERNS: usize = 4096;
const STORES: usize = 1 << 20;

type Cells = [u64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Accepted(u64),
    Repaired(u64),
    Detected,
}
use Verdict::{Accepted, Detected, Repaired};

struct Codec {
    machine: Machine,
    encode: u32,
    decode: u32,
    repairs: u32,
    word_bytes: u8,
    /// A protected word, which the cells are said to come from.
    address: u64,
}

impl Codec {
    fn new(target: Target, policy: &str, seed: u64) -> Result<Self> {
        let arguments = ["empty.c", &format!("--seed={seed}")];
        let program = Program::build(target, Some((policy, Layout::Split)), arguments)?;
        Ok(Self {
            machine: Machine::boot(&program)?,
            encode: program.elf.address(symbols::ENCODE)?,
            decode: program.elf.address(symbols::DECODE)?,
            repairs: program.elf.address("__memloom_repairs")?,
            word_bytes: target.word_bytes,
            address: program.elf.address("__heap_start")?.into(),
        })
    }

    fn bits(&self) -> u32 {
        8 * u32::from(self.word_bytes)
    }

    fn ones(&self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The same in every run.
    fn random_words(&self, count: usize) -> Vec<u64> {
        let mut bytes = vec![0; 8 * count];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word) & self.ones()).collect()
    }

    fn values(&self) -> Vec<u64> {
        let ones = self.ones();
        [vec![0, 1, ones, ones / 2, ones / 2 + 1, ones / 3], self.random_words(4)].concat()
    }

    fn encode(&mut self, value: u64) -> Result<Cells> {
        self.machine.bus.stores.clear();
        Ok(self.machine.call(self.encode, &[value, self.address])?)
    }

    fn decode_at(&mut self, [first, second]: Cells, address: u64) -> Result<Verdict> {
        let machine = &mut self.machine;
        let (hart, repairs) = (machine.hart.clone(), machine.bus.load(self.repairs, 4));
        machine.bus.stores.clear();
        let outcome = machine.call(self.decode, &[first, second, address]);
        // A fault leaves frames on the stack.
        machine.hart = hart;
        Ok(match outcome {
            Ok([value, _]) if machine.bus.load(self.repairs, 4) == repairs => Accepted(value),
            Ok([value, _]) => Repaired(value),
            Err(trap) if machine.bus.is_fault(trap) => Detected,
            Err(trap) => bail!(trap),
        })
    }

    fn decode(&mut self, cells: Cells) -> Result<Verdict> {
        self.decode_at(cells, self.address)
    }

    /// Every way to flip that many bits of the two cells.
    fn flips(&self, count: u32) -> Vec<Cells> {
        let cells = |pattern: u128| [pattern as u64 & self.ones(), (pattern >> self.bits()) as u64];
        patterns(2 * self.bits(), count).into_iter().map(cells).collect()
    }

    /// Every way to flip one or two bits of a word, and many others.
    fn word_errors(&self) -> Vec<u64> {
        let few = [1, 2].into_iter().flat_map(|count| patterns(self.bits(), count));
        let many = self.random_words(RANDOM_PATTERNS).into_iter().chain([self.ones()]);
        few.map(|pattern| pattern as u64).chain(many).collect()
    }

    /// Tries each error on each value's cells. `expected` gets the value and the error.
    fn expect(&mut self, errors: &[Cells], expected: impl Fn(u64, Cells) -> Verdict) -> Result<()> {
        ensure!(!errors.is_empty(), "there is nothing to try");
        for value in self.values() {
            let cells = self.encode(value)?;
            ensure!(self.decode(cells)? == Accepted(value), "{value:#x} does not come back");
            for &error in errors {
                let verdict = self.decode([cells[0] ^ error[0], cells[1] ^ error[1]])?;
                let expected = expected(value, error);
                ensure!(
                    verdict == expected,
                    "{value:#x} with the error {error:x?} is {verdict:x?}, not {expected:x?}"
                );
            }
        }
        Ok(())
    }

    fn expect_detected(&mut self, errors: &[Cells]) -> Result<()> {
        self.expect(errors, |_, _| Detected)
    }
}

/// All numbers of `width` bits that have `count` of them set.
fn patterns(width: u32, count: u32) -> Vec<u128> {
    let Some(fewer) = count.checked_sub(1) else { return vec![0] };
    let below = |top| patterns(top, fewer).into_iter().map(move |rest| rest | 1 << top);
    (0..width).flat_map(below).collect()
}

#[test]
fn the_patterns_are_complete() {
    assert_eq!(patterns(4, 2), [0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100]);
    assert_eq!(patterns(64, 3).len(), 64 * 63 * 62 / 6);
}

fn check(target: Target, policy: &str, claims: fn(&mut Codec) -> Result<()>) -> Result<()> {
    claims(&mut Codec::new(target, policy, 0)?)
}

crate::tests! { check:
    rv32_duplicate(RV32, "duplicate", duplicate);
    rv64_duplicate(RV64, "duplicate", duplicate);
    rv32_complement(RV32, "complement", complement);
    rv64_complement(RV64, "complement", complement);
    rv32_address(RV32, "address", address);
    rv64_address(RV64, "address", address);
    rv32_an(RV32, "an", an);
    rv64_an(RV64, "an", an);
    rv32_correct(RV32, "correct", correct);
    rv64_correct(RV64, "correct", correct);
}

crate::tests! { never_repeats:
    rv32_mask(RV32, "mask", |[first, second]| first ^ second);
    rv64_mask(RV64, "mask", |[first, second]| first ^ second);
    rv32_counter(RV32, "counter", |[first, _]| first);
    rv64_counter(RV64, "counter", |[first, _]| first);
}

fn duplicate(codec: &mut Codec) -> Result<()> {
    let errors = codec.word_errors();
    let in_one: Vec<Cells> = errors.iter().flat_map(|&error| [[error, 0], [0, error]]).collect();
    codec.expect_detected(&in_one)?;
    let in_both: Vec<Cells> = errors.iter().map(|&error| [error; 2]).collect();
    codec.expect(&in_both, |value, [error, _]| Accepted(value ^ error))
}

fn complement(codec: &mut Codec) -> Result<()> {
    for stuck in [0, codec.ones()] {
        ensure!(codec.decode([stuck; 2])? == Detected, "two cells of {stuck:#x} pass");
    }
    duplicate(codec)
}

fn address(codec: &mut Codec) -> Result<()> {
    codec.expect_detected(&codec.flips(1))?;
    // Every word nearby, and every one or two faults of the address lines.
    let (here, word) = (codec.address, u64::from(codec.word_bytes));
    let nearby = (1..1024).flat_map(|words| [here - words * word, here + words * word]);
    let misdirected = codec.word_errors().into_iter().map(|error| (here ^ error) & !(word - 1));
    let others: Vec<u64> = nearby.chain(misdirected).filter(|&other| other != here).collect();
    for value in codec.values() {
        let cells = codec.encode(value)?;
        for &other in &others {
            let verdict = codec.decode_at(cells, other)?;
            ensure!(verdict == Detected, "{value:#x} from {here:#x} passes at {other:#x}");
        }
    }
    Ok(())
}

fn an(codec: &mut Codec) -> Result<()> {
    let most = if codec.bits() == 32 { 3 } else { 2 };
    (1..=most).try_for_each(|count| codec.expect_detected(&codec.flips(count)))
}

fn correct(codec: &mut Codec) -> Result<()> {
    codec.expect(&codec.flips(1), |value, _| Repaired(value))?;
    codec.expect_detected(&codec.flips(2))
}

/// `value_in` says what any two cells stand for, since these codecs detect nothing.
fn never_repeats(target: Target, policy: &str, value_in: fn(Cells) -> u64) -> Result<()> {
    let mut codec = Codec::new(target, policy, 1)?;
    let value = codec.ones() / 3;
    let mut stored: Vec<Cells> = (0..STORES).map(|_| codec.encode(value)).collect::<Result<_>>()?;
    ensure!(stored.iter().all(|&cells| value_in(cells) == value), "some cells lose the value");
    let with_other_seed = Codec::new(target, policy, 2)?.encode(value)?;
    ensure!(with_other_seed != stored[0], "the seed makes no difference");
    stored.sort_unstable();
    stored.dedup();
    ensure!(stored.len() == STORES, "only {} of {STORES} pairs of cells differ", stored.len());

    let errors = [codec.flips(1), codec.flips(2)].concat();
    codec.expect(&errors, |value, error| Accepted(value ^ value_in(error)))
}
