//! `memloom cc`: runs clang with the plugin, and with memloom itself as the linker.

use crate::arguments::{DebugInformation, Invocation};
use crate::cache::Cache;
use crate::features::Features;
use crate::link::{Job, Request, check_plain_link};
use crate::plan::Prepared;
use crate::target::{System, Target};
use crate::tools::{self, joined};
use crate::{Reported, runtime};
use anyhow::{Context, Result, bail, ensure};
use memloom_plan::Task;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

const HELP: &str = "\
Compile and link as clang does, under a policy

Usage: memloom cc [any clang argument] [OPTIONS]
       memloom c++ [any clang++ argument] [OPTIONS]

Options to give when compiling and when linking:
      --policy=NAME|FILE          A shipped policy, such as `duplicate` or `trace`, or a C file. It may
                                  be repeated. Without it, the build is plain.
      --layout=split|interleaved  The two cells lie a fixed distance apart (the default), or side by side
      --weave=inline|shared       Each access has its own code (the default), or calls a shared routine,
                                  which is smaller and slower
      --plain-constants           Constants stay single; loads through unknown pointers are range-checked
      --plain-region=ORIGIN:SIZE  Plain memory, such as DMA RAM, that ordinary pointers may reach
{features}
Options for linking:
      --flash=ORIGIN:SIZE         The part's flash, such as 0x08000000:256K. It starts at its first byte.
      --ram=ORIGIN:SIZE           The part's RAM. With neither, the program is for QEMU's virt board.
      --plain-section=NAME        The objects in this section stay plain
      --seed=N                    Seeds the state of a codec such as `mask` (default: 0)
  -T SCRIPT                       Your own linker script, for the split layout. --flash and --ram then
                                  give the real memories, which must have room for the second cells.
  -fuse-ld=lld|bfd                Link with lld (the default) or GNU ld

The default target is riscv32-unknown-elf with -march=rv32imac. Inputs are C, C++, assembly, .ll and .bc
files, objects and archives. C++ is freestanding there, with -fno-exceptions and -fno-rtti. Hooks, the
context register and tags also work with --target=x86_64-linux-gnu and --target=aarch64-linux-gnu.
For clang's options, see `clang-22 --help`.

Examples:
  memloom cc -O2 --policy=duplicate app.c -o app.elf && memloom run app.elf
  memloom cc -Os --policy=an --flash=0x80000000:256K --ram=0x80100000:64K app.c -o app.elf
";

pub fn help() -> String {
    HELP.replace("{features}", &Features::default().help())
}

pub fn cc(arguments: Vec<OsString>, is_for_cplusplus: bool) -> Result<()> {
    let invocation = Invocation::parse(arguments)?;
    if invocation.wants_help {
        return Ok(std::io::stdout().write_all(help().as_bytes())?);
    }
    let mut clang = tools::CLANG.command()?;
    clang.args(is_for_cplusplus.then_some("--driver-mode=g++"));
    let cache = Cache::open()?;
    let status_file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    let mut added = Vec::from(runtime::header_arguments(&cache)?);
    let target = match invocation.policies.is_empty() {
        true => Target::of(&invocation)?,
        false => Some(Target::supported(&invocation)?),
    };
    if let Some(target) = target {
        let prepared = Prepared::of(&invocation, &target, &cache)?;
        added.extend(arguments_for(&invocation, &target, prepared.as_ref())?);
        if let Some(prepared) = &prepared {
            clang.env(Task::VARIABLE, prepared.task());
            added.extend(dependency_arguments(&invocation, prepared, &cache)?);
        }
        if let Some(job) = link_job(&invocation, target, prepared, &cache) {
            check_linker(&invocation, &job)?;
            added.extend(["-fuse-ld=lld".into(), joined("--ld-path=", &std::env::current_exe()?)]);
            clang.env(Job::VARIABLE, serde_json::to_string(&(job, status_file.path()))?);
        } else if !invocation.stops_before_linking {
            check_plain_link(&invocation.for_clang)?;
        }
    } else {
        added.extend(invocation.target.iter().map(|target| format!("--target={target}").into()));
    }
    tools::run_with(&mut clang, &combine(invocation.for_clang, added))?;
    crate::read(status_file.path())?.first().map_or(Ok(()), |&status| Err(Reported(status).into()))
}

/// The user's arguments come last, to win; but their headers must come before ours, and so must the
/// passes of their plugins, which may add tags.
pub fn combine(mut given: Vec<OsString>, added: Vec<OsString>) -> Vec<OsString> {
    let (late, options): (Vec<_>, Vec<_>) = added.into_iter().partition(|argument| {
        let starts_with = |start: &str| argument.as_encoded_bytes().starts_with(start.as_bytes());
        ["-isystem", "--include=", "-fdebug-prefix-map=", "-fpass-plugin="]
            .into_iter()
            .any(starts_with)
    });
    let optional = |arguments: Vec<OsString>| {
        ["--start-no-unused-arguments".into()]
            .into_iter()
            .chain(arguments)
            .chain(["--end-no-unused-arguments".into()])
    };
    let only_files =
        given.split_off(given.iter().position(|argument| argument == "--").unwrap_or(given.len()));
    optional(options).chain(given).chain(optional(late)).chain(only_files).collect()
}

