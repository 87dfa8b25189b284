//! `memloom cc`: runs clang with the plugin, and with memloom itself as the linker.

use crate::architecture::Architecture;
use crate::arguments::{DebugInformation, Invocation};
use crate::cache::Cache;
use crate::link::Request;
use crate::tools::{self, joined};
use crate::{policy, runtime};
use anyhow::{Result, bail};
use memloom_codec::Plan;
use std::ffi::OsString;
use std::io::Write;

const HELP: &str = "\
Compile and link as clang does, for RV32 with picolibc, under a policy

Usage: memloom cc [any clang argument] [--policy=NAME|FILE] [--layout=split]

Options:
      --policy=NAME|FILE  `duplicate`, `complement`, or a C file that defines a codec.
                          Give it when compiling and when linking. Without it, the build is plain.
      --layout=split      Where the second cells lie: a fixed distance behind the first

The default target is riscv32-unknown-elf with -march=rv32imac. For clang's options, see `clang-22 --help`.

Example:
  memloom cc -O2 --policy=duplicate app.c -o app.elf && memloom run app.elf
";

pub fn cc(arguments: Vec<OsString>) -> Result<()> {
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
    let cache = Cache::open()?;
    let mut added = vec![joined("-isystem", &runtime::include_directory(&cache)?)];
    match (Architecture::of(&invocation)?, invocation.target.as_deref().unwrap_or_default()) {
        (Some(architecture), _) => {
            let request = prepare(&invocation, &architecture, &cache, &mut added)?;
            clang.envs(
                request.policy.iter().map(|policy| (Plan::VARIABLE, policy.join(policy::PLAN))),
            );
            clang.env(Request::VARIABLE, serde_json::to_string(&request)?);
        }
        (None, target) if invocation.policies.is_empty() => {
            added.push(format!("--target={target}").into())
        }
        (None, target) => {
            bail!("encoded memory does not support {target} yet, only riscv32-unknown-elf")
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
    tools::run_with(&mut clang, &all)
}

/// Adds clang's arguments for a bare-metal RISC-V build, and returns what the link must know.
fn prepare(
    invocation: &Invocation,
    architecture: &Architecture,
    cache: &Cache,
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
    added.push(joined("--ld-path=", &std::env::current_exe()?));
    added.extend(architecture.is_64_bit().then(|| "-mcmodel=medany".into()));
    if !invocation.omits_headers {
        added.push(joined("-isystem", &tools::picolibc()?.join("include")));
    }
    let policy = invocation
        .policies
        .first()
        .map(|policy| policy::compile(cache, &libraries, policy))
        .transpose()?;
    if let Some(directory) = &policy {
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
        reserved: invocation.reserved,
        adds_start_file: !invocation.omits_start_files,
        adds_libraries: !invocation.omits_libraries,
    })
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
