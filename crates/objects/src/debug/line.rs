//! `.debug_line`, versions 2 to 5.

use gimli::constants::*;

use super::cursor::{Cursor, Value, Width};
use super::plan::{DistanceField, Piece, Plan};
use crate::Error;
use crate::moves::Place;

pub fn follow_programs(mut section: Cursor, plan: &mut Plan) -> Result<(), Error> {
    while !section.is_empty() {
        let mut program = plan.follow_unit(&mut section)?;
        let header = Header::parse(&mut program)?;
        follow_program(program, &header, plan)?;
    }
    Ok(())
}

struct Header<'a> {
    instruction_length: u32,
    line_range: u8,
    opcode_base: u8,
    operand_counts: &'a [u8],
}

impl<'a> Header<'a> {
    fn parse(unit: &mut Cursor<'a>) -> Result<Self, Error> {
        let version = unit.integer(2)?;
        match version {
            2..=4 => {}
            5 => unit.skip(2)?, // The sizes of addresses and segment selectors.
            _ => return Err(unit.unsupported(&format!("a line table of version {version}"))),
        }
        let (_, length) = unit.number(Width::Word)?;
        let mut header = unit.take(length)?;
        let instruction_length = header.integer(1)?;
        if version >= 4 && header.byte()? > 1 {
            return Err(header.unsupported("a line table for VLIW code"));
        }
        header.skip(2)?; // default_is_stmt and line_base.
        let (line_range, opcode_base) = (header.byte()?, header.byte()?);
        if line_range == 0 || opcode_base == 0 {
            return Err(header.damaged("the line range or the opcode base is 0"));
        }
        let operand_counts = header.bytes(u32::from(opcode_base) - 1)?;
        Ok(Header { instruction_length, line_range, opcode_base, operand_counts })
    }

    /// How far a special opcode advances, and the opcode that does all else but that.
    fn split_special(&self, opcode: u8) -> (u32, u8) {
        let adjusted = opcode - self.opcode_base;
        let advance = u32::from(adjusted / self.line_range) * self.instruction_length;
        (advance, self.opcode_base + adjusted % self.line_range)
    }
}

/// The address register, while it is in moved code.
struct Position {
    /// What the old program has reached.
    read: Place,
    /// What the new program has reached. It catches up only for a row, because steps on the way may
    /// end inside an instruction, where a label would not survive relaxation.
    written: Place,
}

impl Position {
    fn catch_up(&mut self, plan: &Plan) -> Vec<Piece> {
        let (from, to) = (std::mem::replace(&mut self.written, self.read), self.read);
        if from == to {
            Vec::new()
        } else if fits_fixed_advance(from, to, plan) {
            let opcode = Piece::Byte(DW_LNS_fixed_advance_pc.0);
            vec![opcode, Piece::Distance(DistanceField::Half, from, to)]
        } else {
            let length = 1 + plan.xlen.bytes();
            let [extended, length, opcode] = [0, length, DW_LNE_set_address.0].map(Piece::Byte);
            vec![extended, length, opcode, Piece::Address(plan.xlen, to)]
        }
    }
}

fn fits_fixed_advance(from: Place, to: Place, plan: &Plan) -> bool {
    u16::try_from(plan.new_distance(from, to)).is_ok()
}

/// What an instruction of the line program does to the address.
enum Step {
    Other,
    Set(Option<Place>),
    Advance(u32),
    FixedAdvance(u32, Value),
    /// Advances, and then appends a row as this opcode would.
    Row(u32, u8),
    EndSequence,
}

fn follow_program(mut program: Cursor, header: &Header, plan: &mut Plan) -> Result<(), Error> {
    let mut position = None;
    while !program.is_empty() {
        let start = program.place;
        let step = read_step(&mut program, header)?;
        if let Step::Set(address) = step {
            let address = address.filter(|address| plan.is_moved(address));
            position = address.map(|address| Position { read: address, written: address });
        }
        let Some(at) = &mut position else { continue };
        let instruction = start.offset..program.place.offset;
        match step {
            Step::Other | Step::Set(_) => {}
            Step::FixedAdvance(_, Value::Difference { from, to })
                if from == at.read && from == at.written && fits_fixed_advance(from, to, plan) =>
            {
                *at = Position { read: to, written: to };
            }
            Step::Advance(distance) | Step::FixedAdvance(distance, _) => {
                at.read = at.read.plus(distance);
                plan.replace(start.section, instruction, &[Piece::Nothing]);
            }
            Step::Row(0, _) if at.read == at.written => {}
            Step::Row(distance, opcode) => {
                at.read = at.read.plus(distance);
                let mut pieces = at.catch_up(plan);
                pieces.push(Piece::Byte(opcode));
                plan.replace(start.section, instruction, &pieces);
            }
            Step::EndSequence => {
                let pieces = at.catch_up(plan);
                plan.replace(start.section, start.offset..start.offset, &pieces);
                position = None;
            }
        }
    }
    Ok(())
}

#[expect(non_upper_case_globals, reason = "the DWARF standard's spelling")]
fn read_step(program: &mut Cursor, header: &Header) -> Result<Step, Error> {
    let opcode = program.byte()?;
    if opcode >= header.opcode_base {
        let (advance, opcode) = header.split_special(opcode);
        return Ok(Step::Row(advance, opcode));
    }
    Ok(match DwLns(opcode) {
        DwLns(0) => {
            let mut extended = program.block()?;
            match DwLne(extended.byte()?) {
                DW_LNE_set_address => Step::Set(extended.address_field()?.address()),
                DW_LNE_end_sequence => Step::EndSequence,
                _ => Step::Other,
            }
        }
        DW_LNS_copy => Step::Row(0, opcode),
        DW_LNS_const_add_pc => Step::Advance(header.split_special(u8::MAX).0),
        DW_LNS_advance_pc => {
            let (_, instructions) = program.number(Width::Leb128)?;
            Step::Advance(instructions.wrapping_mul(header.instruction_length))
        }
        DW_LNS_fixed_advance_pc => {
            let (field, distance) = program.number(Width::Half)?;
            Step::FixedAdvance(distance, field.value)
        }
        _ => {
            for _ in 0..header.operand_counts[usize::from(opcode) - 1] {
                program.leb128()?;
            }
            Step::Other
        }
    })
}
