//! Finds `ML_TAG` on a bit-field, where clang drops the annotation without a word.
//!
//! In C, a second attribute reaches the field's debug information. C++ has no such attribute. There
//! each `ML_TAG` leaves an empty function, whose name has the macro's place and to which the annotation
//! refers. One that no annotation refers to is on a bit-field, or on something that this file never
//! accesses; the fields on its line tell which.

use memloom_llvm::ir::{Function, Module, Shape};
use memloom_llvm::metadata::Field;

/// The mangled name goes on with the template's arguments, each as `Lj`, a number and `E`.
const PLACE_PREFIX: &str = "_ZN19__memloom_tag_placeI";
const ADVICE: &str = "use ML_TAGGED on a pointer to its struct";

/// Returns the names of the empty functions, which are of no further use.
pub fn refuse(module: &Module, annotation_prefix: &str) -> Vec<String> {
    let refuse = |file: &str, line: u32, name: &str| {
        module.error(&format!("{file}:{line}: the bit-field `{name}` cannot have a tag; {ADVICE}"));
    };
    for field in module.bit_field_notes().iter().filter(|it| it.note.starts_with(annotation_prefix))
    {
        refuse(field.file, field.line, field.name);
    }
    let all: Vec<_> = module.functions().filter_map(|it| Some((it, place_of(it)?))).collect();
    let unused = all.iter().filter(|(function, _)| !is_in_annotation(*function));
    let mut unused: Vec<_> = unused.map(|&(_, place)| place).collect();
    unused.sort_unstable();
    unused.dedup();
    let fields = if unused.is_empty() { Vec::new() } else { module.fields() };
    for (file, line) in unused {
        let on_line = |line: u32| -> Vec<&Field> {
            fields.iter().filter(|it| it.line == line && digest(it.file) == file).collect()
        };
        let own = on_line(line);
        let is_certain = !own.is_empty() && own.iter().all(|it| it.is_bit_field);
        // A long declaration may have its attribute on the next line.
        let near = if own.is_empty() { on_line(line.saturating_sub(1)) } else { own };
        let Some(Field { file, line, name, .. }) = near.iter().find(|it| it.is_bit_field) else {
            continue;
        };
        if is_certain {
            refuse(file, *line, name);
        } else {
            module.warn(&format!(
                "{file}:{line}: if an ML_TAG here is on the bit-field `{name}`, it has no effect; {ADVICE}, or give each field one line of its own"
            ));
        }
    }
    all.into_iter().map(|(function, _)| function.value().name()).collect()
}

/// The digest of the file's name, and the line.
fn place_of(function: Function) -> Option<(u32, u32)> {
    let name = function.value().name();
    let arguments = name.strip_prefix(PLACE_PREFIX)?.split('E');
    let mut numbers = arguments.map(|argument| argument.strip_prefix("Lj")?.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// An annotation's arguments are a struct. The list that keeps the function alive is an array.
fn is_in_annotation(function: Function) -> bool {
    function.value().users().any(|user| matches!(user.type_of().shape(), Shape::Struct(_)))
}

/// As `__memloom_digest` in `tags.h` computes it, of the path's last part.
fn digest(path: &str) -> u32 {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.bytes().rev().fold(0, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}
