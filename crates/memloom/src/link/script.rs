//! Writes the linker script for a board.
//!
//! ```text
//! without flash   | runtime | code | plain data | constants, data, bss, heap, stack |
//! flash           | runtime | code | plain constants | plain data's image | constants, data's image |
//! and its RAM     | plain data | data, bss, heap, stack |
//! ```
//!
//! The last part of each line is protected. In the split layout its second cells lie D further, and
//! D spans the plain data too: an ordinary store to a plain object then harms nothing. In the
//! interleaved layout it is linked at logical addresses, and its cells take its place afterwards.
//! The script asserts nothing, because the checks after the link can say more.

use super::board::Board;
use super::memories::{BLOCK, PAGE};
use super::program::Piece;
use memloom_records::Layout;
use memloom_records::symbols::{
    CONSTANTS_END, CONSTANTS_START, DISTANCE, FILL_START, PLAIN_END, PLAIN_SOURCE, PLAIN_START,
    PROTECTED_END, PROTECTED_START, RUNTIME_CODE_SECTION, RUNTIME_DATA_SECTION, WRITABLE_START,
};

pub const LOGICAL_BASE: u64 = 0x8000_0000;
/// The end of what the linker puts in flash.
pub const IMAGE_END: &str = "__memloom_image_end";
pub const HANDLER_STACK: [&str; 2] = ["__memloom_handler_stack", "__memloom_handler_stack_top"];
pub const PLAIN_INPUTS: &str = ".memloom.plain .memloom.plain.*";
const DATA_SOURCE: &str = "__memloom_data_source";

pub const CODE: &str = "
    KEEP(*(.text.init.enter))
    KEEP(*(SORT_BY_NAME(.init) SORT_BY_NAME(.init.*)))
    *(.text .text.* .gnu.linkonce.t.*)
    KEEP(*(.fini .fini.*))";

pub const CONSTANTS: &str = "
    *(.rodata .rodata.* .srodata .srodata.* .rdata .gnu.linkonce.r.* .data.rel.ro .data.rel.ro.*)
    *(.gcc_except_table .gcc_except_table.*)";

