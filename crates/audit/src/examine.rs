//! Walks a region with its facts, and weighs each claim that the records make about it.

use crate::access::{touched_from, width, wrap};
use crate::code::{Arrival, Code, Control};
use crate::facts::Facts;
use crate::flow::Flow;
use crate::image::Image;
use crate::memory_map::{MemoryMap, extent};
use crate::reference::Reference;
use crate::sandbox::Sandbox;
use crate::shape::{self, Access, Knowledge, Shape};
use crate::trial::{Proof, Verdict, try_shape};
use crate::{Error, Exemption};
use memloom_records::{Claim, Layout, Origin, Record};
use memloom_riscv::{Instruction, Op, Register};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

/// Evidence about some lines, from one region.
pub(crate) enum Finding {
    Sound { origin: Origin, lines: Vec<usize>, proof: Arc<Proof> },
    Unsound { origin: Origin, lines: Vec<usize>, reason: String },
    Exempt { origin: Option<Origin>, line: usize, exemption: Exemption },
    Problem { line: usize, reason: &'static str },
}

/// What the regions share while they are examined in parallel.
pub(crate) struct Examiner<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    map: &'a MemoryMap,
    reference: &'a Reference,
    verdicts: RwLock<FxHashMap<Shape, Verdict>>,
}

impl<'a> Examiner<'a> {
    pub fn new(
        image: &'a Image<'a>,
        code: &'a Code,
        map: &'a MemoryMap,
        reference: &'a Reference,
    ) -> Self {
        Self { image, code, map, reference, verdicts: RwLock::default() }
    }

    pub fn examine(&self, region: Range<usize>) -> Result<Vec<Finding>, Error> {
        let (code, map) = (self.code, self.map);
        let mut sandbox = Sandbox::new(self.image, code, map);
        let region_start = code.lines[region.start].address;
        let skipped = self.image.records.partition_point(|record| record.start < region_start);
        let mut records = self.image.records[skipped..].iter().peekable();
        let (mut findings, mut error) = (Vec::new(), None);
        let mut plain: Option<(&Record, u32)> = None;
        Flow::solve(code, map, region).visit(|index, facts| {
            let line = &code.lines[index];
            let mut previous_site = None;
            while let Some(record) = records.next_if(|record| record.start <= line.address) {
                match record.claim {
                    _ if record.start != line.address => {}
                    // Folding identical functions leaves several records of one site.
                    _ if previous_site == Some((record.end, &record.claim)) => {}
                    Claim::Encoded { instruction, range_checked, indivisible, .. } => {
                        previous_site = Some((record.end, &record.claim));
                        let access = Instruction::from_word(instruction, map.xlen)
                            .filter(|claimed| {
                                width(claimed.op).is_some() || claimed.op == Op::Ebreak
                            })
                            .map(|instruction| Access { instruction, range_checked, indivisible });
                        match self.examine_site(&mut sandbox, index, record, access, facts) {
                            Ok(finding) => findings.push(finding),
                            Err(failure) => error = Some(failure),
                        }
                    }
                    Claim::Plain { address } => plain = Some((record, address)),
                    _ => {}
                }
            }
            if let Some(instruction) = line.instruction()
                && let Some(bytes) = width(instruction.op)
            {
                let known = facts.constant(instruction.rs1);
                let known = known.and_then(|base| touched_from(map.xlen, base, instruction));
                // Taking the record makes it good for one access only.
                if let Some((record, claimed)) =
                    plain.take().filter(|(record, _)| line.address < record.end)
                {
                    findings.push(self.examine_plain(
                        index,
                        record.origin,
                        [Some(extent(claimed, bytes)), known],
                    ));
                } else if known.is_some_and(|touched| map.is_spill(&touched)) {
                    let exemption = Exemption::EmergencySpill;
                    findings.push(Finding::Exempt { origin: None, line: index, exemption });
                }
            }
            if self.gives_away_wrong_gp(index, facts) {
                let reason = "control leaves here while gp may not hold the distance";
                findings.push(Finding::Problem { line: index, reason });
            }
        });
        error.map_or(Ok(findings), Err)
    }