pub fn arguments_for(
    invocation: &Invocation,
    target: &Target,
    prepared: Option<&Prepared>,
) -> Result<Vec<OsString>> {
    let mut added: Vec<OsString> = target.arguments.iter().map(OsString::from).collect();
    if let System::Bare(bare) = &target.system {
        // There is no unwinder and no C++ library to support them.
        added.extend(["-nostdlib", "-fno-exceptions", "-fno-rtti"].map(OsString::from));
        // GNU ld 2.40 crashes on the relocations in clang's DWARF 5.
        added.extend(invocation.uses_gnu_linker().then(|| "-fdebug-default-version=4".into()));
        if invocation.asks_for_path {
            added.extend([&bare.1.picolibc, &bare.1.gcc].map(|directory| joined("-B", directory)));
        }
    }
    added.extend(target.headers()?.filter(|_| !invocation.omits_headers));
    if let Some(prepared) = prepared {
        ensure!(
            !invocation.embeds_bitcode,
            "-fembed-bitcode makes clang generate code without memloom's passes; use -Xclang -fembed-bitcode=all"
        );
        added.push(joined("-fpass-plugin=", &tools::plugin()?));
        added.extend(prepared.for_clang.iter().map(OsString::from));
        let wanted = match invocation.debug_information {
            DebugInformation::None if prepared.needs_lines => DebugInformation::LineTables,
            wanted => wanted,
        };
        added
            .extend(ask_for_types(wanted).into_iter().flat_map(|it| ["-Xclang".into(), it.into()]));
    }
    Ok(added)
}

/// Tells build systems that the output depends on the user's policies.
///
/// ccache goes by the preprocessor's output. So that gets line markers, which name the files to
/// watch, from a header whose own name changes with the plan.
fn dependency_arguments(
    invocation: &Invocation,
    prepared: &Prepared,
    cache: &Cache,
) -> Result<Vec<OsString>> {
    let files = &prepared.policy_files;
    let entries =
        files.iter().flat_map(|file| ["-Xclang".into(), joined("-fdepfile-entry=", file)]);
    let mut added: Vec<OsString> = entries.collect();
    if invocation.only_preprocesses && !files.is_empty() {
        let markers = files
            .iter()
            .map(|file| [&b"#line 1 "[..], &crate::arguments::quote(&[file.into()])].concat());
        let plan = blake3::hash(prepared.task().as_os_str().as_encoded_bytes()).to_hex();
        let header =
            cache.file(&format!("{}.h", &plan[..24]), &markers.flatten().collect::<Vec<_>>())?;
        added.push(joined("--include=", &header));
    }
    Ok(added)
}

/// Another linker would leave out the policies, the rewriter and the checks.
fn check_linker(invocation: &Invocation, job: &Job) -> Result<()> {
    let is_bare = matches!(job, Job::Bare(_));
    match invocation.linker.as_deref() {
        None | Some("-fuse-ld=lld" | "-fuse-ld=lld-22") => Ok(()),
        _ if invocation.stops_before_linking || is_bare && invocation.uses_gnu_linker() => Ok(()),
        Some(option) if is_bare => {
            bail!("{option} is not supported; use -fuse-ld=lld or -fuse-ld=bfd")
        }
        Some(option) => bail!("{option} is not supported with a policy on Linux; use -fuse-ld=lld"),
    }
}

/// `None` if clang's own link will do.
fn link_job(
    invocation: &Invocation,
    target: Target,
    prepared: Option<Prepared>,
    cache: &Cache,
) -> Option<Job> {
    let System::Bare(bare) = target.system else {
        return prepared.map(|prepared| Job::Linux { prepared, cache: cache.root.clone() });
    };
    let reserved = invocation.reserved | prepared.as_ref().map_or(0, |it| it.reserved);
    Some(Job::Bare(Box::new(Request {
        cache: cache.root.clone(),
        libraries: bare.1,
        prepared,
        given_files: given_files(invocation),
        seed: invocation.seed,
        memories: invocation.memories.clone(),
        uses_gnu_linker: invocation.uses_gnu_linker(),
        reserved,
        adds_start_file: !invocation.omits_start_files,
        adds_libraries: !invocation.omits_libraries,
    })))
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
        DebugInformation::None => Task::DROP_DEBUG_INFORMATION,
        DebugInformation::LineTables => Task::KEEP_ONLY_LINE_TABLES,
        DebugInformation::Full => return Vec::new(),
    };
    // No variable's location is kept, so tracking assignments would only cost time.
    let untracked = "-fexperimental-assignment-tracking=disabled";
    vec!["-debug-info-kind=constructor", untracked, "-dwarf-debug-flags", afterwards]
}
