//! `memloom disasm`.

use anyhow::Result;
use gimli::{EndianSlice, LittleEndian, SectionId};
use memloom_audit::{Class, Content, Line, Listing};
use memloom_riscv::{Format, Instruction, Op, Register};
use object::{Object, ObjectSection};
use std::io::{BufWriter, Write};

type Lines<'a> = addr2line::Context<EndianSlice<'a, LittleEndian>>;

pub fn run(program: &std::path::Path) -> Result<()> {
    let elf = crate::read(program)?;
    print(&elf, &crate::audit(&elf, program)?.listing)
}

fn print(elf: &[u8], listing: &Listing) -> Result<()> {
    let file = object::File::parse(elf)?;
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, gimli::Error>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    // The code is worth showing even if its debug information cannot be read.
    let lines = gimli::Dwarf::load(section).and_then(Lines::from_dwarf).ok();
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut functions = listing.functions.iter().peekable();
    let mut previous = None;
    for line in &listing.lines {
        while let Some(function) = functions.next_if(|function| function.address <= line.address) {
            writeln!(out, "\n{:08x} <{}>:", function.address, function.name.escape_debug())?;
        }
        let text = match line.content {
            Content::Instruction(instruction) => assembly(instruction, line, previous, listing),
            Content::Data => format!("({} bytes of data)", line.length),
            Content::Undecodable => "(not a known instruction)".to_owned(),
        };
        match line.class {
            Some(class) => writeln!(
                out,
                "{:08x}:  {text:<32} # {}",
                line.address,
                remark(line, class, lines.as_ref())
            )?,
            None => writeln!(out, "{:08x}:  {text}", line.address)?,
        }
        previous = Some(line);
    }
    Ok(out.flush()?)
}

/// With the place that a jump, a branch or a call leads to.
fn assembly(
    instruction: Instruction,
    line: &Line,
    previous: Option<&Line>,
    listing: &Listing,
) -> String {
    let upper = previous.and_then(|previous| Some((previous.address, previous.instruction()?)));
    let text = instruction.to_string();
    let (text, from) = match (instruction.op.format(), upper) {
        (Format::Branch | Format::Jump, _) => {
            (text.rsplit_once(' ').map_or(&*text, |(rest, _)| rest), line.address)
        }
        (_, Some((address, upper)))
            if (upper.op, instruction.op) == (Op::Auipc, Op::Jalr)
                && upper.rd == instruction.rs1
                && upper.rd != Register::ZERO =>
        {
            (&*text, address.wrapping_add_signed(upper.imm))
        }
        _ => return text,
    };
    let target = from.wrapping_add_signed(instruction.imm);
    let place = listing.function_at(target).map(|function| match target - function.address {
        0 => format!(" <{}>", function.name.escape_debug()),
        offset => format!(" <{}+{offset:#x}>", function.name.escape_debug()),
    });
    format!("{text} {target:#x}{}", place.unwrap_or_default())
}

fn remark(line: &Line, class: Class, lines: Option<&Lines>) -> String {
    let verdict = match class {
        Class::Encoded => "encoded".to_owned(),
        Class::Exempt(exemption) => format!("exempt ({})", exemption.reason()),
        Class::Missed => "missed".to_owned(),
    };
    let location = lines.and_then(|lines| lines.find_location(line.address.into()).ok()?);
    let source =
        location.and_then(|location| Some(format!("{}:{}", location.file?, location.line?)));
    let origin = line.origin.map(|origin| origin.name().to_owned());
    [origin, Some(verdict), source].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