pub const ARRAYS: &str = "
    . = ALIGN(8);
    PROVIDE_HIDDEN(__preinit_array_start = .);
    KEEP(*(.preinit_array))
    PROVIDE_HIDDEN(__preinit_array_end = .);
    PROVIDE_HIDDEN(__init_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)))
    KEEP(*(.init_array .ctors))
    PROVIDE_HIDDEN(__init_array_end = .);
    PROVIDE_HIDDEN(__fini_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
    KEEP(*(.fini_array .dtors))
    PROVIDE_HIDDEN(__fini_array_end = .);";

pub const DATA: &str = "
    *(.data .data.* .gnu.linkonce.d.*)
    PROVIDE(__global_pointer$ = . + 0x800);
    *(.sdata .sdata.* .sdata2.* .gnu.linkonce.s.*)";

pub const BSS: &str = "*(.sbss .sbss.* .gnu.linkonce.sb.* .bss .bss.* .gnu.linkonce.b.* COMMON)";

pub const THREAD_SYMBOLS: &str = "__tls_align = MAX(ALIGNOF(.tdata), ALIGNOF(.tbss));
  __tdata_source = LOADADDR(.tdata);
  __tdata_size = SIZEOF(.tdata);
  __tbss_size = SIZEOF(.tbss);
  __tbss_offset = ALIGN(__tdata_size, ALIGNOF(.tbss));
  __tls_size = __tbss_offset + __tbss_size;";

#[derive(Default)]
pub struct Script {
    pub text: String,
    /// The output sections that it names.
    pub sections: Vec<String>,
}

struct Writer<'a> {
    script: Script,
    board: &'a Board<'a>,
    custom: &'a [Piece],
    segment: &'static str,
    /// While sections are copied from flash: the symbols at their start and at their image's.
    copy: Option<[&'static str; 2]>,
}

/// A section's name, as a script must spell it.
pub fn quoted(name: &str) -> String {
    let is_ordinary = |each: char| each.is_ascii_alphanumeric() || "._".contains(each);
    let is_word = name.chars().all(is_ordinary) && name.starts_with(['.', '_']);
    if is_word { name.to_owned() } else { format!("\"{name}\"") }
}

/// `custom` are further sections to place, each by its kind.
pub fn generate(board: &Board, custom: &[Piece]) -> Script {
    let mut writer = Writer { script: Script::default(), board, custom, segment: "", copy: None };
    let segments: &[&str] = match (&board.flash, board.layout()) {
        (Some(_), Some(_)) => &["code", "plain", "constants", "data"],
        (None, Some(Layout::Interleaved)) => &["code", "plain", "data"],
        _ => &["code", "data"],
    };
    let segments: String = segments.iter().map(|name| format!("{name} PT_LOAD; ")).collect();
    writer.script.text =
        format!("ENTRY(__memloom_reset)\nPHDRS {{ {segments}tls PT_TLS; }}\nSECTIONS {{\n");
    writer.code();
    if board.flash.is_some() {
        writer.flash_and_ram()
    } else {
        writer.only_ram()
    }
    writer.bss();
    writer.distance();
    writer.heap_and_stack();
    writer.line(&super::linker::records_statement());
    writer.line("/DISCARD/ : { *(.note .note.*) }\n}");
    writer.script
}

impl Writer<'_> {
    fn line(&mut self, line: &str) {
        self.script.text.extend(["  ", line, "\n"]);
    }

    fn assign(&mut self, symbol: &str, value: &str) {
        self.line(&format!("{symbol} = {value};"));
    }

    fn section(&mut self, name: &str, attributes: &str, contents: &str) {
        self.script.sections.push(name.to_owned());
        let name = quoted(name);
        let load = match self.copy {
            Some([start, source]) => {
                format!("AT(ABSOLUTE(ADDR({name})) - ABSOLUTE({start}) + ABSOLUTE({source})) ")
            }
            None if self.board.flash.is_some() => format!("AT(ADDR({name})) "),
            None => String::new(),
        };
        let segment = self.segment;
        self.line(&format!("{name} : {load}{attributes} {{ {contents} }} :{segment}"));
    }

    fn pad_to_block(&mut self, name: &str) {
        self.section(name, "", &format!("BYTE(0) . = ALIGN({BLOCK});"));
    }

    /// A section that only takes up room.
    fn reserve(&mut self, name: &str, attributes: &str, contents: &str, segment: &str) {
        self.script.sections.push(name.to_owned());
        let name = quoted(name);
        self.line(&format!("{name} (NOLOAD) : {attributes} {{ {contents} }} :{segment}"));
    }

    fn custom_sections(&mut self, belongs: impl Fn(&Piece) -> bool) {
        let board = self.board;
        let is_plain =
            |it: &Piece| board.protection.is_some() && board.memories.is_plain_section(&it.name);
        for piece in self.custom.iter().filter(|piece| belongs(piece) && !is_plain(piece)) {
            let inputs = format!("*({})", quoted(&piece.name));
            match piece.load_address {
                Some(_) => self.section(&piece.name, "", &inputs),
                None => self.reserve(&piece.name, "", &inputs, "NONE"),
            }
        }
    }

    /// Moves to the first protected address behind a physical one.
    fn move_to_protected(&mut self, physical: &str, is_encoded: bool) {
        let address = match self.board.layout() {
            Some(Layout::Interleaved) if is_encoded => {
                format!("{LOGICAL_BASE:#x} + ALIGN(ABSOLUTE({physical}), {}) / 2", 2 * BLOCK)
            }
            _ => format!("ALIGN(ABSOLUTE({physical}), {BLOCK})"),
        };
        self.assign(".", &address);
    }

    fn code(&mut self) {
        let start = self.board.flash.as_ref().unwrap_or(&self.board.ram).start;
        self.assign(".", &format!("{start:#x}"));
        self.segment = "code";
        let first = format!("KEEP(*(.text.__memloom_reset {RUNTIME_CODE_SECTION}))");
        self.section(".memloom.runtime", "", &first);
        self.section(".text", "", CODE);
        self.custom_sections(|piece| piece.is_code);
        self.line("PROVIDE(__text_end = .); PROVIDE(_etext = .);");
    }

    /// Those that a link has shown to be constant can stay in flash.
    fn named_plain_sections(&mut self, in_flash: bool) {
        for name in &self.board.memories.plain_sections {
            if in_flash == self.custom.iter().any(|piece| piece.name == *name) {
                self.section(name, "", &format!("*({name} {name}.*)"));
            }
        }
    }

    /// The last byte keeps the section, and any before it that have no contents, in the file.
    fn plain_data(&mut self) {
        self.assign(".", "ALIGN(16)");
        self.assign(PLAIN_START, ".");
        if self.board.protection.is_some() {
            self.named_plain_sections(false);
        }
        let inputs = format!("KEEP(*({RUNTIME_DATA_SECTION})) *({PLAIN_INPUTS})");
        let padding = if self.board.protection.is_some() { ". = ALIGN(16);" } else { "" };
        self.section(".memloom.plain", "ALIGN(16)", &format!("{inputs} BYTE(0) {padding}"));
        self.assign(PLAIN_END, ".");
    }

    fn constants(&mut self) {
        self.section(".rodata", "", &[CONSTANTS, ARRAYS].concat());
        self.section(".eh_frame", "", "KEEP(*(.eh_frame))");
        self.section(".got", "", "*(.got .got.*)");
        self.custom_sections(|it| !it.is_code && !it.is_writable && it.load_address.is_some());
    }

    fn data(&mut self) {
        self.section(".data", "", DATA);
        self.custom_sections(|it| !it.is_code && it.is_writable && it.load_address.is_some());
        // Offsets from the thread pointer count from an address that suits both sections.
        self.assign(".", "ALIGN(MAX(MAX(ALIGNOF(.tdata), ALIGNOF(.tbss)), 1))");
        if self.board.flash.is_some() {
            self.assign("__tls_base", ".");
        }
        self.segment = "data :tls";
        self.section(".tdata", "", "*(.tdata .tdata.* .gnu.linkonce.td.*)");
        self.section(".tbss", "", "*(.tbss .tbss.* .gnu.linkonce.tb.* .tcommon)");
        self.segment = "data";
        self.pad_to_block(".memloom.end");
        self.line(THREAD_SYMBOLS);
    }

    fn only_ram(&mut self) {
        let board = self.board;
        let has_plain_constants = board.protection.is_some() && !board.has_protected_constants();
        if has_plain_constants {
            self.constants();
        }
        let is_logical = board.layout() == Some(Layout::Interleaved);
        self.segment = if is_logical { "plain" } else { "data" };
        self.plain_data();
        self.assign(PLAIN_SOURCE, PLAIN_START);
        if board.is_virt {
            self.assign(".", &format!("ALIGN({PAGE})"));
        }
        self.move_to_protected(".", true);
        self.segment = "data";
        for symbol in [PROTECTED_START, CONSTANTS_START, CONSTANTS_END] {
            self.assign(symbol, ".");
        }
        if !has_plain_constants {
            self.constants();
        }
        if board.protection.is_some() {
            self.assign(".", &format!("ALIGN({BLOCK})"));
        }
        self.assign(WRITABLE_START, ".");
        self.data();
        self.assign(FILL_START, ".");
        // Data is in place, so start-up copies only the first thread's data, from its template.
        self.line("PROVIDE(__data_source = __tdata_source); PROVIDE(__data_start = __tls_base);");
    }

    fn flash_and_ram(&mut self) {
        let board = self.board;
        let ram = format!("{:#x}", board.ram.start);
        if board.protection.is_some() {
            self.named_plain_sections(true);
            let inputs = format!("INPUT_SECTION_FLAGS(!SHF_WRITE) *({PLAIN_INPUTS})");
            self.section(".memloom.plain.constants", "", &inputs);
            self.assign(PLAIN_SOURCE, "ABSOLUTE(ALIGN(16))");
            self.assign(".", &ram);
            (self.segment, self.copy) = ("plain", Some([PLAIN_START, PLAIN_SOURCE]));
            self.plain_data();
            (self.segment, self.copy) = ("constants", None);
            let end = format!("{PLAIN_SOURCE} + ABSOLUTE({PLAIN_END}) - ABSOLUTE({PLAIN_START})");
            self.move_to_protected(&end, board.has_protected_constants());
        }
        self.assign("__memloom_rodata_start", ".");
        self.constants();
        self.pad_to_block(".memloom.constants.end");
        self.assign(DATA_SOURCE, &format!("ABSOLUTE(ALIGN({BLOCK}))"));
        self.move_to_protected(if board.protection.is_some() { PLAIN_END } else { &ram }, true);
        for symbol in [PROTECTED_START, WRITABLE_START, FILL_START] {
            self.assign(symbol, ".");
        }
        (self.segment, self.copy) = ("data", Some([PROTECTED_START, DATA_SOURCE]));
        if board.protection.is_none() {
            self.plain_data();
        }
        self.data();
        self.copy = None;
        self.assign(
            IMAGE_END,
            &format!("{DATA_SOURCE} + ABSOLUTE(.) - ABSOLUTE({PROTECTED_START})"),
        );
        let [start, end] = match board.has_protected_constants() {
            true => ["__memloom_rodata_start", IMAGE_END],
            false => [PROTECTED_START; 2],
        };
        self.assign(CONSTANTS_START, start);
        self.assign(CONSTANTS_END, end);
        self.line(&format!("PROVIDE(__data_source = {DATA_SOURCE});"));
        self.line(&format!("PROVIDE(__data_start = {PROTECTED_START});"));
    }

    fn bss(&mut self) {
        // A loader clears what a segment has beyond the file's bytes, which would be in flash.
        let (thread, segment) = match self.board.flash {
            Some(_) => (". += __tls_size - __tdata_size;", "NONE"),
            None => (". = ALIGN(__tls_align); __tls_base = .; . += __tls_size;", "data"),
        };
        self.reserve(".bss", "", &format!("{thread} {BSS} . = ALIGN(8);"), segment);
        self.custom_sections(|piece| !piece.is_code && piece.load_address.is_none());
        self.assign("__memloom_bss_end", ".");
        let copied_end = "ABSOLUTE(__tls_base) + __tdata_size";
        let copied_start = if self.board.flash.is_some() { PROTECTED_START } else { "__tls_base" };
        for (symbol, value) in [
            ("__data_size", format!("{copied_end} - ABSOLUTE({copied_start})")),
            ("__data_end", copied_end.to_owned()),
            ("__bss_start", copied_end.to_owned()),
            ("__bss_end", "__memloom_bss_end".to_owned()),
            ("__bss_size", format!("ABSOLUTE(__memloom_bss_end) - ({copied_end})")),
        ] {
            self.line(&format!("PROVIDE({symbol} = {value});"));
        }
    }

    fn distance(&mut self) {
        let Board { flash, ram, .. } = self.board;
        let span = |start: &str, end: &str| format!("ABSOLUTE({end}) - ABSOLUTE({start})");
        let constants = span(CONSTANTS_START, CONSTANTS_END);
        let least = match self.board.layout() {
            None => return,
            Some(Layout::Interleaved) => span(PROTECTED_START, PROTECTED_END),
            Some(Layout::Split) if self.board.is_virt => {
                span(&format!("{:#x}", ram.start), PROTECTED_END)
            }
            // Half of RAM leaves the most to use, unless flash ends too soon for that.
            Some(Layout::Split) => {
                let room = |start: &str, end: u64| {
                    format!("({end:#x} - MIN(ABSOLUTE({start}), {end:#x}))")
                };
                let mut most = format!("({} + {PAGE}) / 2", room(PLAIN_START, ram.end));
                if let Some(flash) = flash.as_ref().filter(|_| self.board.has_protected_constants())
                {
                    most = format!("MIN({most}, {})", room(CONSTANTS_END, flash.end));
                }
                format!("MAX({most} / {PAGE} * {PAGE}, {PAGE})")
            }
        };
        self.assign(DISTANCE, &format!("ABSOLUTE(ALIGN(MAX({least}, {constants}), {PAGE}))"));
    }

    /// Returns the sizes of the heap, the stack and the fault handler's stack.
    fn reserves(&mut self) -> [String; 3] {
        let chosen = |name: &str, default: &str| format!("(DEFINED({name}) ? {name} : {default})");
        let handler = |size: &str| format!("(DEFINED(ml_on_fault) ? {size} : 0)");
        if self.board.is_virt {
            self.assign("__heap_size", &chosen("__heap_size", "8M"));
            self.assign("__stack_size", &chosen("__stack_size", "1M"));
            return ["__heap_size".into(), "__stack_size".into(), handler("16K")];
        }
        let end = self.board.ram.end;
        let limit = match self.board.layout() {
            None => format!("{end:#x}"),
            Some(Layout::Interleaved) => format!("{:#x}", LOGICAL_BASE + end / 2),
            // Protected memory ends at a whole block, and plain data need not start at one.
            Some(Layout::Split) => format!(
                "(MIN(ABSOLUTE({PLAIN_START}) + {DISTANCE}, {end:#x} - MIN({DISTANCE}, {end:#x})) / {BLOCK} * {BLOCK})"
            ),
        };
        let taken = format!("(ALIGN(ABSOLUTE(__memloom_bss_end), 16) + 16 + {})", handler("2K"));
        self.assign("__memloom_free", &format!("ABSOLUTE(MAX({limit}, {taken}) - {taken})"));
        // Before `main`, start-up keeps the command line and its words on the stack.
        let least = 3072 + 512 * self.board.word_bytes;
        let share =
            format!("(__memloom_free - MIN(__memloom_free, {}))", chosen("__heap_size", "0"));
        let stack = chosen("__stack_size", &format!("MAX(MIN({share} / 4, 1M), {least})"));
        self.assign("__memloom_stack_size", &format!("ABSOLUTE(ALIGN({stack}, 16))"));
        let rest = "MAX(__memloom_free, __memloom_stack_size) - __memloom_stack_size";
        self.assign("__memloom_heap_size", &chosen("__heap_size", rest));
        ["__memloom_heap_size".into(), "__memloom_stack_size".into(), handler("2K")]
    }

    fn heap_and_stack(&mut self) {
        let [heap, stack, handler] = self.reserves();
        let contents = format!(
            "PROVIDE(end = .); PROVIDE(_end = .); PROVIDE(__end = .);
    __heap_start = .; . += {heap}; __heap_end = .;"
        );
        self.reserve(".memloom.heap", "ALIGN(16)", &contents, "NONE");
        let [bottom, top] = HANDLER_STACK;
        let contents = format!(
            ". += {stack}; . = ALIGN(16); __stack = .; . += 16;
    {bottom} = .; . += {handler}; {top} = .; . = ALIGN({BLOCK}); {PROTECTED_END} = .;"
        );
        self.reserve(".memloom.stack", "ALIGN(16)", &contents, "NONE");
    }
}
