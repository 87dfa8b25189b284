//! The `ml_site` constants that hooks and `ml_next_context` receive.

use memloom_llvm::ir::{Location, Module, Value};
use memloom_records::{Origin, SiteIds, Source};
use rustc_hash::FxHashMap;

/// Absolute, or relative to where the compiler ran. Clang makes any other path relative to the
/// part that it shares with that directory.
pub fn path_of(place: &Location) -> String {
    let is_elsewhere = place.directory != place.working_directory;
    let directory = if is_elsewhere { place.directory } else { "" };
    std::path::Path::new(directory).join(place.file).display().to_string()
}

/// Where an instruction comes from, with no tag and no flags.
pub fn source_of(module: &Module, instruction: Value) -> Source {
    // The optimiser gives line zero to what it merges; the call that was inlined still has one.
    let locations = instruction.locations();
    let place = locations.iter().find(|place| place.line != 0).or(locations.first());
    let within = || instruction.block().map(|block| block.function().value().name());
    Source {
        file: place.map_or_else(|| module.source_name(), path_of),
        function: place.map(|place| place.function.to_owned()).or_else(within).unwrap_or_default(),
        tag: String::new(),
        line: place.map_or(0, |place| place.line),
        column: place.map_or(0, |place| place.column as u16),
        origin: Origin::Program,
        flags: 0,
    }
}

/// Makes private constants, which LLVM's `globaldce` removes where nothing needs their addresses.
pub struct Sites<'a> {
    module: &'a Module,
    texts: FxHashMap<String, Value<'a>>,
    ids: SiteIds,
}

impl<'a> Sites<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, texts: FxHashMap::default(), ids: SiteIds::default() }
    }

    /// The id of the next site with this source, in the function of that name.
    pub fn next_id(&mut self, source: &Source, within: &str) -> u64 {
        // LTO and the optimiser give suffixes that depend on the rest of the program.
        let within = within.split('.').next().unwrap_or_default();
        self.ids.next(source, within)
    }

    /// A pointer to an `ml_site`.
    pub fn constant(&mut self, source: &Source, id: u64) -> Value<'a> {
        self.module.add_constant("ml.site", self.value(source, id)).value()
    }

    pub fn value(&mut self, source: &Source, id: u64) -> Value<'a> {
        let module = self.module;
        let number = |bits, value: u64| module.integer_type(bits).integer(value);
        let fields = [
            number(64, id),
            self.text(&source.file),
            self.text(&source.function),
            self.text(&source.tag),
            number(32, source.line.into()),
            number(16, source.column.into()),
            number(8, source.origin as u64),
            number(8, source.flags.into()),
        ];
        module.constant_struct(&fields)
    }

    fn text(&mut self, text: &str) -> Value<'a> {
        let module = self.module;
        let add = || module.add_constant("ml.text", module.constant_text(text)).value();
        *self.texts.entry(text.to_owned()).or_insert_with(add)
    }
}
