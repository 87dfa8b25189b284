//! `memloom cc`: runs clang with the plugin, and with memloom itself as the linker.

use crate::architecture::Architecture;
use crate::arguments::{DebugInformation, Invocation};
use crate::cache::Cache;
use crate::link::Request;
use crate::tools::{self, joined};
use crate::{Reported, policy, runtime};
use anyhow::{Context, Result, bail};
use memloom_codec::{Plan, Settings};
use memloom_records::Layout;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

const HELP: &str = "\
Compile and link as clang does, for bare-metal RISC-V with picolibc, under a policy

Usage: memloom cc [any clang argument] [OPTIONS]
       memloom c++ [any clang++ argument] [OPTIONS]

Options to give when compiling and when linking:
      --policy=NAME|FILE          A shipped codec, such as `duplicate`, or a C file that defines one.
                                  Without it, the build is plain.
      --layout=split|interleaved  The two cells lie a fixed distance apart (the default), or side by side
      --plain-constants           Constants stay single; loads through unknown pointers are range-checked
      --plain-region=ORIGIN:SIZE  Plain memory, such as DMA RAM, that ordinary pointers may reach

Options for linking:
      --flash=ORIGIN:SIZE         The part's flash, such as 0x08000000:256K. It starts at its first byte.
      --ram=ORIGIN:SIZE           The part's RAM. With neither, the program is for QEMU's virt board.
      --plain-section=NAME        The objects in this section stay plain
      --seed=N                    Seeds the state of a codec such as `mask` (default: 0)
  -T SCRIPT                       Your own linker script, for the split layout. --flash and --ram then
                                  give the real memories, which must have room for the second cells.
  -fuse-ld=lld|bfd                Link with lld (the default) or GNU ld

The default target is riscv32-unknown-elf with -march=rv32imac. Inputs are C, C++, assembly, .ll and .bc
files, objects and archives. C++ is freestanding, with -fno-exceptions and -fno-rtti.
For clang's options, see `clang-22 --help`.

Examples:
  memloom cc -O2 --policy=duplicate app.c -o app.elf && memloom run app.elf
  memloom cc -Os --policy=an --flash=0x80000000:256K --ram=0x80100000:64K app.c -o app.elf
";

pub fn cc(arguments: Vec<OsString>, is_for_cplusplus: bool) -> Result<()> {
    let invocation = Invocation::parse(arguments)?;
    if invocation.wants_help {
        return Ok(std::io::stdout().write_all(HELP.as_bytes())?);
    }
    if let [first, second, ..] = &invocation.policies[..] {
        bail!(
            "the policies {} and {} cannot be combined: a program has one codec",
            first.display(),
            second.display()
        );
    }
    let mut clang = tools::CLANG.command()?;
    clang.args(is_for_cplusplus.then_some("--driver-mode=g++"));
    let cache = Cache::open()?;
    let status_file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    let mut added = vec![joined("-isystem", &runtime::include_directory(&cache)?)];
    match (Architecture::of(&invocation)?, invocation.target.as_deref().unwrap_or_default()) {
        (Some(architecture), _) => {
            let request =
                prepare(&invocation, &architecture, &cache, status_file.path(), &mut added)?;
            clang.envs(
                request.policy.iter().map(|policy| (Plan::VARIABLE, policy.join(policy::PLAN))),
            );
            clang.env(Request::VARIABLE, serde_json::to_string(&request)?);
        }
        (None, target) if invocation.policies.is_empty() => {
            added.push(format!("--target={target}").into())
        }
        (None, target) => {
            bail!(
                "encoded memory does not support {target} yet, only riscv32-unknown-elf and riscv64-unknown-elf"
            )
        }
    }
    // The user's arguments come last, to win; but their system headers must come before ours.
    let (headers, options): (Vec<_>, Vec<_>) = added
        .into_iter()
        .partition(|argument| argument.as_encoded_bytes().starts_with(b"-isystem"));
    let optional = |arguments: Vec<OsString>| {
        ["--start-no-unused-arguments".into()]
            .into_iter()
            .chain(arguments)
            .chain(["--end-no-unused-arguments".into()])
    };
    let mut given = invocation.for_clang;
    let only_files =
        given.split_off(given.iter().position(|argument| argument == "--").unwrap_or(given.len()));
    let all: Vec<OsString> =
        optional(options).chain(given).chain(optional(headers)).chain(only_files).collect();
    tools::run_with(&mut clang, &all)?;
    crate::read(status_file.path())?.first().map_or(Ok(()), |&status| Err(Reported(status).into()))
}

