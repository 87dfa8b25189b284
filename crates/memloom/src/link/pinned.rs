//! Gives a program with machine-level hooks the data addresses of its plain build, so that what the
//! hooks report is true of that one. It needs the room that QEMU's virt board has.
//!
//! ```text
//! plain    | reset | code   | constants, data, bss, heap, stack |
//! pinned   | reset | unused | constants, data, bss, heap, stack | code | what the policies add |
//! ```
//!
//! The maps of two links, one without the policies and one with them, show what they add.

use super::link_map::{InputSection, input_sections};
use super::linker::{Linker, records_statement};
use super::observer::TABLE_SECTION;
use super::program::{Piece, Program};
use super::script::{self, PLAIN_INPUTS, THREAD_SYMBOLS};
use crate::link::command::LinkCommand;
use crate::tools::joined;
use anyhow::{Context, Result};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;

const KINDS_OF_DATA: [&str; 6] = [".rodata", ".srodata", ".data", ".sdata", ".bss", ".sbss"];
/// They name code, or grow with it, and only start-up reads them.
const UNPINNED: [&str; 3] = [".eh_frame", ".tdata", ".tbss"];

pub struct Survey {
    pub program: Program,
    pub map: String,
    inputs: Vec<InputSection>,
}

impl Survey {
    pub fn of(linker: &Linker, command: &LinkCommand, arguments: &[OsString]) -> Result<Self> {
        let map = linker.scratch.join("survey.map");
        let arguments = [arguments, &[joined("-Map=", &map)]].concat();
        let program = Program::parse(linker.link(command, &arguments)?)?;
        let map = String::from_utf8_lossy(&crate::read(&map)?).into_owned();
        Ok(Self { program, inputs: input_sections(&map, false), map })
    }

    fn data(&self) -> impl Iterator<Item = &Piece> {
        self.program.pieces.iter().filter(|it| !it.is_code && !UNPINNED.contains(&&*it.name))
    }

    fn value(&self, name: &str) -> Result<u64> {
        let found = self.program.labels.iter().find(|(label, _)| label == name);
        found.map(|&(_, value)| value).with_context(|| format!("the link does not define {name}"))
    }

    /// Whether each of its data sections lies at the same address in the other.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let place = |it: &'_ InputSection| (it.file.clone(), it.name.clone(), it.addresses.start);
        let places: HashSet<_> = other.inputs.iter().map(place).collect();
        let is_data = |input: &&InputSection| is_of_kind(&input.name, &KINDS_OF_DATA);
        self.inputs.iter().filter(is_data).all(|input| places.contains(&place(input)))
    }
}

fn is_of_kind(name: &str, kinds: &[&str]) -> bool {
    kinds
        .iter()
        .any(|kind| name.strip_prefix(kind).is_some_and(|it| it.is_empty() || it.starts_with('.')))
}

/// The script's patterns for the sections of these kinds that only the hooked program has.
fn additions(plain: &Survey, hooked: &Survey, kinds: &[&str]) -> String {
    let files: HashSet<&str> = plain.inputs.iter().map(|input| &*input.file).collect();
    let sections: HashSet<_> = plain.inputs.iter().map(|it| (&it.file, &it.name)).collect();
    let whole: String = kinds.iter().map(|kind| format!("{kind} {kind}.* ")).collect();
    // Any other character could mean something in a pattern.
    let literal = |text: &str| {
        text.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-:".contains(it), "*")
    };
    let patterns = hooked.inputs.iter().filter_map(|InputSection { file, name, .. }| {
        // The map hides which file a merged string is from, so a new file goes as a whole.
        let names = match files.contains(&**file) {
            false => whole.clone(),
            true if is_of_kind(name, kinds) && !sections.contains(&(file, name)) => literal(name),
            true => return None,
        };
        (file != "<internal>").then(|| format!("*/{}({names})\n", literal(file)))
    });
    patterns.collect::<BTreeSet<_>>().into_iter().collect()
}

