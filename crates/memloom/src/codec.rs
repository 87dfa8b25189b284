//! Compiles a codec, once, into sequences for the weaver and a runtime for the program.

use crate::architecture::Libraries;
use crate::cache::Cache;
use crate::policy::Source;
use crate::tools::{self, joined};
use crate::{plan, runtime};
use anyhow::{Context, Result, bail};
use memloom_codec::{SAMPLE_BYTES, Settings, sample_area};
use memloom_objects::elf::{Object, Symbol};
use memloom_objects::rewrite::shared_routines;
use memloom_plan::{CODEC_FUNCTIONS, Plan, Platform, Policy, Task};
use memloom_records::{Layout, symbols};
use object::elf;
use std::path::{Path, PathBuf};

const HANDLER: &str = "ml_on_fault";
const OWN_PREFIX: &str = "__memloom_";

/// Files of a compiled codec's directory, which also has a task for the plugin that only encodes,
/// and the library that was built with that.
pub const RUNTIME: &str = "memloom-runtime.o";
/// The runtime linked by itself, for running the codec on the host.
pub const PROBE: &str = "probe.elf";

pub fn compile(
    cache: &Cache,
    libraries: &Libraries,
    (source, policy): (&Source, &Policy),
    settings: Settings,
) -> Result<PathBuf> {
    let key = runtime::key(libraries)?.bytes(&source.text).bytes(serde_json::to_vec(&settings)?);
    cache.entry("codec", key, |entry| {
        build(cache, libraries, &source.file(entry)?, policy, settings, entry)
            .with_context(|| format!("policy {}", source.name))
    })
}

fn build(
    cache: &Cache,
    libraries: &Libraries,
    source: &Path,
    policy: &Policy,
    settings: Settings,
    entry: &Path,
) -> Result<()> {
    if let Some(name) = CODEC_FUNCTIONS.into_iter().find(|name| !policy.defines(name)) {
        bail!("it does not define {name}; a codec needs both ml_encode and ml_decode");
    }
    if policy.defines(HANDLER) {
        bail!(
            "it defines {HANDLER}, which belongs in the program, where it is encoded like other code"
        );
    }
    let objects = runtime::compile(runtime::CODEC, entry, |index| {
        let mut clang = runtime::clang(cache, libraries)?;
        // The extraction of sequences knows an address by its `auipc`.
        clang.args(["-mcmodel=medany", "-mno-relax"]).args(runtime::definitions(settings.layout));
        // A table would be the longest-lived thing in plain memory.
        clang.arg("-fno-jump-tables");
        if index == 0 && policy.has_more_than_codec() {
            tools::load_plugin(&mut clang, &plan::store(entry, &Task::KeepCodec)?)?;
        }
        match index {
            // The survey has shown its warnings.
            0 => clang.args(["-w", "-fbuiltin", "-include"]).arg(source),
            _ => clang.args(["-Wextra", "-Oz", "-mno-outline"]),
        };
        Ok(clang)
    })?;
    check_has_no_floats(&Object::parse(&crate::read(&objects[0])?)?)?;

    // What the codec calls in the libraries must stay unwoven too, so it gets private copies.
    let runtime = entry.join(RUNTIME);
    let archives = [libraries.picolibc.join("libc.a"), libraries.gcc.join("libgcc.a")];
    let mut lld = tools::LLD.command()?;
    lld.args(["-r", "-S"])
        .arg(joined("--script=", &entry.join("merge.ld")))
        .arg("-o")
        .arg(&runtime);
    tools::run(lld.args(objects).args(archives))?;
    let mut object = Object::parse(&crate::read(&runtime)?)?;
    set_apart(&mut object)?;
    crate::write(&runtime, object.write()?)?;

    let probe = |name: &str, start: u32| {
        let (probe, script) = (entry.join(name), entry.join("probe.ld"));
        crate::write(&script, probe_script(settings.layout, start))?;
        tools::run(
            tools::LLD
                .command()?
                .arg(joined("--script=", &script))
                .arg(&runtime)
                .arg("-o")
                .arg(&probe),
        )?;
        crate::read(&probe)
    };
    let (probe, moved) = (probe(PROBE, 0x8000_0000)?, probe("moved.elf", 0x8001_2340)?);
    let encoding = memloom_codec::encoding(&probe, settings)?;
    memloom_codec::check_ignores_own_address(&probe, &moved)?;
    let shared = entry.join("shared.o");
    let routines = shared_routines(&encoding.target, &encoding.codec, object.flags)?;
    crate::write(&shared, routines.write()?)?;
    let plan = Plan::new(Platform::BareRiscV(libraries.isa), Some(encoding.clone()));
    let task = plan::store(entry, &Task::Compile(plan.into()))?;
    runtime::write_library(
        cache,
        libraries,
        entry,
        runtime::Weaving::Compiler(&task, &encoding, &shared),
    )
}

