//! Gives each memory instruction its class, and gathers the problems.
//!
//! Every memory instruction starts as missed, and only evidence changes that: a trial that ran it,
//! or an address that is known to be plain. A trial speaks only for control that enters at the
//! site's start, so any other way into a site or its out-of-line code is a problem.

use crate::access::width;
use crate::code::{Arrival, Code};
use crate::examine::{Examiner, Finding};
use crate::image::Image;
use crate::memory_map::{MemoryMap, widened};
use crate::reference::Reference;
use crate::sandbox::Sandbox;
use crate::{Class, Content, Error, Exemption, Line, flow, plain_data, runtime};
use memloom_records::{Claim, Origin};
use memloom_riscv::{Instruction, Memory, Op, SEMIHOSTING_CALL, Xlen};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::ops::Range;

const REGISTER_FIELDS: u32 = 0x01ff_8f80;

/// What has been found out about one line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub class: Option<Class>,
    pub origin: Option<Origin>,
    /// Whether a problem already explains why the line is missed.
    is_explained: bool,
    /// The first line of the sound site that this line belongs to.
    site: Option<u32>,
}

pub(crate) struct Judgement {
    pub marks: Vec<Mark>,
    pub encoded_sites: Vec<Origin>,
    pub problems: Vec<(u32, String)>,
}

fn is_raw_semihosting_call(code: &Code, index: usize, xlen: Xlen) -> bool {
    let word = |index: usize| {
        let line = code.lines.get(index).filter(|line| line.length == 4)?;
        line.instruction()?.to_word(xlen)
    };
    [index.wrapping_sub(1), index, index + 1].map(word) == SEMIHOSTING_CALL.map(Some)
}

/// Every integer load and store, and the other accesses that the records claim.
fn operations(image: &Image<'_>) -> Vec<Op> {
    let words = image.records.iter().filter_map(|record| match record.claim {
        // Without its registers, so that few words are left to decode.
        Claim::Encoded { instruction, .. } => Some(instruction & !REGISTER_FIELDS),
        _ => None,
    });
    let words = words.collect::<FxHashSet<_>>().into_iter();
    let claimed: Vec<_> =
        words.filter_map(|word| Some(Instruction::from_word(word, image.isa.xlen)?.op)).collect();
    let is_wanted = |&op: &Op| match op.memory() {
        Some(Memory::Load { .. } | Memory::Store { .. }) => op.exists_on(image.isa.xlen),
        _ => width(op).is_some() && claimed.contains(&op),
    };
    Op::ALL.iter().copied().filter(is_wanted).collect()
}

impl Judgement {
    fn all_missed(code: &Code, xlen: Xlen) -> Self {
        let mark = |(index, line): (usize, &Line)| {
            let is_access = line.instruction().is_some_and(|instruction| match instruction.op {
                Op::Ebreak => is_raw_semihosting_call(code, index, xlen),
                op => op.memory().is_some(),
            });
            Mark { class: is_access.then_some(Class::Missed), ..Mark::default() }
        };
        let mut marks: Vec<_> = code.lines.iter().enumerate().map(mark).collect();
        let customs = code.customs.iter().filter(|(_, custom)| custom.is_access);
        for &line in customs.map(|(line, _)| line).chain(&code.vector_accesses) {
            marks[line].class = Some(Class::Missed);
        }
        Self { marks, encoded_sites: Vec::new(), problems: Vec::new() }
    }

    fn enter(&mut self, code: &Code, finding: Finding) {
        match finding {
            Finding::Sound { origin, lines, proof } => {
                self.encoded_sites.push(origin);
                for (&line, class) in lines.iter().zip(&proof.classes) {
                    let mark = &mut self.marks[line];
                    (mark.class, mark.origin) = (class.or(mark.class), Some(origin));
                    if mark.site.replace(lines[0] as u32).is_some() {
                        let reason = "two encoded accesses share this instruction";
                        self.problems.push((code.lines[line].address, reason.into()));
                    }
                }
            }
            Finding::Unsound { origin, lines, reason } => {
                self.problems.extend(lines.first().map(|&line| (code.lines[line].address, reason)));
                for line in lines {
                    self.marks[line].origin.get_or_insert(origin);
                    self.marks[line].is_explained = true;
                }
            }
            Finding::Exempt { origin, line, exemption } => {
                let mark = &mut self.marks[line];
                if mark.class == Some(Class::Missed) {
                    (mark.class, mark.origin) = (Some(Class::Exempt(exemption)), origin);
                }
            }
            Finding::Problem { line, reason } => {
                self.problems.push((code.lines[line].address, reason.into()))
            }
        }
    }

    /// Finds control that arrives where the other checks took it not to.
    fn check_arrivals(&mut self, code: &Code, runtime: &Range<u32>) {
        let marks = &self.marks;
        let enclosing_site = |line: usize| marks[line].site.filter(|&first| first as usize != line);
        let intrudes = |from: usize, to: usize| {
            enclosing_site(to).is_some_and(|site| marks[from].site != Some(site))
        };
        for (index, line) in code.lines.iter().enumerate() {
            if runtime.contains(&line.address) {
                continue;
            }
            let mut report = |reason: &str| self.problems.push((line.address, reason.into()));
            let arrival = code.arrivals[index];
            if arrival == Arrival::Entry && enclosing_site(index).is_some()
                || code.is_fallen_into(index) && intrudes(index - 1, index)
            {
                report("control can arrive here, in the middle of an encoded access");
            } else if arrival != Arrival::None
                && (code.is_performed(index) || code.completes_pair(index))
            {
                report(
                    "control can arrive here without the instruction before, which this one needs",
                );
            }
            let Some(target) = code.controls[index].target() else { continue };
            match code.index_of(target) {
                Some(target) if intrudes(index, target) => {
                    report("jumps into the middle of an encoded access")
                }
                None if code.contains(target) => report("jumps into the middle of an instruction"),
                _ => {}
            }
        }
    }

