//! What an audit cannot know: whether an access is given the kind of address that it was built for.

use crate::debug::View;
use crate::lines::SourceLines;
use memloom_inject::Program;
use memloom_records::{Claim, Layout, symbols};
use memloom_sim::{Border, Machine, Ram, Side};
use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

pub struct Patrol<'a> {
    program: &'a Program<'a>,
    lines: OnceCell<SourceLines<'a>>,
    first_cell_is_value: OnceCell<bool>,
    reported: HashSet<u32>,
}

impl<'a> Patrol<'a> {
    /// Makes the machine stop at each stray access.
    pub fn new(program: &'a Program<'a>, machine: &mut Machine) -> Self {
        if let Some(cells) = &program.cells {
            let (runtime, encoded) = (cells.runtime.clone(), encoded_sites(program));
            let side_of =
                move |pc: u32| match encoded[..encoded.partition_point(|it| it.start <= pc)] {
                    _ if runtime.contains(&pc) => Side::Either,
                    [.., ref site] if site.contains(&pc) => Side::Inside,
                    _ => Side::Outside,
                };
            // Encoded accesses keep the codec's state and borrowed registers there.
            let neutral = vec![cells.runtime_data.clone()];
            machine.set_border(Border {
                inside: cells.ranges(),
                neutral,
                side_of: Arc::new(side_of),
            });
        }
        let (lines, first_cell_is_value, reported) = Default::default();
        Self { program, lines, first_cell_is_value, reported }
    }

    /// Warns once for each place in the program.
    pub fn report(&mut self, ram: &Ram, pc: u32, address: u32, is_store: bool) {
        let (program, is_raw) = (self.program, self.program.is_protected(address));
        if !is_raw && self.suits_ordinary_access(ram, address)
            || !self.reported.insert(program.site(pc).map_or(pc, |site| site.start))
        {
            return;
        }
        let line = self.lines.get_or_init(|| SourceLines::new(program.elf)).at(pc);
        let (place, hint) = match line {
            Some(line) => (line, ""),
            None => (format!("pc {pc:#010x}"), " (-g gives the source line)"),
        };
        let (function, kind) =
            (program.function(pc).escape_debug(), if is_store { "store" } else { "load" });
        let what = match is_raw {
            true => format!("a raw {kind} reaches {address:#010x}, inside protected memory"),
            false => {
                format!("an ordinary {kind} reaches {address:#010x}, outside protected memory")
            }
        };
        eprintln!("memloom: warning: {place}: in {function}, {what}{hint}");
    }

    /// In the split layout plain objects have room for second cells, which is all that it takes if
    /// the first cell is the value.
    fn suits_ordinary_access(&self, ram: &Ram, address: u32) -> bool {
        let Some(cells) = &self.program.cells else { return false };
        let is_plain_object = [address, address.wrapping_sub(cells.distance)]
            .iter()
            .any(|address| cells.plain_objects.contains(address));
        cells.layout == Layout::Split
            && is_plain_object
            && *self.first_cell_is_value.get_or_init(|| self.try_codec(ram).unwrap_or(false))
    }

    fn try_codec(&self, mut ram: &Ram) -> Option<bool> {
        const SAMPLE: u64 = 0x1234_5678;
        let arguments = [SAMPLE, self.program.address(symbols::PROTECTED_START)?.into()];
        Some(View::new(self.program, &mut ram)?.call(symbols::ENCODE, &arguments)?[0] == SAMPLE)
    }
}

fn encoded_sites(program: &Program) -> Vec<Range<u32>> {
    let sites = program.sites.iter().filter(|site| matches!(site.claim, Claim::Encoded { .. }));
    sites.map(|site| site.start..site.end).collect()
}
