//! `memloom disasm`.

use crate::lines::SourceLines;
use crate::tools;
use anyhow::{Context, Result, ensure};
use memloom_audit::{Class, Content, Line, Listing};
use memloom_records::instructions::{Declared, INSTRUCTIONS_SECTION};
use memloom_records::tags::{TAGS_SECTION, Tag, Tagged};
use memloom_riscv::custom::{self, Custom};
use memloom_riscv::{Instruction, Op};
use object::{Architecture, Object, ObjectKind, ObjectSection, SectionKind};
use std::io::{BufWriter, Write};
use std::path::Path;

pub fn run(program: &Path) -> Result<()> {
    let elf = crate::read(program)?;
    let name = || program.display().to_string();
    let is_for_linux = object::File::parse(&*elf).is_ok_and(|file| {
        matches!(file.architecture(), Architecture::X86_64 | Architecture::Aarch64)
    });
    if is_for_linux {
        return print_with_objdump(program, &Notes::of(&elf).with_context(name)?);
    }
    let listing = crate::audit(&elf, program)?.listing;
    print(&listing, &Notes::of(&elf).with_context(name)?)
}

/// What a program says about its own instructions.
struct Notes<'a> {
    lines: SourceLines<'a>,
    /// In order of address.
    tagged: Vec<Tagged>,
    declared: Vec<Declared>,
    file: object::File<'a>,
}

impl<'a> Notes<'a> {
    fn of(elf: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(elf)?;
        ensure!(file.kind() != ObjectKind::Relocatable, "it is an object; link it first");
        let section = |name: &str| {
            file.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default()
        };
        let all = Tagged::parse_all(section(TAGS_SECTION))?.into_iter().map(|(_, entry)| entry);
        let mut tagged: Vec<Tagged> = all.collect();
        tagged.sort_by_key(|entry| (entry.start, entry.stores));
        tagged.dedup();
        let declared = Declared::parse_all(section(INSTRUCTIONS_SECTION))?;
        Ok(Self { lines: SourceLines::new(elf), tagged, declared, file })
    }

    fn custom(&self, line: &Line) -> Option<Custom<'_>> {
        let mut code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
        let bytes =
            code.find_map(|it| it.data_range(line.address.into(), line.length.into()).ok()?)?;
        custom::decode(&self.declared, u32::from_le_bytes(bytes.try_into().ok()?))
    }

    /// An instruction that both loads and stores may have a tag for only one of them.
    fn tags(&self, address: u64, names_direction: bool) -> Option<String> {
        let before = &self.tagged[..self.tagged.partition_point(|entry| entry.start <= address)];
        let first = before.partition_point(|entry| entry.end <= address);
        let texts = before[first..].iter().map(|entry| {
            let direction = match (entry.loads, entry.stores) {
                (true, false) if names_direction => "load ",
                (false, true) if names_direction => "store ",
                _ => "",
            };
            format!("{direction}tag {}", Tag::join(&entry.tags).escape_debug())
        });
        texts.reduce(|all, next| format!("{all}, {next}"))
    }
}

/// memloom decodes only RISC-V itself.
fn print_with_objdump(program: &Path, notes: &Notes) -> Result<()> {
    let mut objdump = tools::OBJDUMP.command()?;
    objdump.args(["--disassemble", "--no-show-raw-insn"]).arg(Path::new(".").join(program));
    let output = objdump.stderr(std::process::Stdio::inherit()).output()?;
    ensure!(output.status.success(), crate::Reported(1));
    let mut out = BufWriter::new(std::io::stdout().lock());
    let listing = String::from_utf8_lossy(&output.stdout);
    for line in listing.lines().skip_while(|line| !line.starts_with("Disassembly")) {
        let instruction = line.split_once(':').filter(|(_, text)| text.contains('\t'));
        let instruction = instruction.and_then(|(address, text)| {
            Some((u64::from_str_radix(address.trim(), 16).ok()?, text))
        });
        let Some((address, text)) = instruction else {
            writeln!(out, "{line}")?;
            continue;
        };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let remarks = notes.tags(address, true).map(|tags| [notes.lines.at(address), Some(tags)]);
        write_instruction(&mut out, address, &text, remarks.into_iter().flatten())?;
    }
    Ok(out.flush()?)
}

fn write_instruction(
    out: &mut impl Write,
    address: u64,
    text: &str,
    remarks: impl IntoIterator<Item = Option<String>>,
) -> std::io::Result<()> {
    match remarks.into_iter().flatten().collect::<Vec<_>>().join(", ").as_str() {
        "" => writeln!(out, "{address:08x}:  {text}"),
        remarks => writeln!(out, "{address:08x}:  {text:<32} # {remarks}"),
    }
}

fn print(listing: &Listing, notes: &Notes) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut functions = listing.functions.iter().peekable();
    let mut previous = None;
    // Without a codec every access would read "missed".
    let has_codec = listing.lines.iter().any(|line| line.class == Some(Class::Encoded));
    for line in &listing.lines {
        while let Some(function) = functions.next_if(|function| function.address <= line.address) {
            writeln!(out, "\n{:08x} <{}>:", function.address, function.name.escape_debug())?;
        }
        let custom = (line.content == Content::Undecodable).then(|| notes.custom(line)).flatten();
        let text = match line.content {
            Content::Instruction(instruction) => assembly(instruction, line, previous, listing),
            Content::Data => format!("({} bytes of data)", line.length),
            Content::Undecodable => custom
                .map_or("(not a known instruction)".to_owned(), |custom| {
                    custom.to_string().escape_debug().to_string()
                }),
        };
        let is_noted = line.class.is_some() || custom.is_some();
        let remarks = is_noted.then(|| remarks(line, has_codec, notes)).into_iter().flatten();
        write_instruction(&mut out, line.address.into(), &text, remarks)?;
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
    let text = instruction.to_string();
    let Some(target) = line.target(previous) else { return text };
    let text = match instruction.op {
        Op::Jalr => &text,
        _ => text.rsplit_once(' ').map_or(&*text, |(rest, _)| rest),
    };
    let place = listing.function_at(target).map(|function| match target - function.address {
        0 => format!(" <{}>", function.name.escape_debug()),
        offset => format!(" <{}+{offset:#x}>", function.name.escape_debug()),
    });
    format!("{text} {target:#x}{}", place.unwrap_or_default())
}

fn remarks(line: &Line, has_codec: bool, notes: &Notes) -> [Option<String>; 4] {
    let verdict = line.class.filter(|_| has_codec).map(|class| match class {
        Class::Encoded => "encoded".to_owned(),
        Class::Exempt(exemption) => format!("exempt ({})", exemption.reason()),
        Class::Missed => "missed".to_owned(),
    });
    let (origin, address) =
        (line.origin.map(|origin| origin.name().to_owned()), line.address.into());
    [origin, verdict, notes.lines.at(address), notes.tags(address, false)]
}
