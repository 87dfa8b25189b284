//! The link's part in hooks at the machine level: what the rewriter must know about them, and the
//! checks that no code has gone without.

use anyhow::{Context, Result, bail, ensure};
use memloom_objects::elf::Object;
use memloom_objects::rewrite::{Hook, Observer, Watcher};
use memloom_plan::Plan;
use memloom_records::{Claim, Record, SITES_SECTION};
use object::{Object as _, ObjectSection, ObjectSymbol, SymbolKind};
use std::path::PathBuf;

/// memloom's own script puts these apart from the program's constants. Any other needs a name that
/// it knows.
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
            symbol.as_ref().map(|name| found().with_context(|| format!("{name} is lost"))).transpose()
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
pub fn check_coverage(program: &[u8]) -> Result<()> {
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
    for function in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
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
