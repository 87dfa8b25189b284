//! Reads a section's fields as they would be after relocation.

use std::borrow::Cow;
use std::ops::Range;

use memloom_riscv::Xlen;
use object::elf;

use crate::Error;
use crate::elf::{Object, Relocation};
use crate::moves::Place;

/// The unchanged object, with its relocations in order of offset.
pub struct Source<'a> {
    pub object: &'a Object,
    relocations: Vec<Cow<'a, [Relocation]>>,
}

impl<'a> Source<'a> {
    pub fn new(object: &'a Object) -> Self {
        let sorted = object.sections.iter().map(|section| {
            let mut relocations = Cow::from(&section.relocations);
            if !relocations.is_sorted_by_key(|relocation| relocation.offset) {
                relocations.to_mut().sort_by_key(|relocation| relocation.offset);
            }
            relocations
        });
        Source { object, relocations: sorted.collect() }
    }

    pub fn section(&self, section: usize) -> Cursor<'_> {
        self.at(Place { section, offset: 0 })
    }

    pub fn at(&self, place: Place) -> Cursor<'_> {
        let relocations = &self.relocations[place.section];
        let passed = relocations.partition_point(|relocation| relocation.offset < place.offset);
        let data = &self.object.sections[place.section].data;
        Cursor { source: self, place, data, relocations: &relocations[passed..] }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    /// The low six bits of a byte.
    Six,
    Byte,
    Half,
    Word,
    Double,
    Leb128,
}

/// A number in the data, with its relocations applied.
#[derive(Clone)]
pub struct Field {
    pub section: usize,
    pub bytes: Range<u32>,
    pub value: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Constant(u32),
    /// Two places in one section.
    Difference {
        from: Place,
        to: Place,
    },
    /// Also when it is stored relative to the field itself.
    Address(Place),
    /// Depends on a symbol that this object does not place.
    Unknown,
}

impl Field {
    pub fn address(&self) -> Option<Place> {
        match self.value {
            Value::Address(place) => Some(place),
            _ => None,
        }
    }

    /// The value as a distance, whether folded or not.
    pub fn number(&self) -> Option<u32> {
        match self.value {
            Value::Constant(number) => Some(number),
            Value::Difference { from, to } => Some(to.offset.wrapping_sub(from.offset)),
            Value::Address(_) | Value::Unknown => None,
        }
    }
}

#[derive(Clone)]
pub struct Cursor<'a> {
    pub source: &'a Source<'a>,
    pub place: Place,
    /// From the start of the section to where this cursor must stop.
    data: &'a [u8],
    /// Those before `place` are dropped as fields are read, which keeps a pass linear.
    relocations: &'a [Relocation],
}

