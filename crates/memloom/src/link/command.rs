//! What memloom must know about the linker's arguments. Everything else passes through.

use crate::tools::joined;
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub enum Argument {
    /// An input, or a library that has been looked up.
    File(PathBuf),
    Other(OsString),
}

#[derive(Clone, Default)]
pub struct LinkCommand {
    /// Without the output, the entry, the scripts, the dependency file, and the option to strip.
    pub arguments: Vec<Argument>,
    pub output: PathBuf,
    pub entry: Option<OsString>,
    /// The option for `strip`. The audit needs what the linker would remove.
    pub strips: Option<&'static str>,
    pub scripts: Vec<PathBuf>,
    /// Where libraries and scripts are looked for.
    pub directories: Vec<PathBuf>,
    pub map_file: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub is_relocatable: bool,
    /// It asks for the version or for help, and links nothing.
    pub only_asks: bool,
    pub unsupported_with_policy: Option<String>,
    /// The place of each `-l` among the arguments, and its value.
    libraries: Vec<(usize, OsString)>,
}

/// Options whose value may be a separate argument, and must not be taken for an input.
const TAKE_VALUE: [&str; 24] = [
    "o",
    "output",
    "e",
    "entry",
    "l",
    "library",
    "L",
    "library-path",
    "T",
    "script",
    "Ttext",
    "Tdata",
    "Tbss",
    "b",
    "format",
    "oformat",
    "m",
    "u",
    "z",
    "Map",
    "R",
    "just-symbols",
    "mllvm",
    "dependency-file",
];

/// An option's name without its dashes, and any value that is attached to it.
fn split(argument: &OsStr) -> Option<(&str, Option<&OsStr>)> {
    let short = argument.as_bytes().strip_prefix(b"-")?;
    let long = short.strip_prefix(b"-");
    let is_section_start = ["Ttext", "Tdata", "Tbss"].iter().any(|name| {
        short == name.as_bytes() || short.starts_with(name.as_bytes()) && short.contains(&b'=')
    });
    let (name, value) = match (long, short) {
        (None, [b'l' | b'L' | b'T', _, ..]) if !is_section_start => {
            (&short[..1], Some(&short[1..]))
        }
        (long, _) => {
            let mut parts = long.unwrap_or(short).splitn(2, |&byte| byte == b'=');
            (parts.next()?, parts.next())
        }
    };
    Some((str::from_utf8(name).ok()?, value.map(OsStr::from_bytes)))
}

impl LinkCommand {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut command = Self { output: "a.out".into(), ..Self::default() };
        let (mut reads_raw_data, mut shows_version) = (false, false);
        let mut arguments = crate::arguments::expand(arguments)?.into_iter();
        while let Some(argument) = arguments.next() {
            let Some((name, attached)) = split(&argument) else {
                let is_input = !reads_raw_data && Path::new(&argument).is_file();
                command.arguments.push(if is_input {
                    Argument::File(argument.into())
                } else {
                    Argument::Other(argument)
                });
                continue;
            };
            let separate = (attached.is_none() && TAKE_VALUE.contains(&name))
                .then(|| {
                    arguments.next().with_context(|| {
                        format!("the linker option {} needs a value", argument.display())
                    })
                })
                .transpose()?;
            let value = attached.or(separate.as_deref()).unwrap_or_default();
            let mut passes = true;
            match name {
                "o" | "output" => (command.output, passes) = (value.into(), false),
                "e" | "entry" => (command.entry, passes) = (Some(value.to_owned()), false),
                "s" | "strip-all" => (command.strips, passes) = (Some("--strip-all"), false),
                "S" | "strip-debug" => {
                    (command.strips, passes) = (command.strips.or(Some("--strip-debug")), false)
                }
                "r" | "relocatable" => command.is_relocatable = true,
                // Such an object has machine code as well, which is woven already.
                "fat-lto-objects" => passes = false,
                "version" | "help" => command.only_asks = true,
                "v" | "V" => shows_version = true,
                "b" | "format" => reads_raw_data = value == "binary",
                "L" | "library-path" => command.directories.push(value.into()),
                "l" | "library" => {
                    command.libraries.push((command.arguments.len(), value.to_owned()));
                    command.push(joined("-l", Path::new(value)));
                    passes = false;
                }
                "T" | "script" => {
                    command.scripts.push(value.into());
                    passes = false;
                }
                "dependency-file" => {
                    (command.dependency_file, passes) = (Some(value.into()), false)
                }
                "Map" => command.map_file = Some(value.into()),
                _ => {}
            }
            if matches!(name, "shared" | "pie" | "relax-gp" | "x" | "discard-all")
                || name == "oformat" && value == "binary"
            {
                command.unsupported_with_policy = Some(argument.to_string_lossy().into_owned());
            }
            if passes {
                command
                    .arguments
                    .extend([argument].into_iter().chain(separate).map(Argument::Other));
            }
        }
        command.only_asks |= shows_version && command.files().next().is_none();
        Ok(command)
    }

    /// Puts an archive in the place of each `-l`. One that is not found stays as it is, for the
    /// linker to complain of.
    pub fn find_libraries(&mut self, system: &[&PathBuf]) {
        self.directories.extend(system.iter().copied().cloned());
        system.iter().for_each(|directory| self.push(joined("-L", directory)));
        for (position, name) in std::mem::take(&mut self.libraries) {
            let file = match name.as_bytes().strip_prefix(b":") {
                Some(exact) => OsStr::from_bytes(exact).to_owned(),
                None => OsString::from_iter([OsStr::new("lib"), &name, OsStr::new(".a")]),
            };
            let mut candidates = self.directories.iter().map(|directory| directory.join(&file));
            if let Some(path) = candidates.find(|path| path.is_file()) {
                self.arguments[position] = Argument::File(path);
            }
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::File(path) => Some(path),
            Argument::Other(_) => None,
        })
    }

    pub fn push(&mut self, argument: OsString) {
        self.arguments.push(Argument::Other(argument));
    }

    pub fn push_group(&mut self, archives: impl IntoIterator<Item = PathBuf>) {
        self.push("--start-group".into());
        self.arguments.extend(archives.into_iter().map(Argument::File));
        self.push("--end-group".into());
    }

    /// As with GCC these come last, so that a script sees every `--defsym`.
    pub fn script_arguments(&self) -> Vec<OsString> {
        self.scripts.iter().map(|script| joined("--script=", script)).collect()
    }

    pub fn to_arguments(&self) -> Vec<OsString> {
        let text = |argument: &Argument| match argument {
            Argument::File(path) => path.into(),
            Argument::Other(other) => other.clone(),
        };
        self.arguments.iter().map(text).collect()
    }
}
