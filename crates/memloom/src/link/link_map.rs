//! The input sections of a program, from the linker's map. Nothing else tells where code ends in
//! an output section that also holds constants.

use crate::link::memories::Region;
use crate::link::program::Piece;

pub struct InputSection {
    /// Without its directory, as `FILE` or `ARCHIVE:MEMBER`. Only from lld.
    pub file: String,
    pub name: String,
    pub addresses: Region,
    output: String,
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn region(start: &str, size: &str) -> Option<Region> {
    let start = hexadecimal(start)?;
    Some(start..start.checked_add(hexadecimal(size)?)?)
}

/// lld writes `VMA LMA SIZE ALIGN`, and then an output section's name or, further in, `FILE:(NAME)`.
fn of_lld(map: &str) -> Vec<InputSection> {
    let mut output = "";
    let parse = |line| {
        let numbers: Vec<&str> = str::split_whitespace(line).take(4).collect();
        let [start, _, size, _] = numbers[..] else { return None };
        let rest =
            numbers.iter().try_fold(line, |rest, word| rest.trim_start().strip_prefix(word))?;
        if !rest.starts_with("  ") {
            output = rest.trim_start();
            return None;
        }
        let (path, name) = rest.trim_start().strip_suffix(')')?.rsplit_once(":(")?;
        let name = name.split_once("+0x").map_or(name, |(name, _)| name).to_owned();
        let file = path.rsplit('/').next()?;
        let file = file.trim_end_matches(')').replacen(".a(", ".a:", 1);
        Some(InputSection {
            file,
            name,
            addresses: region(start, size)?,
            output: output.to_owned(),
        })
    };
    map.lines().map(str::trim_end).filter_map(parse).collect()
}

/// GNU ld writes an output section's name at the margin, and ` NAME ADDRESS SIZE FILE` for an input
/// section, with a new line behind a long name.
fn of_gnu_ld(map: &str) -> Vec<InputSection> {
    let (mut sections, mut output) = (Vec::new(), "");
    let lines: Vec<&str> = map.lines().collect();
    for pair in lines.windows(2) {
        let mut words = pair.iter().flat_map(|line| line.split_whitespace());
        let indent = pair[0].find(|each| each != ' ');
        match (indent, words.next(), words.next().zip(words.next())) {
            (Some(0), Some(name), _) => output = name,
            (Some(1), Some(name), Some((start, size)))
                if !name.contains(['*', '('])
                    && start.starts_with("0x")
                    && size.starts_with("0x") =>
            {
                sections.extend(region(start, size).map(|addresses| InputSection {
                    file: String::new(),
                    name: name.to_owned(),
                    addresses,
                    output: output.to_owned(),
                }))
            }
            _ => {}
        }
    }
    sections
}

/// Those that are not empty, in order of address.
pub fn input_sections(map: &str, is_gnu: bool) -> Vec<InputSection> {
    let mut sections = if is_gnu { of_gnu_ld(map) } else { of_lld(map) };
    sections.retain(|section| !section.addresses.is_empty());
    sections.sort_by_key(|section| section.addresses.start);
    sections
}

impl InputSection {
    pub fn is_in(&self, piece: &Piece) -> bool {
        self.output == piece.name && piece.addresses.contains(&self.addresses.start)
    }
}

/// Cuts an output section of code into its input sections. GNU ld gives merged constants their
/// earlier sizes, so each section of data is taken to reach up to the next.
pub fn cut(whole: &Piece, inputs: &[InputSection], is_code: impl Fn(&str) -> bool) -> Vec<Piece> {
    let inside: Vec<_> =
        inputs.iter().filter(|input| whole.is_code && input.is_in(whole)).collect();
    let limits =
        inside.iter().skip(1).map(|next| next.addresses.start).chain([whole.addresses.end]);
    let part = |(input, limit): (&&InputSection, u64)| {
        let (name, start, is_code) = (&input.name, input.addresses.start, is_code(&input.name));
        let is_variable =
            [".data", ".sdata", ".bss", ".sbss"].iter().any(|it| name.starts_with(it));
        Piece {
            name: name.clone(),
            addresses: start..if is_code { input.addresses.end.min(limit) } else { limit },
            load_address: whole.load_address.map(|at| at + start - whole.addresses.start),
            alignment: 1,
            is_code,
            is_writable: is_variable && !name.starts_with(".data.rel.ro"),
        }
    };
    let parts = inside.iter().zip(limits).map(part).filter(|part| !part.addresses.is_empty());
    if inside.is_empty() { vec![whole.clone()] } else { parts.collect() }
}