/// Protected memory is where the samples go, and none of it takes repairs.
fn probe_script(layout: Layout, start: u32) -> String {
    use symbols::*;
    let area = sample_area(layout);
    let at_area = [
        PROTECTED_START,
        WRITABLE_START,
        FILL_START,
        PROTECTED_END,
        CONSTANTS_START,
        PLAIN_START,
        PLAIN_END,
        PLAIN_SOURCE,
        "__memloom_handler_stack",
        "__memloom_handler_stack_top",
    ];
    let values = at_area.map(|name| (name, area)).into_iter().chain([(DISTANCE, SAMPLE_BYTES)]);
    let definitions: String =
        values.map(|(name, value)| format!("{name} = {value:#x};\n")).collect();
    format!(
        "{definitions}ENTRY({BOOT})\nSECTIONS {{ . = {start:#x}; .text : {{ *({RUNTIME_CODE_SECTION}) }} .data : {{ *({RUNTIME_DATA_SECTION}) }} }}"
    )
}

fn check_has_no_floats(policy: &Object) -> Result<()> {
    for section in policy.sections.iter().filter(|section| section.is_code()) {
        let mut rest = &section.data[..];
        while let Some((instruction, length)) = memloom_riscv::decode(rest, policy.isa()) {
            if instruction.op.float_operands().contains(&true) {
                bail!(
                    "it uses floating-point registers, which belong to the program; compute in integers"
                );
            }
            rest = &rest[length as usize..];
        }
    }
    Ok(())
}

/// Names the bounds of the runtime's two sections, and hides all names but memloom's own.
fn set_apart(object: &mut Object) -> Result<()> {
    for symbol in object.symbols.iter_mut().filter(|symbol| symbol.bind != elf::STB_LOCAL) {
        match symbol.is_undefined() {
            _ if symbol.name.starts_with(OWN_PREFIX) || symbol.name == HANDLER => {}
            true => bail!(
                "it needs `{}`, but a codec cannot use the program's symbols or do input and output",
                symbol.name
            ),
            false => symbol.bind = elf::STB_LOCAL,
        }
    }
    for index in 0..object.sections.len() {
        let section = &mut object.sections[index];
        let (flags, bounds) = match section.name.as_str() {
            symbols::RUNTIME_CODE_SECTION => {
                (elf::SHF_EXECINSTR, [symbols::RUNTIME_START, symbols::RUNTIME_END])
            }
            symbols::RUNTIME_DATA_SECTION => {
                (elf::SHF_WRITE, [symbols::RUNTIME_DATA, symbols::RUNTIME_DATA_END])
            }
            name if section.is_loaded() => bail!(
                "it has a section {name}, but a codec can have only code, constants and static variables"
            ),
            _ => continue,
        };
        (section.flags, section.entry_size) = (elf::SHF_ALLOC | elf::SHF_GNU_RETAIN | flags, 0);
        for (name, value) in bounds.into_iter().zip([0, section.data.len() as u32]) {
            object.add_symbol(Symbol { section: Some(index), value, ..Symbol::undefined(name) });
        }
    }
    Ok(())
}
