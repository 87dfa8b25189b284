//! The link's part in hooks at the machine level: what the rewriter must know about them, and the
//! checks that no code has gone without.

use super::board::VIRT_RAM;
use super::command::{Argument, LinkCommand};
use super::inputs::{Input, Preparer};
use super::linker::{Linker, records_statement};
use super::pinned::{self, Survey};
use super::{Request, bitcode, board, stamps, user_script};
use crate::tools::joined;
use anyhow::{Context, Result, bail, ensure};
use memloom_objects::elf::Object;
use memloom_objects::rewrite::{Hook, Observer, Owner, Watcher};
use memloom_plan::Plan;
use memloom_records::{Claim, Record, SITES_SECTION};
use object::{Object as _, ObjectSection, ObjectSymbol, SymbolKind};
use std::ffi::OsString;
use std::path::PathBuf;

/// The pinned script puts these apart from the program's constants. Any other needs a name that it
/// knows.
pub const TABLE_SECTION: &str = ".memloom.hooks";
const TABLE_AMONG_CONSTANTS: &str = ".rodata.memloom.hooks";

/// Where a program turns its hooks on.
const STARTS: [&str; 3] = ["__libc_init_array", "main", "ml_start_hooks"];

/// `None` without such hooks. Their routines are in one of `objects`.
pub fn of<'a>(plan: &'a Plan, objects: &[PathBuf], is_apart: bool) -> Result<Option<Observer<'a>>> {
    let Some(hooks) = plan.machine_hooks() else { return Ok(None) };
    let objects = objects.iter().map(|path| Ok(Object::parse(&crate::read(path)?)?));
    let objects: Vec<Object> = objects.collect::<Result<_>>()?;
    let watchers = hooks.watchers.iter().enumerate().map(|(index, watcher)| {
        let hook = |symbol: &Option<String>, is_store| {
            let found = || objects.iter().find_map(|object| Hook::read(object, index, is_store));
            symbol
                .as_ref()
                .map(|name| found().with_context(|| format!("{name} is lost")))
                .transpose()
        };
        Ok(Watcher {
            on_load: hook(&watcher.on_load, false)?,
            on_store: hook(&watcher.on_store, true)?,
            wants: Box::new(|source| watcher.wants(source)),
        })
    });
    Ok(Some(Observer {
        watchers: watchers.collect::<Result<_>>()?,
        is_encoded_next: plan.encoding.is_some(),
        table_section: if is_apart { TABLE_SECTION } else { TABLE_AMONG_CONSTANTS },
    }))
}

/// Whether the data can have the addresses that they have in the plain build.
pub fn pins_addresses(request: &Request, command: &LinkCommand) -> bool {
    let is_for_virt = command.scripts.is_empty() && request.memories.ram.is_none();
    is_for_virt && request.codec().is_none() && !request.uses_gnu_linker
}

/// Weaves hooks, and no codec.
pub fn link(
    command: &mut LinkCommand,
    mut inputs: Vec<Input>,
    preparer: &Preparer,
    linker: &Linker,
) -> Result<Vec<u8>> {
    let board = command.scripts.is_empty().then(|| board(preparer.request, None)).transpose()?;
    let arguments = match &board {
        Some(board) => board.arguments(linker, &[])?,
        None => {
            let records = format!("SECTIONS {{ {} }}", records_statement());
            let own = joined("--script=", &linker.provide("records.ld", records)?);
            command.script_arguments().into_iter().chain([own]).collect()
        }
    };
    if inputs.iter().any(Input::has_bitcode) {
        bitcode::compile(command, &mut inputs, preparer, linker, arguments.clone())?;
    }
    // Last, so that what they need of the libraries comes behind what the program needs.
    let pins = pins_addresses(preparer.request, command);
    let is_policy = |argument: &mut Argument| {
        pins && matches!(argument, Argument::File(path) if preparer.owner_of(path) == Owner::Policy)
    };
    let policies: Vec<Argument> = command.arguments.extract_if(.., is_policy).collect();
    let mut plain = command.clone();
    command.arguments.extend(policies);

    let entry = user_script::entry(command)?;
    preparer.weave(&mut command.arguments, inputs, Some(&entry), false)?;
    let program = match &board {
        _ if pins => {
            preparer.prepare_libraries(&mut plain.arguments, &[])?;
            link_pinned(plain, command, linker, &arguments)?
        }
        Some(board) => board.link(linker, command)?.bytes,
        None => linker.link(command, &arguments)?,
    };
    stamps::check(preparer.stamp, &program, &command.output.display())?;
    check_coverage(&program)?;
    check_start(&program).map(|()| program)
}

fn link_pinned(
    mut plain: LinkCommand,
    command: &LinkCommand,
    linker: &Linker,
    arguments: &[OsString],
) -> Result<Vec<u8>> {
    let hooked = Survey::of(linker, command, arguments)?;
    // The program may call functions of its policy.
    plain.push("--noinhibit-exec".into());
    let plain = Survey::of(linker, &plain, arguments)?;
    let script = linker.provide("pinned.ld", pinned::script(&plain, &hooked)?)?;
    let pinned = Survey::of(linker, command, &[joined("--script=", &script)])?;
    if !plain.agrees_with(&pinned) {
        eprintln!("memloom: warning: some data could not keep the addresses of the plain build");
    }
    let end = pinned.program.pieces.iter().map(|piece| piece.addresses.end).max().unwrap_or(0);
    ensure!(
        end <= VIRT_RAM.end,
        "the program and its hooks do not fit in the board's 128 MiB, by {} bytes",
        end - VIRT_RAM.end
    );
    if let Some(file) = &command.map_file {
        crate::write(file, &pinned.map)?;
    }
    Ok(pinned.program.bytes)
}

pub fn check_start(program: &[u8]) -> Result<()> {
    let file = object::File::parse(program)?;
    let mut defined = file.symbols().filter(|symbol| !symbol.is_undefined());
    ensure!(
        defined.any(|symbol| symbol.name().is_ok_and(|name| STARTS.contains(&name))),
        "the program has no `main`, so its hooks would never start; call ml_start_hooks() once start-up has prepared memory"
    );
    Ok(())
}

/// Where there is no audit.
fn check_coverage(program: &[u8]) -> Result<()> {
    let file = object::File::parse(program)?;
    let section = file.section_by_name(SITES_SECTION).with_context(|| {
        format!("the linker script discards {SITES_SECTION}, which --hook-level=machine needs")
    })?;
    let (mut refusals, mut covered) = (Vec::new(), Vec::new());
    for (_, Record { start, end, claim, .. }) in Record::parse_all(section.data()?)? {
        match claim {
            Claim::Refused { reason } if start < end => refusals.push(reason),
            Claim::Woven => covered.push(u64::from(start)..u64::from(end)),
            _ => {}
        }
    }
    ensure!(refusals.is_empty(), "{}", refusals.join("\nmemloom: error: "));
    // A script may put constants among the code, so only functions count.
    covered.sort_by_key(|range| (range.start, range.end));
    for function in
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
    {
        let before = covered.partition_point(|range| range.start <= function.address());
        if covered[..before].last().is_some_and(|range| function.address() < range.end) {
            continue;
        }
        bail!(
            "hooks would not see `{}`, whose file is not on the command line; name it there, and not in a linker script",
            function.name()?
        );
    }
    Ok(())
}
