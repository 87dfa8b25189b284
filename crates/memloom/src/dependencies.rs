//! Dependency files, in the part of make's syntax that compilers and linkers write.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Those of the first rule.
pub fn prerequisites(text: &[u8]) -> Vec<PathBuf> {
    let (mut words, mut word, mut rest) = (Vec::new(), Vec::new(), text);
    loop {
        rest = match rest {
            [b'\\', byte @ (b' ' | b'#'), rest @ ..] | [b'$', byte @ b'$', rest @ ..] => {
                word.push(*byte);
                rest
            }
            [b'\\', b'\n', rest @ ..] | [b' ', rest @ ..] => {
                words.push(std::mem::take(&mut word));
                rest
            }
            [] | [b'\n', ..] => break,
            [byte, rest @ ..] => {
                word.push(*byte);
                rest
            }
        };
    }
    let words = words.into_iter().chain([word]).filter(|word| !word.is_empty());
    let behind_targets = words.skip_while(|word| !word.ends_with(b":")).skip(1);
    behind_targets.map(|word| OsString::from_vec(word).into()).collect()
}

/// With an empty rule for each prerequisite, so that make goes on when one is deleted.
pub fn rule<'a>(target: &Path, prerequisites: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    let escaped = |path: &Path| -> Vec<u8> {
        let bytes = path.as_os_str().as_bytes().iter();
        let escape = |byte: u8| match byte {
            b' ' | b'#' => Some(b'\\'),
            b'$' => Some(b'$'),
            _ => None,
        };
        bytes.flat_map(|&byte| escape(byte).into_iter().chain([byte])).collect()
    };
    let (mut text, mut empty_rules) = ([&escaped(target), &b":"[..]].concat(), Vec::new());
    for name in prerequisites.into_iter().map(|path| escaped(path)) {
        text.extend([&b" \\\n "[..], &name].concat());
        empty_rules.extend([&b"\n"[..], &name, b":\n"].concat());
    }
    [&text, &b"\n"[..], &empty_rules].concat()
}
