//! Random structs and unions.

use fastrand::Rng;
use std::fmt::Write;

const INTEGERS: [(&str, usize); 8] = [
    ("uint8_t", 1),
    ("int8_t", 1),
    ("uint16_t", 2),
    ("int16_t", 2),
    ("uint32_t", 4),
    ("int32_t", 4),
    ("uint64_t", 8),
    ("int64_t", 8),
];

#[derive(Clone, PartialEq)]
pub enum Type {
    Integer(&'static str),
    BitField,
    Float(&'static str),
    Array(Box<Type>, usize),
    Record(String),
}

/// Some part of a record.
#[derive(Clone)]
pub struct Part {
    /// Such as `m1.m0[2]`.
    pub path: String,
    pub of: Type,
    /// It may be misaligned, so no pointer to it is taken.
    pub is_packed: bool,
}

#[derive(Clone)]
pub struct Record {
    /// Such as `struct r3_1`.
    pub name: String,
    /// Members, their members, and so on.
    pub parts: Vec<Part>,
    /// On any target. Bit-fields and packing only make it smaller.
    pub most_bytes: usize,
    alignment: usize,
}

impl Type {
    pub fn name(&self) -> &str {
        match self {
            Self::Integer(name) | Self::Float(name) => name,
            Self::Record(name) => name,
            Self::Array(element, _) => element.name(),
            Self::BitField => "uint64_t",
        }
    }
}

/// Writes the definitions of a record of at most `room` bytes, and returns it. `room` is at least 8.
pub fn generate(random: &mut Rng, prefix: &str, room: usize, text: &mut String) -> Record {
    let mut inner = Vec::new();
    for index in 0..random.usize(..4) {
        let (keyword, room) = (if random.u8(..3) == 0 { "union" } else { "struct" }, room / 3);
        let name = format!("{keyword} {prefix}_{index}");
        inner.push(record(random, name, (room.clamp(8, 40), 5), &inner, text));
    }
    record(random, format!("struct {prefix}"), (room, 16), &inner, text)
}

fn record(
    random: &mut Rng,
    name: String,
    (room, most_members): (usize, usize),
    inner: &[Record],
    text: &mut String,
) -> Record {
    let (is_packed, is_union) = (random.u8(..3) == 0, name.starts_with("union"));
    let mut record = Record { name, parts: Vec::new(), most_bytes: 0, alignment: 1 };
    _ = write!(text, "{} {{", record.name);
    for index in 0..random.usize(most_members / 2..=most_members) {
        let (member, (integer, width)) = (format!("m{index}"), INTEGERS[random.usize(..8)]);
        let (mut of, mut bytes, mut alignment, mut within) =
            (Type::Integer(integer), width, width, &[][..]);
        match random.u8(..10) {
            // The first is an integer, which always fits and which any statement can fall back on.
            _ if index == 0 => {}
            0 => (of, bytes, alignment) = (Type::Float("float"), 4, 4),
            1 => (of, bytes, alignment) = (Type::Float("double"), 8, 8),
            2 | 3 => of = Type::BitField,
            4..7 if !inner.is_empty() => {
                let nested = &inner[random.usize(..inner.len())];
                (of, within) = (Type::Record(nested.name.clone()), &nested.parts);
                (bytes, alignment) = (nested.most_bytes, nested.alignment);
            }
            _ => {}
        }
        let length =
            (index > 0 && of != Type::BitField && random.u8(..3) == 0).then(|| random.usize(2..7));
        let start = if is_union { 0 } else { record.most_bytes.next_multiple_of(alignment) };
        let end = record.most_bytes.max(start + bytes * length.unwrap_or(1));
        if end.next_multiple_of(alignment.max(record.alignment)) > room {
            continue;
        }
        (record.most_bytes, record.alignment) = (end, alignment.max(record.alignment));
        _ = match (&of, length) {
            (Type::BitField, _) => {
                write!(text, " {integer} {member} : {};", random.usize(2..=8 * width))
            }
            (_, Some(length)) => write!(text, " {} {member}[{length}];", of.name()),
            _ => write!(text, " {} {member};", of.name()),
        };
        let mut paths = vec![member.clone()];
        if let Some(length) = length {
            paths = (0..length).map(|index| format!("{member}[{index}]")).collect();
            let of = Type::Array(of.clone().into(), length);
            record.parts.push(Part { path: member, of, is_packed });
        }
        for path in paths {
            record.parts.push(Part { path: path.clone(), of: of.clone(), is_packed });
            record.parts.extend(within.iter().map(|part| Part {
                path: format!("{path}.{}", part.path),
                of: part.of.clone(),
                is_packed: is_packed || part.is_packed,
            }));
        }
    }
    _ = writeln!(text, " }}{};", if is_packed { " __attribute__((packed))" } else { "" });
    record.most_bytes = record.most_bytes.next_multiple_of(record.alignment);
    record
}