    fn check_woven(
        &mut self,
        image: &Image<'_>,
        code: &Code,
        map: &MemoryMap,
    ) -> Result<(), Error> {
        let runtime_lines = code.indices(map.runtime.clone());
        for mark in &mut self.marks[runtime_lines.clone()] {
            mark.class = mark.class.map(|_| Class::Exempt(Exemption::Codec));
            mark.is_explained = true;
        }
        let new_sandbox = || Sandbox::new(image, code, map);
        let operations = operations(image);
        let reference = Reference::new(&mut new_sandbox(), &operations)?;
        let examiner = Examiner::new(image, code, map, &reference);
        let check_once = || {
            let mut problems = plain_data::misplaced(image, &code.lines, map);
            for window in map.windows() {
                problems.extend(runtime::check_data(
                    image,
                    &mut new_sandbox(),
                    &reference,
                    window,
                )?);
            }
            problems.extend(runtime::check_routines(
                code,
                &mut new_sandbox(),
                &reference,
                &operations,
            )?);
            Ok::<_, Error>(problems)
        };
        let examine_regions = || {
            let mut regions = flow::regions(code, 0..runtime_lines.start);
            regions.extend(flow::regions(code, runtime_lines.end..code.lines.len()));
            regions
                .into_par_iter()
                .map(|region| examiner.examine(region))
                .collect::<Result<Vec<_>, _>>()
        };
        let (findings, problems) = rayon::join(examine_regions, check_once);
        self.problems.extend(problems?);
        findings?.into_iter().flatten().for_each(|finding| self.enter(code, finding));
        self.check_arrivals(code, &map.runtime);
        if !widened(&map.runtime).contains(&image.entry)
            && !code.controls.iter().any(|control| control.boots(map))
        {
            let reason = "the program starts here, and never has the runtime prepare memory";
            self.problems.push((image.entry as u32, reason.into()));
        }
        for record in &image.records {
            let is_site = matches!(record.claim, Claim::Encoded { .. } | Claim::Plain { .. });
            if is_site && code.index_of(record.start).is_none() {
                self.problems.push((
                    record.start,
                    "an access is recorded here, but no instruction starts here".into(),
                ));
            }
        }
        Ok(())
    }

    fn report_the_rest(&mut self, code: &Code, is_woven: bool) {
        for (index, (line, mark)) in code.lines.iter().zip(&self.marks).enumerate() {
            let reason = match line.content {
                _ if mark.is_explained => continue,
                Content::Undecodable if let Some(custom) = code.customs.get(&index) => {
                    if !custom.is_access {
                        continue;
                    }
                    "a custom instruction that reaches memory, which cannot be encoded"
                }
                Content::Undecodable if mark.class.is_some() => {
                    "a vector access, which cannot be encoded"
                }
                Content::Undecodable => {
                    "not an instruction that the audit knows, so it may be an access"
                }
                _ if mark.class != Some(Class::Missed) => continue,
                _ if !is_woven => {
                    "not encoded: the program was built without a policy that encodes memory"
                }
                _ if mark.site.is_some() => {
                    "part of an encoded access, but no test of that access reaches it"
                }
                Content::Instruction(Instruction { op: Op::Ebreak, .. }) => {
                    "a semihosting call that lets the host read and write raw memory"
                }
                Content::Instruction(each) if each.op.memory() == Some(Memory::Stack) => {
                    "a push or pop, whose accesses are raw"
                }
                _ => "a raw access that is neither encoded nor exempt",
            };
            self.problems.push((line.address, reason.into()));
        }
    }

    /// A refusal explains all that is wrong in its range, so it stands for those problems.
    fn report_refusals(&mut self, image: &Image<'_>, code: &Code) {
        let mut refusals = Vec::new();
        let mut is_refused = vec![false; code.lines.len()];
        for record in &image.records {
            if let Claim::Refused { reason } = &record.claim
                && record.start < record.end
            {
                refusals.push((record.start, format!("could not be encoded: {reason}")));
                for line in code.indices(record.start..record.end) {
                    self.marks[line].origin.get_or_insert(record.origin);
                    is_refused[line] = true;
                }
            }
        }
        self.problems
            .retain(|&(address, _)| !code.index_of(address).is_some_and(|line| is_refused[line]));
        self.problems.extend(refusals);
    }
}

pub(crate) fn judge(image: &Image<'_>, code: &Code) -> Result<Judgement, Error> {
    let mut judgement = Judgement::all_missed(code, image.isa.xlen);
    let code_start = image.code.first().map_or(0, |section| section.address);
    if let Some(map) = &image.map {
        judgement.check_woven(image, code, map)?;
    }
    judgement.report_the_rest(code, image.map.is_some());
    if image.map.is_none() && judgement.problems.is_empty() {
        judgement.problems.push((
            code_start,
            "the program was built without a policy that encodes memory".into(),
        ));
    }
    judgement.report_refusals(image, code);
    if let [first, others @ ..] = &image.stamps[..] {
        for other in others.iter().filter(|other| !other.links_with(first)) {
            let reason = format!(
                "code built under `{}` is linked with code built under `{}`, which differs",
                first.name, other.name
            );
            judgement.problems.push((code_start, reason));
        }
    }
    Ok(judgement)
}