impl<'a> Cursor<'a> {
    pub fn section_name(&self) -> &'a str {
        &self.source.object.sections[self.place.section].name
    }

    pub fn damaged(&self, what: &str) -> Error {
        Error::Damaged(format!("{what} at {}+{:#x}", self.section_name(), self.place.offset))
    }

    pub fn unsupported(&self, what: &str) -> Error {
        Error::Unsupported(format!("{what} (at {}+{:#x})", self.section_name(), self.place.offset))
    }

    pub fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn end(&self) -> Place {
        Place { offset: self.data.len() as u32, ..self.place }
    }

    fn rest(&self) -> &'a [u8] {
        self.data.get(self.place.offset as usize..).unwrap_or_default()
    }

    pub fn bytes(&mut self, count: u32) -> Result<&'a [u8], Error> {
        let bytes = self.rest().get(..count as usize);
        let bytes = bytes.ok_or_else(|| self.damaged("the data ends too early"))?;
        self.place.offset += count;
        Ok(bytes)
    }

    pub fn skip(&mut self, count: u32) -> Result<(), Error> {
        self.bytes(count).map(drop)
    }

    /// Splits off the next `count` bytes.
    pub fn take(&mut self, count: u32) -> Result<Cursor<'a>, Error> {
        self.drop_passed_relocations();
        let start = self.clone();
        self.skip(count)?;
        Ok(Cursor { data: &self.data[..self.data.len().min(self.place.offset as usize)], ..start })
    }

    pub fn byte(&mut self) -> Result<u8, Error> {
        Ok(self.bytes(1)?[0])
    }

    /// The low 32 bits of a little-endian integer, without relocations.
    pub fn integer(&mut self, size: u32) -> Result<u32, Error> {
        Ok(self.bytes(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    /// The low 32 bits, without relocations. It also steps over a signed number.
    pub fn leb128(&mut self) -> Result<u32, Error> {
        let bytes = self.through(|byte| byte & 0x80 == 0)?;
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 7 | u32::from(byte & 0x7f)))
    }

    pub fn string(&mut self) -> Result<&'a [u8], Error> {
        let terminated = self.through(|byte| byte == 0)?;
        Ok(&terminated[..terminated.len() - 1])
    }

    /// Bytes that are preceded by their count, as LEB128.
    pub fn block(&mut self) -> Result<Cursor<'a>, Error> {
        let size = self.leb128()?;
        self.take(size)
    }

    fn through(&mut self, is_last: impl Fn(u8) -> bool) -> Result<&'a [u8], Error> {
        let last = self.rest().iter().position(|&byte| is_last(byte));
        self.bytes(last.map_or(u32::MAX, |last| last as u32 + 1))
    }

    fn drop_passed_relocations(&mut self) {
        while let [first, rest @ ..] = self.relocations
            && first.offset < self.place.offset
        {
            self.relocations = rest;
        }
    }

    pub fn relocations(&self) -> &'a [Relocation] {
        self.relocations
    }

    pub fn field(&mut self, width: Width) -> Result<Field, Error> {
        self.drop_passed_relocations();
        let start = self.place.offset;
        let stored = match width {
            Width::Six => self.integer(1)? & 0x3f,
            Width::Byte => self.integer(1)?,
            Width::Half => self.integer(2)?,
            Width::Word => self.integer(4)?,
            Width::Double => self.integer(8)?,
            Width::Leb128 => self.leb128()?,
        };
        let value = self.evaluate(start, stored);
        Ok(Field { section: self.place.section, bytes: start..self.place.offset, value })
    }

    pub fn address_width(&self) -> Width {
        match self.source.object.xlen {
            Xlen::Rv32 => Width::Word,
            Xlen::Rv64 => Width::Double,
        }
    }

    pub fn address_size(&self) -> u32 {
        self.source.object.xlen.bytes().into()
    }

    /// A field as wide as an address.
    pub fn address_field(&mut self) -> Result<Field, Error> {
        self.field(self.address_width())
    }

    /// A field that must be a distance or a size.
    pub fn number(&mut self, width: Width) -> Result<(Field, u32), Error> {
        let field = self.field(width)?;
        let number =
            field.number().ok_or_else(|| self.unsupported("a distance across sections"))?;
        Ok((field, number))
    }

    fn evaluate(&self, offset: u32, mut stored: u32) -> Value {
        let (mut added, mut subtracted) = (None, None);
        for relocation in self.relocations.iter().take_while(|next| next.offset == offset) {
            let term = match relocation.kind {
                elf::R_RISCV_NONE => continue,
                elf::R_RISCV_SUB6
                | elf::R_RISCV_SUB8
                | elf::R_RISCV_SUB16
                | elf::R_RISCV_SUB32
                | elf::R_RISCV_SUB64
                | elf::R_RISCV_SUB_ULEB128 => &mut subtracted,
                elf::R_RISCV_ADD8
                | elf::R_RISCV_ADD16
                | elf::R_RISCV_ADD32
                | elf::R_RISCV_ADD64 => &mut added,
                _ => {
                    stored = 0;
                    &mut added
                }
            };
            match Place::of(self.source.object, relocation) {
                Some(place) if term.is_none() => *term = Some(place),
                _ => return Value::Unknown,
            }
        }
        match (added, subtracted) {
            (None, None) => Value::Constant(stored),
            (Some(to), Some(from)) if to.section == from.section => match stored {
                0 => Value::Difference { from, to },
                _ => Value::Constant(to.plus(stored).offset.wrapping_sub(from.offset)),
            },
            (Some(to), from) if from.is_none_or(|from| from.section == self.place.section) => {
                Value::Address(to.plus(stored))
            }
            _ => Value::Unknown,
        }
    }
}
