//! Deletes the compiler's range checks that are there only for plain objects whose addresses escape.
//!
//! A check goes only if it and its out-of-line path have exactly the shape that the weaver gives
//! them. One that stays costs time and nothing else.

use super::decode::{Code, Source};
use super::records::{Coverage, Site};
use crate::elf::Object;
use memloom_records::{Claim, symbols};
use memloom_riscv::{Instruction, Op, Register};
use std::ops::Range;

/// Marks the units as dropped, and returns the sites that have lost their checks.
pub fn drop_optional<'a>(
    object: &Object,
    code: &mut Code,
    coverage: &'a Coverage,
) -> Vec<&'a Site> {
    let mut unchecked = Vec::new();
    for site in coverage.sites_in(code.section) {
        if let Claim::Encoded { optional_check: true, .. } = site.record.claim
            && let Some(parts) = (Matcher { object, code }).check_and_raw_path(site)
        {
            parts.into_iter().flatten().for_each(|unit| code.units[unit].is_dropped = true);
            unchecked.push(site);
        }
    }
    unchecked
}

/// Positions are indices of units.
struct Matcher<'a> {
    object: &'a Object,
    code: &'a Code,
}

impl Matcher<'_> {
    fn check_and_raw_path(&self, site: &Site) -> Option<[Range<usize>; 2]> {
        let (start, end) =
            (self.code.unit_at(site.range.start)?, self.code.unit_at(site.range.end)?);
        let (body, out) = self.check(start, symbols::PROTECTED_START, Op::Bgeu)?;
        let access = match self.check(out, symbols::CONSTANTS_START, Op::Bltu) {
            Some((next, back)) => (back == body).then_some(next)?,
            None => out,
        };
        self.instruction(access)?.op.memory()?;
        let is_fallen_into = self.code.units[out.checked_sub(1)?].falls_through();
        (self.jump(access + 1)? == end && !is_fallen_into).then_some([start..body, out..access + 2])
    }

    fn instruction(&self, at: usize) -> Option<Instruction> {
        self.code.units.get(at).filter(|unit| unit.source == Source::Woven)?.instruction()
    }

    fn target(&self, at: usize) -> Option<usize> {
        let place = self.code.target(self.object, &self.code.units[at])?;
        self.code.unit_at(place.offset).filter(|_| place.section == self.code.section)
    }

    fn jump(&self, at: usize) -> Option<usize> {
        self.instruction(at).filter(|each| each.op == Op::Jal && each.rd == Register::ZERO)?;
        self.target(at)
    }

    /// Returns what follows the check, and where it branches to.
    fn check(&self, start: usize, window: &str, branch: Op) -> Option<(usize, usize)> {
        let scratch = self.instruction(start).filter(|each| each.op == Op::Auipc)?.rd;
        let relocation = self.code.relocation(self.object, &self.code.units[start])?;
        let computes = |at: usize, op: Op| {
            self.instruction(at).is_some_and(|each| each.op == op && each.rd == scratch)
        };
        let names_window = self.object.symbols[relocation.symbol].name == window;
        if !(names_window && computes(start + 1, Op::Addi) && computes(start + 2, Op::Sub)) {
            return None;
        }
        let at = start + 3 + usize::from(computes(start + 3, Op::Addi));
        let test =
            self.instruction(at).filter(|each| each.rs1 == scratch && each.rs2 == Register::GP)?;
        if test.op == branch {
            return Some((at + 1, self.target(at)?));
        }
        // A branch that does not reach has become the opposite one, over a jump.
        let is_lengthened = test.op.opposite_branch() == Some(branch) && self.target(at)? == at + 2;
        is_lengthened.then_some((at + 2, self.jump(at + 1)?))
    }
}
