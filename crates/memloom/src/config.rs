//! `memloom config`: the files that tell other tools about memloom.

use crate::arguments::{self, Invocation};
use crate::cache::Cache;
use crate::plan::Prepared;
use crate::target::{System, Target};
use crate::{cc, debug, policy, runtime, tools};
use anyhow::{Context, Result, ensure};
use memloom_plan::Task;
use std::ffi::{OsStr, OsString};
use std::io::Write;

#[derive(clap::Args)]
pub struct Options {
    tool: Tool,
    /// Options of `memloom cc`, for every compilation and link
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    /// A toolchain file
    Cmake,
    /// A cross file
    Meson,
    /// Shell variables for using the plugin in clang, opt and llc
    Plugin,
    /// The script that `memloom gdb` loads
    Gdb,
}

pub fn run(Options { tool, options }: &Options) -> Result<u8> {
    let text = match tool {
        Tool::Cmake => cmake(&Toolchain::of(options)?)?,
        Tool::Meson => meson(&Toolchain::of(options)?),
        Tool::Plugin => plugin(options)?,
        Tool::Gdb => {
            ensure!(
                options.is_empty(),
                "the script for gdb is the same for all builds, and takes no options"
            );
            debug::SCRIPT.to_owned()
        }
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

/// Mistakes show here, and not in the log of a build system's first probe.
fn prepare(invocation: &Invocation, cache: &Cache) -> Result<(Target, Option<Prepared>)> {
    let target = Target::supported(invocation)?;
    let prepared = Prepared::of(invocation, &target, cache)?;
    Ok((target, prepared))
}

fn text(word: impl AsRef<OsStr>) -> Result<String> {
    let text = word.as_ref().to_str().filter(|text| !text.contains(char::is_control));
    text.map(str::to_owned)
        .with_context(|| format!("{:?} cannot be written in such a file", word.as_ref()))
}

struct Toolchain {
    compiler: String,
    options: Vec<String>,
    processor: String,
    /// `None` for Linux.
    emulator: Option<Vec<String>>,
    archiver: String,
    indexer: String,
    strip: String,
}

impl Toolchain {
    fn of(options: &[OsString]) -> Result<Self> {
        let (target, _) = prepare(&Invocation::parse(options.to_vec())?, &Cache::open()?)?;
        let run = ["run", "--allow", ".", "--"].map(str::to_owned);
        let emulator = [text(tools::own("memloom")?)?].into_iter().chain(run).collect();
        Ok(Self {
            compiler: text(tools::own("memloom-cc")?)?,
            options: with_absolute_policies(options)?,
            processor: target.platform().architecture(),
            emulator: matches!(target.system, System::Bare(_)).then_some(emulator),
            archiver: text(tools::AR.path()?)?,
            indexer: text(tools::RANLIB.path()?)?,
            strip: text(tools::STRIP.path()?)?,
        })
    }
}

/// A build system runs the compiler in directories of its own.
fn with_absolute_policies(options: &[OsString]) -> Result<Vec<String>> {
    let options = arguments::expand(options.to_vec())?.into_iter().map(text);
    let (mut options, mut changed) = (options.collect::<Result<Vec<_>>>()?.into_iter(), Vec::new());
    while let Some(option) = options.next() {
        let attached = option.strip_prefix("--policy=").map(str::to_owned);
        changed.push(match if option == "--policy" { options.next() } else { attached } {
            Some(name) if policy::SHIPPED.iter().any(|(known, _)| *known == name) => {
                format!("--policy={name}")
            }
            Some(file) => format!("--policy={}", text(std::path::absolute(file)?)?),
            None => option,
        });
    }
    Ok(changed)
}

/// The options are a part of the compiler, so no setting of `CMAKE_C_FLAGS` can drop the policy.
fn cmake(toolchain: &Toolchain) -> Result<String> {
    let Toolchain { compiler, options, processor, emulator, archiver, indexer, strip } = toolchain;
    let quote = |word: &String| {
        ensure!(!word.contains(';'), "CMake cannot take the `;` in {word}");
        Ok(format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$")))
    };
    let list = |words: &[String]| {
        anyhow::Ok(words.iter().map(quote).collect::<Result<Vec<_>>>()?.join(" "))
    };
    // CMake hands them to a shell as they are.
    let for_shell = |option: &String| match option
        .contains(|it: char| !it.is_alphanumeric() && !"+,-./:=@_".contains(it))
    {
        true => Ok(shlex::try_quote(option)?.into_owned()),
        false => anyhow::Ok(option.clone()),
    };
    let options = list(&options.iter().map(for_shell).collect::<Result<Vec<_>>>()?)?;
    let [compiler, archiver, indexer, strip] =
        [quote(compiler)?, quote(archiver)?, quote(indexer)?, quote(strip)?];
    let system = match emulator {
        Some(emulator) => format!(
            r#"set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_CROSSCOMPILING_EMULATOR {})
list(APPEND CMAKE_FIND_ROOT_PATH {})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
endforeach()"#,
            list(emulator)?,
            quote(&text(tools::picolibc()?)?)?
        ),
        None => "set(CMAKE_SYSTEM_NAME Linux)".to_owned(),
    };
    Ok(format!(
        r#"# Written by `memloom config cmake`. It needs CMake 3.19.
{system}
set(CMAKE_SYSTEM_PROCESSOR {processor})

set(MEMLOOM_COMPILER {compiler} {options})
set(MEMLOOM_FIRST_COMPILER "${{MEMLOOM_COMPILER}}" CACHE STRING "memloom's options in this directory")
if(NOT "${{MEMLOOM_COMPILER}}" STREQUAL "${{MEMLOOM_FIRST_COMPILER}}")
  message(FATAL_ERROR "CMake would keep memloom's earlier options; use a new build directory")
endif()
foreach(language C CXX ASM)
  set(CMAKE_${{language}}_COMPILER ${{MEMLOOM_COMPILER}})
  set(CMAKE_${{language}}_COMPILER_AR {archiver} CACHE FILEPATH "")
  set(CMAKE_${{language}}_COMPILER_RANLIB {indexer} CACHE FILEPATH "")
endforeach()
list(APPEND CMAKE_CXX_COMPILER --driver-mode=g++)
set(CMAKE_AR {archiver} CACHE FILEPATH "")
set(CMAKE_RANLIB {indexer} CACHE FILEPATH "")
set(CMAKE_STRIP {strip} CACHE FILEPATH "")
"#
    ))
}

fn meson(toolchain: &Toolchain) -> String {
    let Toolchain { compiler, options, processor, emulator, archiver, strip, .. } = toolchain;
    // Machine files have no escapes.
    let quote = |word: &String| {
        if word.contains('\'') { format!("'''{word}'''") } else { format!("'{word}'") }
    };
    let list = |words: &[String]| words.iter().map(quote).collect::<Vec<_>>().join(", ");
    let compiler = list(&[std::slice::from_ref(compiler), options].concat());
    let (archiver, strip) = (quote(archiver), quote(strip));
    let (system, rest) = match emulator {
        Some(emulator) => (
            "none",
            format!(
                "exe_wrapper = [{}]

[built-in options]
default_library = 'static'
b_staticpic = false
",
                list(emulator)
            ),
        ),
        None => ("linux", String::new()),
    };
    format!(
        "# Written by `memloom config meson`.
[host_machine]
system = '{system}'
cpu_family = '{processor}'
cpu = '{processor}'
endian = 'little'

[binaries]
c = [{compiler}]
cpp = [{compiler}, '--driver-mode=g++']
ar = {archiver}
strip = {strip}
{rest}"
    )
}

fn plugin(options: &[OsString]) -> Result<String> {
    let (invocation, cache) = (Invocation::parse(options.to_vec())?, Cache::open()?);
    let (target, prepared) = prepare(&invocation, &cache)?;
    let prepared = prepared.context("the plugin would have nothing to do; add --policy=NAME")?;
    let mut added = Vec::from(runtime::header_arguments(&cache)?);
    added.extend(cc::arguments_for(&invocation, &target, Some(&prepared))?);
    let flags =
        cache.file("clang.rsp", &arguments::quote(&cc::combine(invocation.for_clang, added)))?;
    let variables = [
        (Task::VARIABLE, prepared.task().into()),
        (Task::PLUGIN_VARIABLE, tools::plugin()?.into()),
        ("MEMLOOM_CLANG_FLAGS", tools::joined("@", &flags)),
    ];
    let line = |(name, value): (&str, OsString)| {
        Ok(format!("export {name}={}\n", shlex::try_quote(&text(value)?)?))
    };
    variables.into_iter().map(line).collect()
}
