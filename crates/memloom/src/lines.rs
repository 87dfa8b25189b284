//! The source lines of a program's code.

use addr2line::Location;
use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId, UnitRef};
use object::{Object, ObjectSection};
use std::sync::Arc;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub struct SourceLines<'a> {
    dwarf: Arc<Dwarf<Bytes<'a>>>,
    context: Option<addr2line::Context<Bytes<'a>>>,
}

fn place(location: Location) -> Option<String> {
    Some(format!("{}:{}", location.file?, location.line?))
}

impl<'a> SourceLines<'a> {
    /// Debug information that cannot be read counts as none.
    pub fn new(elf: &'a [u8]) -> Self {
        let file = object::File::parse(elf).ok();
        let section = |id: SectionId| {
            let data = file.as_ref().and_then(|file| file.section_by_name(id.name())?.data().ok());
            Ok::<_, std::convert::Infallible>(EndianSlice::new(
                data.unwrap_or_default(),
                LittleEndian,
            ))
        };
        let Ok(dwarf) = Dwarf::load(section).map(Arc::new);
        Self { context: addr2line::Context::from_arc_dwarf(dwarf.clone()).ok(), dwarf }
    }

    pub fn dwarf(&self) -> &Dwarf<Bytes<'a>> {
        &self.dwarf
    }

    pub fn unit(&self, pc: u32) -> Option<UnitRef<'_, Bytes<'a>>> {
        self.context.as_ref()?.find_dwarf_and_unit(pc.into()).skip_all_loads()
    }

    /// As `FILE:LINE`.
    pub fn at(&self, pc: impl Into<u64>) -> Option<String> {
        place(self.context.as_ref()?.find_location(pc.into()).ok()??)
    }

    /// Each function and its place, from the innermost that was inlined to the one that was not.
    pub fn calls(&self, pc: u32) -> Vec<(Option<String>, Option<String>)> {
        let frames = self.context.as_ref().map(|it| it.find_frames(pc.into()).skip_all_loads());
        let Some(Ok(mut frames)) = frames else { return Vec::new() };
        let call = |frame: addr2line::Frame<Bytes>| {
            let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
            (function, frame.location.and_then(place))
        };
        std::iter::from_fn(|| frames.next().ok()?).map(call).collect()
    }
}
