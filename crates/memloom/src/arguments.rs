//! Response files, and what `memloom cc` must know about clang's arguments.

use crate::features::Features;
use crate::link::memories::{Memories, parse_number, parse_region};
use anyhow::{Context, Result, bail};
use memloom_records::Layout;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const NESTING_LIMIT: usize = 32;
const ARGUMENT_LIMIT: usize = 4_000_000;

/// Replaces each `@FILE` by the arguments in that file. As in clang, one that names no file stays.
pub fn expand(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    let mut open = vec![arguments.into_iter()];
    for _ in 0..ARGUMENT_LIMIT {
        let Some(innermost) = open.last_mut() else { return Ok(expanded) };
        let Some(argument) = innermost.next() else {
            open.pop();
            continue;
        };
        let name = argument.as_bytes().strip_prefix(b"@").map(std::ffi::OsStr::from_bytes);
        match name.map(Path::new).filter(|file| file.exists()) {
            Some(file) if open.len() > NESTING_LIMIT => {
                bail!(
                    "{}: response files are nested more than {NESTING_LIMIT} deep",
                    file.display()
                )
            }
            Some(file) => open.push(split(&crate::read(file)?).into_iter()),
            None => expanded.push(argument),
        }
    }
    bail!("there are more than {ARGUMENT_LIMIT} arguments")
}