/// Adds clang's arguments for a bare-metal RISC-V build, and returns what the link must know.
fn prepare(
    invocation: &Invocation,
    architecture: &Architecture,
    cache: &Cache,
    status_file: &Path,
    added: &mut Vec<OsString>,
) -> Result<Request> {
    if !invocation.policies.is_empty() {
        architecture.check_supports_encoding()?;
    }
    let libraries = architecture.libraries()?;
    let Architecture { target, march, mabi, .. } = architecture;
    added.extend(
        [format!("--target={target}"), format!("-march={march}"), format!("-mabi={mabi}")]
            .map(OsString::from),
    );
    added.extend(["-nostdlib", "-fuse-ld=lld"].map(OsString::from));
    // There is no dynamic linker to find thread-local data, even under -fPIC.
    added.push("-ftls-model=local-exec".into());
    // There is no unwinder and no C++ library to support them.
    added.extend(["-fno-exceptions", "-fno-rtti"].map(OsString::from));
    // GNU ld 2.40 crashes on the relocations in clang's DWARF 5.
    added.extend(invocation.uses_gnu_linker.then(|| "-fdebug-default-version=4".into()));
    added.push(joined("--ld-path=", &std::env::current_exe()?));
    added.extend(architecture.is_64_bit().then(|| "-mcmodel=medany".into()));
    if !invocation.omits_headers {
        added.push(joined("-isystem", &tools::picolibc()?.join("include")));
    }
    let settings = Settings {
        layout: invocation.layout,
        plain_constants: invocation.plain_constants,
        checks_everything: !invocation.memories.plain_regions.is_empty(),
    };
    let policy = invocation
        .policies
        .first()
        .map(|policy| policy::compile(cache, &libraries, policy, settings))
        .transpose()?;
    if let Some(directory) = &policy {
        if invocation.allows_misaligned && invocation.layout == Layout::Interleaved {
            bail!(
                "the interleaved layout needs aligned accesses: remove -mno-strict-align, or use --layout=split"
            );
        }
        if invocation.allows_misaligned && !policy::read_plan(directory)?.is_bytewise {
            bail!(
                "a whole-word codec needs aligned accesses: remove -mno-strict-align, or use a codec with ML_BYTEWISE"
            );
        }
        added.push(joined("-fpass-plugin=", &tools::plugin()?));
        added.extend(
            ask_for_types(invocation.debug_information)
                .into_iter()
                .flat_map(|each| ["-Xclang".into(), each.into()]),
        );
    }
    Ok(Request {
        cache: cache.root.clone(),
        libraries,
        policy,
        given_files: given_files(invocation),
        status_file: status_file.to_owned(),
        seed: invocation.seed,
        memories: invocation.memories.clone(),
        uses_gnu_linker: invocation.uses_gnu_linker,
        reserved: invocation.reserved,
        adds_start_file: !invocation.omits_start_files,
        adds_libraries: !invocation.omits_libraries,
    })
}

/// The request travels in the environment, which has no room for very many.
fn given_files(invocation: &Invocation) -> Vec<PathBuf> {
    const BYTE_LIMIT: usize = 30_000;
    let names = invocation.for_clang.iter().filter_map(|argument| argument.to_str());
    let names: Vec<&str> = names.filter(|name| !name.starts_with('-')).collect();
    let fit = names.iter().map(|name| name.len() + 3).sum::<usize>() < BYTE_LIMIT;
    names.into_iter().filter(|_| fit).map(PathBuf::from).collect()
}

/// The plugin learns from debug information which objects are volatile, and then drops as much of
/// it as the user did not ask for.
fn ask_for_types(wanted: DebugInformation) -> Vec<&'static str> {
    let afterwards = match wanted {
        DebugInformation::None => Plan::DROP_DEBUG_INFORMATION,
        DebugInformation::LineTables => Plan::KEEP_ONLY_LINE_TABLES,
        DebugInformation::Full => return Vec::new(),
    };
    vec!["-debug-info-kind=constructor", "-dwarf-debug-flags", afterwards]
}
