//! What memloom must know about the linker's arguments. Everything else passes through.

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
    /// Without the output, the entry, the scripts, and the option to strip.
    pub arguments: Vec<Argument>,
    pub output: PathBuf,
    pub entry: Option<OsString>,
    /// The option for `strip`. The audit needs what the linker would remove.
    pub strips: Option<&'static str>,
    pub scripts: Vec<PathBuf>,
    /// Where libraries and scripts are looked for.
    pub directories: Vec<PathBuf>,
    pub map_file: Option<PathBuf>,
    pub is_relocatable: bool,
    /// It asks for the version or for help, and links nothing.
    pub only_asks: bool,
    pub unsupported_with_policy: Option<String>,
}

/// Options whose value may be a separate argument, and must not be taken for an input.
const TAKE_VALUE: [&str; 20] = [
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
];

/// An option's name without its dashes, and any value that is attached to it.
fn split(argument: &OsStr) -> Option<(&str, Option<&OsStr>)> {
    let short = argument.as_bytes().strip_prefix(b"-")?;
    let long = short.strip_prefix(b"-");
    let is_section_start = ["Ttext", "Tdata", "Tbss"]
        .iter()
        .any(|name| short.starts_with(name.as_bytes()) && short.contains(&b'='));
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
    pub fn parse(arguments: Vec<OsString>, system: [&PathBuf; 2]) -> Result<Self> {
        let mut command = Self { output: "a.out".into(), ..Self::default() };
        let (mut directories, mut libraries) = (Vec::<PathBuf>::new(), Vec::new());
        let mut reads_raw_data = false;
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
                "b" | "format" => reads_raw_data = value == "binary",
                "L" | "library-path" => directories.push(value.into()),
                "l" | "library" => {
                    libraries.push((command.arguments.len(), value.to_owned()));
                    command.push(crate::tools::joined("-l", Path::new(value)));
                    passes = false;
                }
                "T" | "script" => {
                    command.scripts.push(value.into());
                    passes = false;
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
        directories.extend(system.map(PathBuf::clone));
        command
            .arguments
            .extend(system.map(|directory| Argument::Other(crate::tools::joined("-L", directory))));
        // One that is not found stays as it is, for the linker to complain of.
        for (position, name) in libraries {
            let file = match name.as_bytes().strip_prefix(b":") {
                Some(exact) => OsStr::from_bytes(exact).to_owned(),
                None => OsString::from_iter([OsStr::new("lib"), &name, OsStr::new(".a")]),
            };
            if let Some(path) = directories
                .iter()
                .map(|directory| directory.join(&file))
                .find(|path| path.is_file())
            {
                command.arguments[position] = Argument::File(path);
            }
        }
        command.directories = directories;
        Ok(command)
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
        self.scripts.iter().map(|script| crate::tools::joined("--script=", script)).collect()
    }

    pub fn to_arguments(&self) -> Vec<OsString> {
        let text = |argument: &Argument| match argument {
            Argument::File(path) => path.into(),
            Argument::Other(other) => other.clone(),
        };
        self.arguments.iter().map(text).collect()
    }
}
