//! The text of the source lines that a trace names.

use super::options::SourceOptions;
use memloom_trace::Source;
use std::collections::HashMap;
use std::path::Path;

const LARGEST_FILE_BYTES: u64 = 64 << 20;
const MOST_LETTERS: usize = 100;

/// Without what a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `FILE:LINE`, or only the file for code without lines.
pub fn place(source: &Source) -> String {
    let Source { file, line, .. } = source;
    printable(&if *line == 0 { file.clone() } else { format!("{file}:{line}") })
}

pub struct Sources<'a> {
    directory: &'a Path,
    /// A file that cannot be read has no lines.
    files: HashMap<String, Vec<String>>,
}

impl<'a> Sources<'a> {
    pub fn new(options: &'a SourceOptions) -> Self {
        Self { directory: &options.sources, files: HashMap::new() }
    }

    /// Empty if it cannot be found.
    pub fn text(&mut self, source: &Source) -> String {
        let Some(index) = (source.line as usize).checked_sub(1) else { return String::new() };
        let read = || lines(&self.directory.join(&source.file)).unwrap_or_default();
        let lines = self.files.entry(source.file.clone()).or_insert_with(read);
        lines.get(index).cloned().unwrap_or_default()
    }
}

fn lines(path: &Path) -> Option<Vec<String>> {
    path.metadata().ok().filter(|facts| facts.is_file() && facts.len() <= LARGEST_FILE_BYTES)?;
    let bytes = std::fs::read(path).ok()?;
    let short = |line: &str| printable(line).trim().chars().take(MOST_LETTERS).collect();
    Some(
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(short).collect(),
    )
}
