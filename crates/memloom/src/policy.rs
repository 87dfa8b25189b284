//! Compiles a policy, once, into a plan for the weaver and a runtime for the program.

use crate::architecture::Libraries;
use crate::cache::Cache;
use crate::runtime;
use crate::tools::{self, joined};
use anyhow::{Context, Result, bail};
use memloom_codec::{Plan, SAMPLE_BYTES, Settings, sample_area};
use memloom_objects::elf::{Object, Symbol};
use memloom_records::{Layout, symbols};
use object::elf;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

macro_rules! policies {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../policies/", $name, ".c")))),*] };
}

const SHIPPED: runtime::Files =
    policies!("address", "an", "complement", "correct", "counter", "duplicate", "mask");
const CODEC_FUNCTIONS: [&str; 2] = ["ml_encode", "ml_decode"];
const HANDLER: &str = "ml_on_fault";
const UNSUPPORTED_FUNCTIONS: [&str; 3] = ["ml_on_load", "ml_on_store", "ml_next_context"];
const OWN_PREFIX: &str = "__memloom_";

/// Files of a compiled policy's directory, which also has the runtime's library.
pub const PLAN: &str = "plan.json";
pub const RUNTIME: &str = "memloom-runtime.o";
/// The runtime linked by itself, for running the codec on the host.
pub const PROBE: &str = "probe.elf";

pub fn read_plan(directory: &Path) -> Result<Plan> {
    let path = directory.join(PLAN);
    serde_json::from_slice(&crate::read(&path)?)
        .with_context(|| format!("{} is damaged", path.display()))
}

/// The directory of the compiled policy, which is a shipped one's name or a file.
pub fn compile(
    cache: &Cache,
    libraries: &Libraries,
    policy: &OsStr,
    settings: Settings,
) -> Result<PathBuf> {
    let name = policy.to_string_lossy();
    let shipped = SHIPPED.iter().find(|(known, _)| *known == name).map(|(_, text)| text.as_bytes());
    let text = match shipped {
        Some(text) => text.to_vec(),
        None if Path::new(policy).is_file() => contents(cache, libraries, Path::new(policy))?,
        None => {
            let names: Vec<&str> = SHIPPED.iter().map(|(name, _)| *name).collect();
            bail!(
                "the policy `{name}` is neither a file nor one that memloom ships ({})",
                names.join(", ")
            );
        }
    };
    let key =
        runtime::key(libraries)?.bytes(&*name).bytes(&text).bytes(serde_json::to_vec(&settings)?);
    cache.entry("policy", key, |entry| {
        let mut source = PathBuf::from(policy);
        if shipped.is_some() {
            source = entry.join("policy.c");
            crate::write(&source, &text)?;
        }
        build(cache, libraries, &source, &name, settings, entry)
            .with_context(|| format!("policy {name}"))
    })
}

/// What the compiled policy depends on. Most include only system headers, and then their own text
/// saves running the preprocessor for every file of a build.
fn contents(cache: &Cache, libraries: &Libraries, policy: &Path) -> Result<Vec<u8>> {
    let text = crate::read(policy)?;
    let reads_files = String::from_utf8_lossy(&text).lines().any(|line| {
        let system = ["memloom.h", "stdint.h", "stddef.h", "stdbool.h", "limits.h"];
        let is_system = system.iter().any(|header| line.trim() == format!("#include <{header}>"));
        !is_system && ["include", "import", "embed"].iter().any(|word| line.contains(word))
    });
    if !reads_files {
        return Ok(text);
    }
    let mut clang = runtime::clang(cache, libraries)?;
    let output = clang.args(["-E", "-x", "c"]).arg(policy).stderr(Stdio::inherit()).output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(crate::Reported(1).into()) }
}

fn build(
    cache: &Cache,
    libraries: &Libraries,
    source: &Path,
    name: &str,
    settings: Settings,
    entry: &Path,
) -> Result<()> {
    let objects = runtime::compile(runtime::CODEC, entry, |index| {
        let mut clang = runtime::clang(cache, libraries)?;
        // The extraction of sequences knows an address by its `auipc`.
        clang.args(["-mcmodel=medany", "-mno-relax"]).args(runtime::definitions(settings.layout));
        match index {
            0 => clang
                .args(["-Wno-error", "-Werror=return-type", "-fbuiltin", "-include"])
                .arg(source),
            _ => clang.arg("-Wextra"),
        };
        Ok(clang)
    })?;
    check_definitions(&Object::parse(&crate::read(&objects[0])?)?)?;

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
    let plan = memloom_codec::plan(&probe, name, settings)?;
    memloom_codec::check_ignores_own_address(&probe, &moved)?;
    crate::write(&entry.join(PLAN), serde_json::to_vec(&plan)?)?;
    runtime::write_library(cache, libraries, entry, Some((&entry.join(PLAN), settings.layout)))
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

fn check_definitions(policy: &Object) -> Result<()> {
    let defines = |name: &str| {
        policy.symbols.iter().any(|symbol| symbol.name == name && !symbol.is_undefined())
    };
    if let Some(name) = UNSUPPORTED_FUNCTIONS.into_iter().find(|name| defines(name)) {
        bail!("it defines {name}, but only codecs are supported so far");
    }
    if let Some(name) = CODEC_FUNCTIONS.into_iter().find(|name| !defines(name)) {
        bail!("it does not define {name}; a codec needs both ml_encode and ml_decode");
    }
    if defines(HANDLER) {
        bail!(
            "it defines {HANDLER}, which belongs in the program, where it is encoded like other code"
        );
    }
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
