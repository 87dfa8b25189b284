//! Says of each access in an object what a hook learns about it, and which hooks want it.

use super::lines::Lines;
use super::{Observer, Owner, Report, Tags};
use crate::elf::Object;
use crate::moves::Place;
use crate::rewrite::decode::{Code, Custom, Kind, Landmark, Unit, enclosing};
use crate::rewrite::records::Coverage;
use memloom_records::{SiteIds, Source};
use memloom_riscv::{Memory, Op};

pub struct Sources<'a> {
    pub object: &'a Object,
    pub observer: &'a Observer<'a>,
    pub owner: Owner,
    pub coverage: &'a Coverage,
    pub landmarks: &'a [Vec<Landmark>],
    pub lines: Option<Lines<'a>>,
    pub tags: &'a Tags,
    pub ids: SiteIds,
    /// The sites of the current section that some hook reads, with their ids.
    pub table: Vec<(Source, u64)>,
}

impl<'a> Sources<'a> {
    /// In the order of the calls: for an access that does both, the load comes first.
    pub fn reports(&mut self, code: &Code, unit: &Unit) -> Vec<Report<'a>> {
        let place = Place { section: code.section, offset: unit.offset };
        let op = unit.instruction().or(unit.peek()).map(|instruction| instruction.op);
        let Some(op) = op.filter(|op| op.memory().is_some()) else {
            return Vec::new();
        };
        let (size, kinds): (u8, &[u8]) = match op.memory() {
            _ if self.coverage.is_unhooked(place) => (0, &[]),
            _ if let Kind::Custom(Custom { access: Some((access, ..)), .. }) = unit.kind => {
                let both = &[0, Source::STORE];
                (access.bytes, &both[usize::from(!access.loads)..1 + usize::from(access.stores)])
            }
            Some(Memory::Load { bytes, .. } | Memory::LoadFloat { bytes }) => (bytes, &[0]),
            Some(Memory::Store { bytes } | Memory::StoreFloat { bytes }) => {
                (bytes, &[Source::STORE])
            }
            Some(Memory::Atomic { bytes }) => match op {
                Op::LrW | Op::LrD => (bytes, &[Source::ATOMIC]),
                Op::ScW | Op::ScD => (bytes, &[Source::ATOMIC | Source::STORE]),
                _ => (bytes, &[Source::ATOMIC, Source::ATOMIC | Source::STORE]),
            },
            Some(Memory::Stack) | None => (0, &[]),
        };
        let (within, source) = self.source(place, unit);
        let mut reports = Vec::new();
        for &kind in kinds {
            let is_store = kind & Source::STORE != 0;
            let (flags, tag) = (source.flags | kind, self.tags.of(place, is_store));
            let source = Source { flags, tag, ..source.clone() };
            let id = self.ids.next(&source, within);
            let (site, mut is_read) = (self.table.len(), false);
            for watcher in self.observer.watchers.iter().filter(|it| (it.wants)(&source)) {
                if let Some(hook) = if is_store { &watcher.on_store } else { &watcher.on_load } {
                    is_read |= hook.reads_site(size);
                    reports.push(Report { hook, size, is_store, site });
                }
            }
            self.table.extend(is_read.then_some((source, id)));
        }
        reports
    }

    /// With the symbol whose code has the place.
    fn source(&self, place: Place, unit: &Unit) -> (&'a str, Source) {
        let object = self.object;
        let (within, _) = enclosing(object, place, &self.landmarks[place.section]);
        let line = self.lines.as_ref().and_then(|lines| lines.at(place)).unwrap_or_default();
        let source = Source {
            file: line.file.or_else(|| object.source_file().map(str::to_owned)).unwrap_or_default(),
            function: line.function.unwrap_or_else(|| name_in_source(within)),
            tag: String::new(),
            line: line.line,
            column: line.column as u16,
            origin: self.coverage.origin(place, unit, self.owner),
            flags: self
                .coverage
                .note(place)
                .map_or(0, |note| note.flags & (Source::VOLATILE | Source::ATOMIC)),
        };
        (within, source)
    }
}

/// Line tables do not name a function into which nothing is inlined.
fn name_in_source(symbol: &str) -> String {
    // Compilers give their copies of a function a suffix.
    let symbol = symbol.split('.').next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let Some(full) = parsed.and_then(|it| it.demangle_with_options(&options).ok()) else {
        return symbol.to_owned();
    };
    let is_outermost =
        |at: &usize| full[..*at].matches('<').count() == full[..*at].matches('>').count();
    let last_scope = full.rmatch_indices("::").map(|(at, _)| at).find(is_outermost);
    full[last_scope.map_or(0, |at| at + 2)..].to_owned()
}
