//! Metadata on instructions, and annotations in debug information.

use crate::ffi::{self, Handle, Sink, Text};
use crate::ir::{Block, Module, Value};
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMModuleRef, LLVMValueRef};

const TEXT: u8 = 1;
const INTEGER: u8 = 2;

#[repr(C)]
struct RawDatum {
    kind: u8,
    number: i64,
    words: Text,
}

#[repr(C)]
struct RawNote {
    file: Text,
    name: Text,
    note: Text,
    line: u32,
}

#[repr(C)]
struct RawField {
    file: Text,
    name: Text,
    line: u32,
    is_bit_field: bool,
}

#[allow(improper_ctypes, reason = "C++ only hands a sink's vector back to Rust")]
unsafe extern "C" {
    fn ml_metadata_read(of: LLVMValueRef, kind: Text, sink: Handle, add: Sink<RawDatum>) -> bool;
    fn ml_metadata_write(of: LLVMValueRef, kind: Text, data: *const RawDatum, count: usize);
    fn ml_metadata_bearers(
        blocks: *const LLVMBasicBlockRef,
        count: usize,
        kind: Text,
        sink: Handle,
        add: Sink<LLVMValueRef>,
    );
    fn ml_module_bit_field_notes(module: LLVMModuleRef, sink: Handle, add: Sink<RawNote>);
    fn ml_module_fields(module: LLVMModuleRef, sink: Handle, add: Sink<RawField>);
}

/// An operand of a metadata node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datum<'a> {
    /// Such as `!"high"`.
    Text(&'a str),
    /// Such as `i32 3`, with its sign extended.
    Integer(i64),
}

/// The text of a `btf_decl_tag` attribute on a bit-field, where clang ignores `annotate`.
pub struct BitFieldNote<'a> {
    /// The file that declares the field.
    pub file: &'a str,
    /// The line of its name.
    pub line: u32,
    /// Its name.
    pub name: &'a str,
    /// The attribute's text.
    pub note: &'a str,
}

/// A field of a struct, a class or a union, as debug information has it.
pub struct Field<'a> {
    /// The file that declares it.
    pub file: &'a str,
    /// The line of its name.
    pub line: u32,
    /// Its name.
    pub name: &'a str,
    /// It has a width in bits.
    pub is_bit_field: bool,
}

impl<'a> Value<'a> {
    /// The operands of an instruction's node of that kind, with `None` for each that is neither
    /// UTF-8 text nor an integer of up to 64 bits.
    pub fn metadata(self, kind: &str) -> Option<Vec<Option<Datum<'a>>>> {
        let mut is_there = false;
        // SAFETY: it is an instruction, and LLVM only reads the name.
        let data = ffi::collect(|sink, add| unsafe {
            is_there = ml_metadata_read(self.placed(), kind.into(), sink, add);
        });
        let datum = |raw: RawDatum| match raw.kind {
            // SAFETY: metadata lasts as long as its context.
            TEXT => Some(unsafe { raw.words.as_str() })
                .filter(|text| text.len() == raw.words.length)
                .map(Datum::Text),
            INTEGER => Some(Datum::Integer(raw.number)),
            _ => None,
        };
        is_there.then(|| data.into_iter().map(datum).collect())
    }

    /// The kind must be none whose nodes LLVM reads itself.
    pub fn set_metadata(self, kind: &str, data: &[Datum]) {
        assert!(!["dbg", "DIAssignID"].contains(&kind), "LLVM would read the node at once");
        let raw = |datum: &Datum| match *datum {
            Datum::Text(text) => RawDatum { kind: TEXT, number: 0, words: text.into() },
            Datum::Integer(number) => RawDatum { kind: INTEGER, number, words: "".into() },
        };
        let data: Vec<RawDatum> = data.iter().map(raw).collect();
        // SAFETY: it is an instruction, and LLVM copies the texts.
        unsafe { ml_metadata_write(self.placed(), kind.into(), data.as_ptr(), data.len()) }
    }
}

/// The instructions in these blocks that have metadata of a kind.
pub fn bearers<'a>(blocks: &[Block<'a>], kind: &str) -> Vec<Value<'a>> {
    let blocks: Vec<LLVMBasicBlockRef> = blocks.iter().map(|block| block.0).collect();
    // SAFETY: the blocks are alive, and so are their instructions for as long.
    unsafe {
        let (first, count) = (blocks.as_ptr(), blocks.len());
        let all =
            ffi::collect(|sink, add| ml_metadata_bearers(first, count, kind.into(), sink, add));
        all.into_iter().map(|each| Value::of(each)).collect()
    }
}

impl Module {
    /// Those of each type that its debug information defines.
    pub fn fields(&self) -> Vec<Field<'_>> {
        // SAFETY: the module is alive, and metadata lasts as long as its context.
        unsafe {
            let all = ffi::collect(|sink, add| ml_module_fields(self.raw(), sink, add));
            let field = |RawField { file, name, line, is_bit_field }| {
                let [file, name] = [file, name].map(|text| text.as_str());
                Field { file, line, name, is_bit_field }
            };
            all.into_iter().map(field).collect()
        }
    }

    /// The notes on all bit-fields. Empty without debug information.
    pub fn bit_field_notes(&self) -> Vec<BitFieldNote<'_>> {
        // SAFETY: the module is alive, and metadata lasts as long as its context.
        unsafe {
            let all = ffi::collect(|sink, add| ml_module_bit_field_notes(self.raw(), sink, add));
            let note = |RawNote { file, name, note, line }| {
                let [file, name, note] = [file, name, note].map(|text| text.as_str());
                BitFieldNote { file, line, name, note }
            };
            all.into_iter().map(note).collect()
        }
    }
}
