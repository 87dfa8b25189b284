//! The little that memloom reads in the text of a user's script: its entry, and the declarations of
//! its memory regions. Their values are expressions, which only the linker evaluates.

use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::path::{Path, PathBuf};

const NESTING_LIMIT: usize = 16;

/// One line of a MEMORY command.
pub struct Declaration {
    pub name: String,
    /// Its name and attributes.
    pub head: String,
    /// The symbol that its length defaults to, as in picolibc's script.
    pub length_symbol: Option<String>,
    span: Range<usize>,
}

/// All of a link's scripts, without comments, and with the files that they include.
pub struct Text {
    text: String,
    pub files: Vec<PathBuf>,
    pub declarations: Vec<Declaration>,
}

fn is_in_name(each: char) -> bool {
    each.is_ascii_alphanumeric() || "_.$".contains(each)
}

fn first_name(text: &str) -> &str {
    let text = text.trim_start_matches(|each: char| each.is_whitespace() || "(\"".contains(each));
    &text[..text.find(|each| !is_in_name(each)).unwrap_or(text.len())]
}

/// The ends of the places where `word` stands by itself.
fn ends_of<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let places = text.match_indices(word).map(|(at, _)| (at, at + word.len()));
    let alone = places.filter(|&(start, end)| {
        let is_quoted = text[..start].matches('"').count() % 2 == 1;
        !is_quoted && !text[..start].ends_with(is_in_name) && !text[end..].starts_with(is_in_name)
    });
    alone.map(|(_, end)| end)
}

/// `/*` opens a comment only between tokens, since a pattern such as `lib/*.o` has one too.
fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = text.split_once("/*") {
        kept.push_str(before);
        let is_pattern = before.ends_with(|each| is_in_name(each) || each == '*')
            && after.starts_with(|each| is_in_name(each) || each == '(');
        kept.push_str(if is_pattern { "/*" } else { " " });
        text = if is_pattern { after } else { after.split_once("*/").map_or("", |(_, rest)| rest) };
    }
    kept + text
}

fn flatten(
    name: &Path,
    directories: &[PathBuf],
    depth: usize,
    files: &mut Vec<PathBuf>,
) -> Result<String> {
    ensure!(depth < NESTING_LIMIT, "the linker script {} includes itself", name.display());
    let in_directories = directories.iter().map(|directory| directory.join(name));
    let path = [name.to_owned()].into_iter().chain(in_directories).find(|path| path.is_file());
    let path = path.with_context(|| format!("cannot find the linker script {}", name.display()))?;
    let text = without_comments(&String::from_utf8_lossy(&crate::read(&path)?));
    files.push(path);
    let (mut flat, mut rest) = (String::new(), text.as_str());
    while let Some(end) = ends_of(rest, "INCLUDE").next() {
        let argument = rest[end..].trim_start();
        let (file, after) = match argument.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"'),
            None => argument.split_once(|each: char| each.is_whitespace() || each == ';'),
        }
        .unwrap_or((argument, ""));
        flat.push_str(&rest[..end - "INCLUDE".len()]);
        flat.push_str(&flatten(Path::new(file), directories, depth + 1, files)?);
        rest = after;
    }
    Ok(flat + rest + "\n")
}

/// `block` is the inside of a MEMORY command.
fn declarations(text: &str, block: Range<usize>) -> Vec<Declaration> {
    let inside = &text[block.clone()];
    let mut found: Vec<Declaration> = Vec::new();
    for (colon, _) in inside.match_indices(':') {
        // A conditional expression has a colon too, but no assignment behind it.
        let keyword = inside[colon + 1..].split_once('=').map(|(keyword, _)| keyword.trim());
        if !matches!(keyword, Some("ORIGIN" | "org" | "o")) {
            continue;
        }
        let head = inside[..colon].trim_end();
        let named = head.strip_suffix(')').and_then(|head| head.rsplit_once('('));
        let named = named.map_or(head, |(name, _)| name.trim_end());
        let start = named.trim_end_matches(|each| is_in_name(each) || each == '-').len();
        if let Some(previous) = found.last_mut() {
            previous.span.end = (block.start + start).max(previous.span.start);
        }
        found.push(Declaration {
            name: named[start..].to_owned(),
            head: head[start..].split_whitespace().collect::<Vec<_>>().join(" "),
            length_symbol: None,
            span: block.start + start..block.end,
        });
    }
    for declaration in &mut found {
        let length = text[declaration.span.clone()].rsplit_once('=').map(|(_, length)| length);
        let symbol = length.and_then(|length| length.trim_start().strip_prefix("DEFINED"));
        declaration.length_symbol = symbol.map(|symbol| first_name(symbol).to_owned());
    }
    found
}

impl Text {
    pub fn read(scripts: &[PathBuf], directories: &[PathBuf]) -> Result<Self> {
        let mut files = Vec::new();
        let texts = scripts.iter().map(|script| flatten(script, directories, 0, &mut files));
        let text: String = texts.collect::<Result<_>>()?;
        let blocks = ends_of(&text, "MEMORY").filter_map(|end| {
            let inside = text[end..].trim_start().strip_prefix('{')?;
            let start = text.len() - inside.len();
            Some(start..start + inside.find('}')?)
        });
        let declarations = blocks.flat_map(|block| declarations(&text, block)).collect();
        Ok(Self { text, files, declarations })
    }

    pub fn entry(&self) -> Option<&str> {
        ends_of(&self.text, "ENTRY").last().map(|end| first_name(&self.text[end..]))
    }

    pub fn mentions(&self, word: &str) -> bool {
        ends_of(&self.text, word).next().is_some()
    }

    /// The text with `line` in the place of a declaration.
    pub fn redeclaring(&self, declaration: &Declaration, line: &str) -> String {
        let Range { start, end } = declaration.span;
        format!("{}{line}\n{}", &self.text[..start], &self.text[end..])
    }
}
