//! Names what lies at an address, down to a member or an element, by debug information.

#![allow(non_upper_case_globals, reason = "gimli spells its constants as DWARF does")]

use super::stack::Frame;
use crate::lines::{Bytes, SourceLines};
use gimli::constants::*;
use gimli::{AttributeValue, EvaluationResult, Expression, Location, Piece, Range, UnitRef};

/// Damaged information may refer to itself.
const DEPTH_LIMIT: usize = 32;

type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

pub fn static_at(lines: &SourceLines, address: u32) -> Option<String> {
    let dwarf = lines.dwarf();
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).find_map(|header| {
        let unit = dwarf.unit(header).ok()?;
        Search { unit: unit.unit_ref(dwarf), frame: None, address: address.into() }.run()
    })
}

pub fn local_at(lines: &SourceLines, frame: &Frame, address: u32) -> Option<String> {
    Search { unit: lines.unit(frame.pc)?, frame: Some(frame), address: address.into() }.run()
}

struct Search<'s, 'a> {
    unit: UnitRef<'s, Bytes<'a>>,
    frame: Option<&'s Frame>,
    address: u64,
}

impl<'a> Search<'_, 'a> {
    fn run(&self) -> Option<String> {
        self.within(&self.unit.entry(self.unit.header.root_offset()).ok()?, None, 0)
    }

    fn children(&self, parent: &Entry<'a>) -> Vec<Entry<'a>> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(parent.offset()))
            && let Ok(mut nodes) = tree.root().map(|root| root.children())
        {
            while let Ok(Some(node)) = nodes.next() {
                children.push(node.entry().clone());
            }
        }
        children
    }

    /// Variables of different scopes may share a place, so only those around the pc count.
    fn within(&self, scope: &Entry<'a>, frame_base: Option<u64>, depth: usize) -> Option<String> {
        self.children(scope).iter().find_map(|entry| match entry.tag() {
            DW_TAG_variable | DW_TAG_formal_parameter => self.in_variable(entry, frame_base),
            _ if depth > DEPTH_LIMIT => None,
            DW_TAG_namespace => self.within(entry, None, depth + 1),
            DW_TAG_subprogram | DW_TAG_lexical_block | DW_TAG_inlined_subroutine => {
                let mut ranges = self.unit.die_ranges(entry).ok()?;
                let mut ranges = std::iter::from_fn(|| ranges.next().ok()?);
                if self.frame.is_some() && !ranges.any(|range| self.has_pc(range)) {
                    return None;
                }
                self.within(entry, self.frame_base(entry).or(frame_base), depth + 1)
            }
            _ => None,
        })
    }

    fn has_pc(&self, range: Range) -> bool {
        self.frame.is_some_and(|frame| (range.begin..range.end).contains(&frame.pc.into()))
    }

    fn frame_base(&self, function: &Entry<'a>) -> Option<u64> {
        match self.locate(function.attr_value(DW_AT_frame_base)?, None)?.first()?.location {
            Location::Register { register } => self.frame?.register(register),
            Location::Address { address } => Some(address),
            _ => None,
        }
    }

    fn in_variable(&self, variable: &Entry<'a>, frame_base: Option<u64>) -> Option<String> {
        let mut offset = 0u64;
        for piece in self.locate(variable.attr_value(DW_AT_location)?, frame_base)? {
            let kind = self.type_of(variable)?;
            let size = piece.size_in_bits.map(|bits| bits / 8).or_else(|| self.size(&kind, 0))?;
            if let Location::Address { address } = piece.location
                && let Some(inside) = self.address.checked_sub(address).filter(|&it| it < size)
            {
                return Some(
                    self.name(variable)? + &self.path(&kind, offset.checked_add(inside)?, 0),
                );
            }
            offset = offset.checked_add(size)?;
        }
        None
    }

    fn locate(
        &self,
        location: AttributeValue<Bytes<'a>>,
        frame_base: Option<u64>,
    ) -> Option<Vec<Piece<Bytes<'a>>>> {
        let expression: Expression<_> = location.exprloc_value().or_else(|| {
            let mut list = self.frame.and_then(|_| self.unit.attr_locations(location).ok()?)?;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            Some(entries.find(|entry| self.has_pc(entry.range))?.data)
        })?;
        let mut evaluation = expression.evaluation(self.unit.encoding());
        evaluation.set_max_iterations(1000);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation.result()),
                EvaluationResult::RequiresFrameBase => {
                    evaluation.resume_with_frame_base(frame_base?)
                }
                EvaluationResult::RequiresCallFrameCfa => {
                    evaluation.resume_with_call_frame_cfa(self.frame?.top?)
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(gimli::Value::Generic(self.frame?.register(register)?)),
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address)
                }
                EvaluationResult::RequiresIndexedAddress { index, .. } => {
                    evaluation.resume_with_indexed_address(self.unit.address(index).ok()?)
                }
                _ => return None,
            };
        }
    }

    fn follow(&self, reference: AttributeValue<Bytes<'a>>) -> Option<Entry<'a>> {
        let AttributeValue::UnitRef(offset) = reference else { return None };
        self.unit.entry(offset).ok()
    }

    /// The entry's own, or that of its declaration or of what it is an inlined copy of.
    fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        let origins = std::iter::successors(Some(entry.clone()), |entry| {
            self.follow(
                entry.attr_value(DW_AT_abstract_origin).or(entry.attr_value(DW_AT_specification))?,
            )
        });
        origins.take(DEPTH_LIMIT).find_map(|entry| entry.attr_value(name))
    }

    fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let name = self.unit.attr_string(self.attribute(entry, DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().escape_debug().to_string())
    }

    /// Without qualifiers and other names for it.
    fn type_of(&self, entry: &Entry<'a>) -> Option<Entry<'a>> {
        const WRAPPERS: [DwTag; 5] = [
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_restrict_type,
            DW_TAG_atomic_type,
        ];
        let inner = |entry: &Entry<'a>| self.follow(self.attribute(entry, DW_AT_type)?);
        std::iter::successors(inner(entry), inner)
            .take(DEPTH_LIMIT)
            .find(|it| !WRAPPERS.contains(&it.tag()))
    }

    fn number(entry: &Entry<'a>, name: DwAt) -> Option<u64> {
        entry.attr_value(name)?.udata_value()
    }

    /// The bytes of a whole array, then of each row, and so on down to an element.
    fn strides(&self, array: &Entry<'a>, depth: usize) -> Option<Vec<u64>> {
        let mut strides = vec![self.size(&self.type_of(array)?, depth + 1)?];
        for dimension in self.children(array).iter().rev() {
            let from_bound = || Self::number(dimension, DW_AT_upper_bound)?.checked_add(1);
            let count = Self::number(dimension, DW_AT_count).or_else(from_bound)?;
            strides.insert(0, strides[0].checked_mul(count)?);
        }
        Some(strides)
    }

    fn size(&self, kind: &Entry<'a>, depth: usize) -> Option<u64> {
        Self::number(kind, DW_AT_byte_size).or_else(|| match kind.tag() {
            DW_TAG_array_type if depth < DEPTH_LIMIT => Some(self.strides(kind, depth)?[0]),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                Some(self.unit.encoding().address_size.into())
            }
            _ => None,
        })
    }

    /// Such as `[2].balance`. It stops at a union, a bit-field or padding.
    fn path(&self, kind: &Entry<'a>, mut offset: u64, depth: usize) -> String {
        let mut path = || match kind.tag() {
            _ if depth > DEPTH_LIMIT => None,
            DW_TAG_array_type => {
                let mut indices = String::new();
                for stride in &self.strides(kind, depth)?[1..] {
                    indices += &format!("[{}]", offset.checked_div(*stride)?);
                    offset %= stride;
                }
                Some(indices + &self.path(&self.type_of(kind)?, offset, depth + 1))
            }
            DW_TAG_structure_type | DW_TAG_class_type => {
                self.children(kind).iter().find_map(|member| {
                    let inside =
                        offset.checked_sub(Self::number(member, DW_AT_data_member_location)?)?;
                    let kind = self.type_of(member).filter(|_| !member.has_attr(DW_AT_bit_size))?;
                    (inside < self.size(&kind, depth)?).then(|| {
                        let name = self.name(member).map(|name| format!(".{name}"));
                        name.unwrap_or_default() + &self.path(&kind, inside, depth + 1)
                    })
                })
            }
            _ => None,
        };
        path().unwrap_or_default()
    }
}
