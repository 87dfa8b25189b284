//! The code for the target that comes with memloom, and how it is compiled.

use crate::architecture::Libraries;
use crate::cache::{self, Cache, Key};
use crate::tools::{self, joined};
use anyhow::Result;
use memloom_codec::{Encoding, Settings};
use memloom_objects::archive::{self, Member};
use memloom_records::Layout;
use memloom_riscv::Xlen;
use rayon::prelude::*;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

macro_rules! files {
    ($directory:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../runtime/", $directory, $name)))),*]
    };
}

/// Names and contents.
pub type Files = &'static [(&'static str, &'static str)];

/// The part that is built with the policy and is not woven. The policy goes into the first file.
pub const CODEC: Files = files!("codec/":
    "access.c", "memory.c", "perform.c", "fault.c", "semihosting.c", "entry.S",
    "layout.h", "runtime.h", "semihosting.h", "merge.ld"
);
const COMMON: Files = files!("library/":
    "arguments.c", "border.c", "c++.cpp", "descriptors.c", "rename.c", "streams.c", "times.c", "volatile.c"
);
const ONLY_PLAIN: Files = files!("library/": "reset.S");
/// The routines that are faster than picolibc's, and their header.
pub const TUNED: Files = files!("library/": "blocks.c", "replacement.h");
const ONLY_PROTECTED: Files = files!("library/": "string.c");
const ONLY_PLAIN_WITH_HOOKS: Files = files!("library/": "fill.c");
const HEADERS: Files = files!("include/":
    "memloom.h", "memloom/policy.h", "memloom/codec.h", "memloom/context.h", "memloom/hooks.h",
    "memloom/instructions.h", "memloom/tags.h", "memloom/trace.h", "memloom/windows.h",
    "memloom/trace/format.h", "memloom/trace/linux.h", "memloom/trace/recorder.h",
    "memloom/trace/semihosting.h", "memloom/interrupts.h"
);

pub const LIBRARY: &str = "libmemloom.a";

/// What makes clang find `memloom.h`, and keeps its place out of debug information.
pub fn header_arguments(cache: &Cache) -> Result<[OsString; 2]> {
    let key = HEADERS.iter().fold(Key::new(), |key, (_, text)| key.bytes(text));
    let directory = cache.entry(cache::LASTING, key, |entry| {
        HEADERS.iter().try_for_each(|(name, text)| crate::write(&entry.join(name), text))
    })?;
    let mut map = joined("-fdebug-prefix-map=", &directory);
    map.push("=/memloom/include");
    Ok([joined("-isystem", &directory), map])
}

/// All that a compiled entry depends on, but for a policy.
pub fn key(libraries: &Libraries) -> Result<Key> {
    let key = Key::of_this_build()?.file(&tools::CLANG.path()?)?;
    key.file(&libraries.picolibc.join("libc.a"))?.file(&libraries.gcc.join("libgcc.a"))
}

/// clang, set up for memloom's own code.
pub fn clang(cache: &Cache, libraries: &Libraries) -> Result<Command> {
    let mut clang = tools::CLANG.command()?;
    clang
        .arg(format!("--target=riscv{}-unknown-elf", 8 * libraries.isa.xlen.bytes()))
        .args([format!("-march={}", libraries.march), format!("-mabi={}", libraries.mabi)])
        .args((libraries.isa.xlen == Xlen::Rv64).then_some("-mcmodel=medany"))
        .args(["-O2", "-ffunction-sections", "-fdata-sections", "-fno-builtin", "-Wall"])
        .args(std::env::var_os("MEMLOOM_WERROR").map(|_| "-Werror"))
        .args(["-ftls-model=local-exec", "-Qunused-arguments"])
        .args(header_arguments(cache)?)
        .arg(joined("-isystem", &tools::picolibc()?.join("include")));
    Ok(clang)
}

/// Compiles the sources among `files` into `directory`. `prepare` adds to each one's command.
pub fn compile(
    files: &[(&str, &str)],
    directory: &Path,
    prepare: impl Fn(usize) -> Result<Command> + Sync,
) -> Result<Vec<PathBuf>> {
    files.iter().try_for_each(|(name, text)| crate::write(&directory.join(name), text))?;
    let sources = files
        .par_iter()
        .enumerate()
        .filter(|(_, (name, _))| !name.ends_with(".h") && !name.ends_with(".ld"));
    let compile = |(index, (name, _)): (usize, &(&str, &str))| {
        let object = directory.join(name).with_extension("o");
        tools::run(prepare(index)?.arg("-c").arg(directory.join(name)).arg("-o").arg(&object))?;
        Ok(object)
    };
    sources.map(compile).collect()
}

/// Tells memloom's own code the layout.
pub fn definitions(layout: Layout) -> impl Iterator<Item = &'static str> {
    ["-D__ML_PROTECTED"]
        .into_iter()
        .chain((layout == Layout::Interleaved).then_some("-D__ML_INTERLEAVED"))
}

/// Who puts what into [`LIBRARY`].
#[derive(Clone, Copy)]
pub enum Weaving<'a> {
    None,
    /// The plugin, with this stored task. The object of shared routines is woven already.
    Compiler(&'a Path, &'a Encoding, &'a Path),
    /// The link, for hooks at the machine level, and with a layout also for a codec.
    Link(Option<Layout>),
}

pub fn write_library(
    cache: &Cache,
    libraries: &Libraries,
    directory: &Path,
    weaving: Weaving,
) -> Result<()> {
    let (files, layout) = match weaving {
        Weaving::None => ([COMMON, ONLY_PLAIN].concat(), None),
        Weaving::Link(None) => ([COMMON, ONLY_PLAIN, ONLY_PLAIN_WITH_HOOKS].concat(), None),
        Weaving::Compiler(_, &Encoding { settings: Settings { layout, .. }, .. }, _)
        | Weaving::Link(Some(layout)) => ([COMMON, TUNED, ONLY_PROTECTED].concat(), Some(layout)),
    };
    let mut objects = compile(&files, directory, |_| {
        let mut clang = clang(cache, libraries)?;
        clang.args(["-Wextra", "-fno-exceptions", "-fno-rtti"]);
        // Backtraces lead through `memcpy` and its like.
        clang.arg("-fforce-dwarf-frame");
        clang.args(layout.into_iter().flat_map(definitions));
        if let Weaving::Compiler(task, encoding, _) = weaving {
            clang.args((!encoding.is_bytewise).then_some("-D__ML_WHOLE_WORDS"));
            tools::load_plugin(&mut clang, task)?;
        }
        Ok(clang)
    })?;
    if let Weaving::Compiler(.., shared) = weaving {
        objects.push(shared.to_owned());
    }
    let member = |object: &PathBuf| {
        let name = object.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Member { name, data: crate::read(object)?.into() })
    };
    let members: Vec<Member> = objects.iter().map(member).collect::<Result<_>>()?;
    crate::write(&directory.join(LIBRARY), archive::write(&members)?)
}

/// The directory with the library for builds without a policy.
pub fn plain(cache: &Cache, libraries: &Libraries) -> Result<PathBuf> {
    cache.entry("plain", key(libraries)?, |entry| {
        write_library(cache, libraries, entry, Weaving::None)
    })
}

/// The directory with the library for hooks at the machine level.
pub fn for_hooks(cache: &Cache, libraries: &Libraries, layout: Option<Layout>) -> Result<PathBuf> {
    let key = key(libraries)?.bytes(layout.map_or("", Layout::name));
    cache.entry("unwoven", key, |entry| {
        write_library(cache, libraries, entry, Weaving::Link(layout))
    })
}