pub fn script(plain: &Survey, hooked: &Survey) -> Result<String> {
    let start = plain.program.pieces.iter().map(|piece| piece.addresses.start).min().unwrap_or(0);
    let end = plain.data().map(|piece| piece.addresses.end).max().unwrap_or(start);
    let is_known = |piece: &&Piece| {
        piece.name.starts_with(TABLE_SECTION)
            || [".memloom.runtime", ".text"].contains(&&*piece.name)
            || UNPINNED.contains(&&*piece.name)
            || plain.data().any(|other| other.name == piece.name)
    };
    let custom = hooked.program.pieces.iter().filter(|piece| !is_known(piece));
    let custom: String =
        custom.map(|piece| format!("{0} : {{ *({0}) }}\n", script::quoted(&piece.name))).collect();
    let [loaded, cleared] =
        [0..4, 4..6].map(|kinds| additions(plain, hooked, &KINDS_OF_DATA[kinds]));
    let (thread, thread_size) = (plain.value("__tls_base")?, plain.value("__tls_size")?);
    let (code, arrays) = (script::CODE, script::ARRAYS);
    let mut text = format!(
        "ENTRY(__memloom_reset)
PHDRS {{ reset PT_LOAD; data PT_LOAD; rest PT_LOAD; tls PT_TLS; }}
SECTIONS {{
.memloom.runtime {start:#x} : {{ KEEP(*(.text.__memloom_reset)) }} :reset
. = {end:#x};
.text : {{ {code} }} :rest
PROVIDE(__text_end = .); PROVIDE(_etext = .);
{custom}{TABLE_SECTION} : {{ *({TABLE_SECTION} {TABLE_SECTION}.*)\n{loaded}{arrays} }}
.eh_frame : {{ KEEP(*(.eh_frame)) }}
. = ALIGN(MAX(MAX(ALIGNOF(.tdata), ALIGNOF(.tbss)), 1));
.tdata : {{ *(.tdata .tdata.*) }} :rest :tls
.tbss : {{ *(.tbss .tbss.* .tcommon) }} :rest :tls
{THREAD_SYMBOLS}
{TABLE_SECTION}.bss (NOLOAD) : {{
{cleared}. = ALIGN(__tls_align); __memloom_thread = .; . += __tls_size; }} :rest
__tls_base = __tls_size == {thread_size} ? {thread:#x} : ABSOLUTE(__memloom_thread);
PROVIDE(__data_source = __tdata_source); PROVIDE(__data_size = __tdata_size);
PROVIDE(__data_start = __tls_base); PROVIDE(__data_end = __tls_base + __tdata_size);
PROVIDE(__global_pointer$ = {start:#x});
"
    );
    for piece in plain.data() {
        let (name, addresses) = (script::quoted(&piece.name), &piece.addresses);
        let (contents, segment) = match &*name {
            ".memloom.plain" => (format!("*({PLAIN_INPUTS})"), "data"),
            ".rodata" => (script::CONSTANTS.to_owned(), "data"),
            ".got" => ("*(.got .got.*)".to_owned(), "data"),
            ".data" => (script::DATA.to_owned(), "data"),
            ".bss" => (
                format!(". += {}; {}", thread + thread_size - addresses.start, script::BSS),
                "data",
            ),
            ".memloom.end" => continue,
            ".memloom.heap" | ".memloom.stack" => {
                (format!(". += {};", addresses.end - addresses.start), "NONE")
            }
            _ => (format!("*({name})"), if piece.load_address.is_some() { "data" } else { "NONE" }),
        };
        let kind = if piece.load_address.is_none() { "(NOLOAD)" } else { "" };
        text += &format!("{name} {:#x} {kind} : {{ {contents} }} :{segment}\n", addresses.start);
    }
    let bss_end = plain.program.address("__memloom_bss_end")?;
    let bss_start = thread + plain.value("__tdata_size")?;
    let heap = plain.value("__heap_start")?;
    let bss =
        [("__bss_start", bss_start), ("__bss_end", bss_end), ("__bss_size", bss_end - bss_start)];
    for (name, value) in bss.into_iter().chain(["end", "_end", "__end"].map(|name| (name, heap))) {
        text += &format!("PROVIDE({name} = {value:#x});\n");
    }
    for name in ["__heap_start", "__heap_end", "__heap_size", "__stack", "__stack_size"] {
        text += &format!("{name} = {:#x};\n", plain.value(name)?);
    }
    Ok(format!("{text}{}\n/DISCARD/ : {{ *(.note .note.*) }}\n}}\n", records_statement()))
}