/// By GNU's rules: white space separates, either quote groups, and a backslash protects.
fn split(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                word.get_or_insert_default();
                quote = Some(byte);
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// The text of a response file.
pub fn quote(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        text.extend(b"\"\n");
    }
    text
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DebugInformation {
    #[default]
    None,
    LineTables,
    Full,
}

#[derive(Default)]
pub struct Invocation {
    /// Without memloom's own options.
    pub for_clang: Vec<OsString>,
    pub policies: Vec<OsString>,
    pub features: Features,
    pub layout: Layout,
    pub seed: u64,
    pub memories: Memories,
    pub plain_constants: bool,
    pub shares_routines: bool,
    /// The last `-fuse-ld=` or `--ld-path=`, whole.
    pub linker: Option<String>,
    pub stops_before_linking: bool,
    pub only_preprocesses: bool,
    /// It has an option such as `-print-file-name`.
    pub asks_for_path: bool,
    /// The values of `-ffile-prefix-map` and `-fdebug-prefix-map`.
    pub prefix_maps: Vec<String>,
    pub target: Option<String>,
    pub march: Option<String>,
    pub mcpu: Option<String>,
    pub mabi: Option<String>,
    pub debug_information: DebugInformation,
    pub embeds_bitcode: bool,
    pub allows_misaligned: bool,
    pub saves_through_library: bool,
    /// A bit for each register of `-ffixed-xN`.
    pub reserved: u32,
    pub omits_start_files: bool,
    pub omits_libraries: bool,
    pub omits_headers: bool,
    pub wants_help: bool,
}

/// Options whose next argument belongs to another tool, or is a name, whatever it looks like.
const TAKE_VALUE: [&str; 10] = [
    "-Xclang",
    "-Xlinker",
    "-Xassembler",
    "-Xpreprocessor",
    "-mllvm",
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-include",
];

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut invocation = Self::default();
        let mut arguments = expand(arguments)?.into_iter();
        while let Some(argument) = arguments.next() {
            let bytes = argument.as_bytes();
            let (name, attached) = match bytes.iter().position(|&byte| byte == b'=') {
                Some(at) => (&bytes[..at], Some(OsString::from_vec(bytes[at + 1..].to_vec()))),
                None => (bytes, None),
            };
            let name = &*String::from_utf8_lossy(name);
            let text = attached.as_ref().map(|value| value.to_string_lossy().into_owned());
            let mut value = || {
                let value =
                    attached.clone().or_else(|| arguments.next()).filter(|value| !value.is_empty());
                value.with_context(|| format!("{name} needs a value"))
            };
            match name {
                "--policy" => {
                    let policy = value()?;
                    invocation
                        .policies
                        .extend((!invocation.policies.contains(&policy)).then_some(policy));
                }
                "--layout" | "--weave" | "--seed" | "--flash" | "--ram" | "--plain-region"
                | "--plain-section" => {
                    invocation.set(name, value()?.to_string_lossy().into_owned())?
                }
                "--plain-constants" if attached.is_none() => invocation.plain_constants = true,
                "--target" | "-target" => {
                    invocation.target = Some(value()?.to_string_lossy().into_owned())
                }
                _ if name.starts_with("--")
                    && invocation
                        .features
                        .take(name, &mut || Ok(value()?.to_string_lossy().into_owned()))? => {}
                _ => {
                    invocation.note(name, text);
                    let value = TAKE_VALUE.contains(&name).then(|| arguments.next()).flatten();
                    invocation.for_clang.extend([argument].into_iter().chain(value));
                }
            }
        }
        invocation.features.note(&invocation.for_clang);
        invocation.memories.check()?;
        Ok(invocation)
    }

    pub fn uses_gnu_linker(&self) -> bool {
        matches!(self.linker.as_deref(), Some("-fuse-ld=bfd" | "-fuse-ld=ld"))
    }

    fn set(&mut self, option: &str, value: String) -> Result<()> {
        match option {
            "--layout" => {
                self.layout = Layout::named(&value).with_context(|| {
                    format!("there is no layout `{value}`, only `split` and `interleaved`")
                })?
            }
            "--weave" => {
                self.shares_routines = match value.as_str() {
                    "inline" => false,
                    "shared" => true,
                    _ => bail!("--weave={value}: expected `inline` or `shared`"),
                }
            }
            "--seed" => {
                self.seed = parse_number(&value).with_context(|| {
                    format!("--seed={value}: expected a number of up to 64 bits")
                })?
            }
            "--flash" => self.memories.flash = Some(parse_region(option, &value)?),
            "--ram" => self.memories.ram = Some(parse_region(option, &value)?),
            "--plain-region" => self.memories.plain_regions.push(parse_region(option, &value)?),
            _ => self.memories.add_plain_section(value)?,
        }
        Ok(())
    }

    fn note(&mut self, name: &str, value: Option<String>) {
        match name {
            "-march" => self.march = value,
            "-mcpu" => self.mcpu = value,
            "-mabi" => self.mabi = value,
            // To clang the path counts for more than the kind, wherever it stands.
            "-fuse-ld" if self.linker.as_ref().is_some_and(|it| it.starts_with("--ld-path")) => {}
            "-fuse-ld" | "--ld-path" => self.linker = value.map(|it| format!("{name}={it}")),
            "-E" | "--preprocess" => {
                (self.only_preprocesses, self.stops_before_linking) = (true, true)
            }
            "-c" | "-S" | "-M" | "-MM" | "-fsyntax-only" => self.stops_before_linking = true,
            "-print-file-name"
            | "--print-file-name"
            | "-print-libgcc-file-name"
            | "--print-libgcc-file-name" => self.asks_for_path = true,
            "-ffile-prefix-map" | "-fdebug-prefix-map" => self.prefix_maps.extend(value),
            "-fembed-bitcode" => {
                self.embeds_bitcode = !matches!(value.as_deref(), Some("off" | "marker"))
            }
            "--help" | "-help" => self.wants_help = true,
            "-nostdlib" | "-r" => (self.omits_start_files, self.omits_libraries) = (true, true),
            "-nostartfiles" => self.omits_start_files = true,
            "-nodefaultlibs" => self.omits_libraries = true,
            "-nostdinc" | "-nostdlibinc" => self.omits_headers = true,
            "-mno-strict-align" | "-mno-scalar-strict-align" => self.allows_misaligned = true,
            "-mstrict-align" | "-mscalar-strict-align" => self.allows_misaligned = false,
            "-msave-restore" | "-mno-save-restore" => {
                self.saves_through_library = name == "-msave-restore"
            }
            "-g0" | "-ggdb0" => self.debug_information = DebugInformation::None,
            "-g1" | "-ggdb1" | "-gmlt" | "-gline-tables-only" | "-gline-directives-only" => {
                self.debug_information = DebugInformation::LineTables;
            }
            "-g" | "-g2" | "-g3" | "-ggdb" | "-ggdb2" | "-ggdb3" | "-glldb" | "-gsce" | "-gdbx"
            | "-gfull" | "-gused" | "--debug" | "-gdwarf" | "-gdwarf-2" | "-gdwarf-3"
            | "-gdwarf-4" | "-gdwarf-5" | "-gmodules" => {
                self.debug_information = DebugInformation::Full
            }
            _ => {
                let fixed = name.strip_prefix("-ffixed-x").and_then(|number| number.parse().ok());
                self.reserved |= fixed.and_then(|number| 1u32.checked_shl(number)).unwrap_or(0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_file_splits_as_in_gcc() {
        let text = b"\xef\xbb\xbf-a 'b c'\r\n\"d'e\"f \\\"g\\ h \"\"\r\n";
        assert_eq!(split(text), ["-a", "b c", "d'ef", "\"g h", ""]);
    }

    #[test]
    fn quoted_arguments_come_back() {
        let arguments = ["a b", "\\\"'", "", "é\n"].map(OsString::from);
        assert_eq!(split(&quote(&arguments)), arguments);
    }
}