    /// Whether control goes from this line to code that takes `gp` on trust, without it.
    fn gives_away_wrong_gp(&self, index: usize, before: &Facts) -> bool {
        let (code, line) = (self.code, &self.code.lines[index]);
        let holds_distance =
            |facts: &Facts| facts.constant(Register::GP) == Some(self.map.distance.into());
        let holds_after = match line.instruction() {
            Some(instruction) if instruction.rd == Register::GP => {
                let mut after = before.clone();
                after.apply(instruction, line.address);
                holds_distance(&after)
            }
            _ => holds_distance(before),
        };
        if holds_after || code.controls[index].boots(self.map) {
            return false;
        }
        let trusts_gp = |address: u32| {
            self.map.runtime.contains(&address)
                || code
                    .index_of(address)
                    .is_none_or(|target| code.arrivals[target] == Arrival::Entry)
        };
        match code.controls[index] {
            Control::Next => trusts_gp(line.end()),
            Control::Branch(target) => trusts_gp(target) || trusts_gp(line.end()),
            Control::Jump(target) => trusts_gp(target),
            Control::Call(_) | Control::IndirectCall | Control::Perform | Control::Leave => true,
            Control::Stop => false,
        }
    }

    fn examine_plain(
        &self,
        line: usize,
        origin: Origin,
        touched: [Option<Range<u64>>; 2],
    ) -> Finding {
        match touched.into_iter().flatten().find(|touched| !self.map.is_plain(touched)) {
            None => {
                Finding::Exempt { origin: Some(origin), line, exemption: Exemption::PlainObject }
            }
            Some(Range { start: address, .. }) => {
                let reason = format!("a raw access to {address:#010x}, which is encoded memory");
                Finding::Unsound { origin, lines: vec![line], reason }
            }
        }
    }

    fn verdict(&self, sandbox: &mut Sandbox<'_>, shape: Shape) -> Result<Verdict, Error> {
        if let Some(verdict) =
            self.verdicts.read().unwrap_or_else(PoisonError::into_inner).get(&shape)
        {
            return Ok(verdict.clone());
        }
        let verdict = try_shape(&shape, sandbox, self.reference)?;
        self.verdicts
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(shape, verdict.clone());
        Ok(verdict)
    }

    fn examine_site(
        &self,
        sandbox: &mut Sandbox<'_>,
        first: usize,
        record: &Record,
        access: Option<Access>,
        facts: &Facts,
    ) -> Result<Finding, Error> {
        let (origin, mut lines) = (record.origin, Vec::with_capacity(8));
        let steps = shape::trace(self.code, self.map, first, record.end, &mut lines);
        let unsound = |lines, why: &dyn std::fmt::Display| {
            let name = access.map_or("access", |access| access.instruction.op.mnemonic());
            Ok(Finding::Unsound {
                origin,
                lines,
                reason: format!("this encoded `{name}` is not sound: {why}"),
            })
        };
        let Some(mut access) = access else {
            return unsound(lines, &"its record names no memory instruction");
        };
        access.instruction = shape::with_operands(access.instruction);
        let steps = match steps {
            Ok(steps) => steps,
            // The lines that were traced may be any part of the program.
            Err(flaw) => {
                return unsound(
                    self.code.indices(record.start..record.end.max(record.start + 1)).collect(),
                    &flaw,
                );
            }
        };
        if facts.constant(Register::GP) != Some(self.map.distance.into()) {
            return unsound(lines, &"gp may not hold the distance");
        }
        let mut verdict_knowing =
            |knowledge| self.verdict(sandbox, Shape::new(access, &steps, facts, knowledge));
        let proof = match verdict_knowing(Knowledge::RelativeToBase)? {
            Ok(proof) => proof,
            Err(flaw) => match verdict_knowing(Knowledge::Everything)? {
                Ok(proof) => proof,
                Err(other) => return unsound(lines, &flaw.max(other)),
            },
        };
        if let Some(base) = facts.constant(access.instruction.rs1)
            && !(access.range_checked || proof.always_hands_over)
            && let address = wrap(self.map.xlen, base.wrapping_add_signed(proof.offset.into()))
            && !self.may_be_treated_as_encoded(address)
        {
            return unsound(
                lines,
                &format_args!("{address:#010x} is plain memory, which it would garble"),
            );
        }
        Ok(Finding::Sound { origin, lines, proof })
    }

    fn may_be_treated_as_encoded(&self, address: u64) -> bool {
        // Compilers keep accesses through a null pointer, so that they trap.
        let is_near_null = wrap(self.map.xlen, address.wrapping_add(2048)) <= 4096;
        self.map.is_protected(address)
            || is_near_null
            || self.map.layout == Layout::Split && self.reference.keeps_value_in_first_cell()
    }
}
