//! Puts woven code into a machine function, with the records that describe it.
//!
//! Checks branch from the middle of a block. Splitting the block at each would multiply the
//! blocks, and would end the range of every variable in the debug information. Nothing but
//! emission follows, and the audit judges the result.

use super::describe::{Described, OFFSET_OPERAND};
use super::escapes;
use super::names::Names;
use super::reach::Target;
use super::recorder::{Cursor, Recorder};
use memloom_codec::Encoding;
use memloom_llvm::machine::{Block, Function, Instruction, NewOperand, Operand};
use memloom_records::{Claim, Origin};
use memloom_riscv::target::{Symbolic, perform_routine, shared_routine};
use memloom_riscv::{self as riscv, Format, Op};
use memloom_weaver::{Immediate, Piece, Treatment, Woven};

struct Writer<'a> {
    names: &'a Names,
    described: &'a Described<'a>,
    recorder: Recorder<'a>,
}

pub fn apply<'a>(
    function: &'a Function,
    names: &'a Names,
    encoding: &Encoding,
    described: &'a Described<'a>,
    woven: &Woven<Op>,
) {
    let Some(&(mut last)) = described.blocks.first() else { return };
    let mut recorder = Recorder::new(function, names, last, woven.label_count);
    for pieces in woven.blocks.iter().flat_map(|block| [&block.body, &block.island]) {
        recorder.merge_neighbours(pieces);
    }
    let mut writer = Writer { names, described, recorder };
    for ((&block, facts), new) in
        described.blocks.iter().zip(&described.code.blocks).zip(&woven.blocks)
    {
        if facts.entered_unseen {
            let entry = writer.recorder.new_label((block, block.instructions().first().copied()));
            writer.recorder.record(Claim::Entry, Origin::Program, [entry, entry], None);
        }
        writer.body(block, facts.steps.start..facts.steps.end, &new.body);
        last = block;
        if !new.island.is_empty() {
            last = block.add_behind();
            writer.body(last, 0..0, &new.island);
        }
    }
    for site in &woven.sites {
        let access = &described.accesses[&site.step];
        if !matches!(site.treatment, Treatment::Raw) {
            described.instructions[site.step].remove();
        }
        let (claim, symbol) = match (encoding.target.claim(&site.treatment), access.target) {
            _ if matches!(site.treatment, Treatment::Shared) => continue,
            (Some(claim), _) => (claim, None),
            (None, Target::Device(address)) => (Claim::Plain { address }, None),
            (None, Target::PlainObject(global)) => {
                (Claim::Plain { address: 0 }, Some(function.symbol_name(global)))
            }
            (None, _) => unreachable!("only an access to plain memory stays raw"),
        };
        writer.recorder.record(claim, access.origin, [site.start, site.end], symbol);
    }
    // No later place sees the whole module, and no earlier one sees it after link-time merging.
    let lists_escapes = function.number() == 0 && encoding.has_optional_checks();
    let escapes = if lists_escapes { escapes::directives(function) } else { String::new() };
    writer.recorder.finish(last, Some(Claim::Woven), &escapes);
}

impl<'a> Writer<'a> {
    /// Debug and unwind directives keep their places among the block's own instructions.
    fn body(&mut self, block: Block<'a>, mut ahead: std::ops::Range<usize>, pieces: &[Piece<Op>]) {
        let own = &self.described.instructions;
        let mut before = (!ahead.is_empty()).then(|| own[ahead.start]);
        for &piece in pieces {
            match piece {
                Piece::Label(label) => self.recorder.bind((block, before), label),
                Piece::New(step, instruction) => {
                    if ahead.contains(&step) {
                        (before, ahead.start) = (Some(own[step]), step);
                    }
                    self.insert((block, before), instruction, own.get(step).copied());
                }
                Piece::Keep(step) | Piece::Redirect(step, _) => {
                    (before, ahead.start) = (own[step].next(), step + 1);
                    if let Piece::Redirect(_, label) = piece {
                        let is_block = |operand: &Operand| matches!(operand, Operand::Block(_));
                        let index =
                            own[step].operands().iter().position(is_block).unwrap_or_default();
                        own[step].retarget(index, NewOperand::Label(&self.recorder.name(label)));
                    }
                    if let Some(&dead) = self.described.inline_assembly.get(&step) {
                        self.recorder.inline_assembly((block, before), own[step], dead);
                    }
                }
            }
        }
    }

    fn insert(&self, (block, before): Cursor<'a>, new: Symbolic, own: Option<Instruction<'a>>) {
        let names = self.names;
        let riscv::Instruction { op, rd, rs1, rs2, imm } = new.into();
        let text = match new.immediate {
            Immediate::Label(label) | Immediate::RelativeLow(label) => self.recorder.name(label),
            Immediate::Perform => perform_routine(rd),
            Immediate::Routine(number) => shared_routine(number),
            _ => String::new(),
        };
        let symbol = |name, plus: i32, flag| NewOperand::Symbol { name, plus: plus.into(), flag };
        let immediate = match (new.immediate, own) {
            (Immediate::AccessOffset, Some(access)) => NewOperand::CopyOf(access, OFFSET_OPERAND),
            (Immediate::Label(_), _) => NewOperand::Label(&text),
            (Immediate::Perform | Immediate::Routine(_), _) => symbol(&text, 0, names.call),
            (Immediate::High(name), _) => symbol(name, 0, names.high),
            (Immediate::RelativeHigh(name, plus), _) => symbol(name, plus, names.relative_high),
            (Immediate::RelativeLow(_), _) => symbol(&text, 0, names.relative_low),
            _ if op.format() == Format::Upper => NewOperand::Number((imm as u32 >> 12).into()),
            _ => NewOperand::Number(imm.into()),
        };
        let [result, first, second] = [(0, rd), (1, rs1), (2, rs2)].map(|(index, number)| {
            let register = if op.float_operands()[index] {
                names.float(op, number)
            } else {
                names.register(number)
            };
            if index == 0 { NewOperand::Definition(register) } else { NewOperand::Use(register) }
        });
        let operands: &[NewOperand] = match op.format() {
            Format::Registers => &[result, first, second],
            Format::Immediate | Format::Shift | Format::Indexed => &[result, first, immediate],
            Format::Store => &[second, first, immediate],
            Format::Branch => &[first, second, immediate],
            Format::Upper | Format::Jump => &[result, immediate],
            Format::Atomic => &[result, second, first],
            Format::Reserve | Format::Unary => &[result, first],
            Format::Csr => &[result, immediate, first],
            Format::CsrImmediate => &[result, immediate, NewOperand::Number(rs1.number().into())],
            format => unreachable!("the weaver makes no instruction of the format {format:?}"),
        };
        let opcode = match (op.format(), own) {
            _ if matches!(new.immediate, Immediate::Perform | Immediate::Routine(_)) => {
                names.call_with_link
            }
            // Its opcode carries the ordering.
            (Format::Atomic | Format::Reserve, Some(access)) => access.opcode(),
            _ => names.opcode(op),
        };
        block.insert(before, opcode, operands, own);
    }
}
