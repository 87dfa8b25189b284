//! Compiles a policy, once, into a plan for the weaver and a runtime for the program.

use crate::architecture::Libraries;
use crate::cache::Cache;
use crate::runtime;
use crate::tools::{self, joined};
use anyhow::{Context, Result, bail};
use memloom_codec::Plan;
use memloom_objects::elf::Object;
use object::elf;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

const SHIPPED: runtime::Files = &[
    ("complement", include_str!("../policies/complement.c")),
    ("duplicate", include_str!("../policies/duplicate.c")),
];
const CODEC_FUNCTIONS: [&str; 2] = ["ml_encode", "ml_decode"];
const HANDLER: &str = "ml_on_fault";
const UNSUPPORTED_FUNCTIONS: [&str; 3] = ["ml_on_load", "ml_on_store", "ml_next_context"];
const OWN_PREFIX: &str = "__memloom_";

/// Files of a compiled policy's directory, which also has the runtime's library and script.
pub const PLAN: &str = "plan.json";
pub const RUNTIME: &str = "memloom-runtime.o";

pub fn read_plan(directory: &Path) -> Result<Plan> {
    let path = directory.join(PLAN);
    serde_json::from_slice(&crate::read(&path)?)
        .with_context(|| format!("{} is damaged", path.display()))
}

/// The directory of the compiled policy, which is a shipped one's name or a file.
pub fn compile(cache: &Cache, libraries: &Libraries, policy: &OsStr) -> Result<PathBuf> {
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
    cache.entry("policy", runtime::key(libraries)?.bytes(&*name).bytes(&text), |entry| {
        let mut source = PathBuf::from(policy);
        if shipped.is_some() {
            source = entry.join("policy.c");
            crate::write(&source, &text)?;
        }
        build(cache, libraries, &source, &name, entry).with_context(|| format!("policy {name}"))
    })
}

/// What the compiled policy depends on. Most include only system headers, and then their own text
/// saves running the preprocessor for every file of a build.
fn contents(cache: &Cache, libraries: &Libraries, policy: &Path) -> Result<Vec<u8>> {
    let text = crate::read(policy)?;
    let reads_files = String::from_utf8_lossy(&text).lines().any(|line| {
        let is_system = line.contains("<memloom.h>") || line.contains("<std");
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
    entry: &Path,
) -> Result<()> {
    let objects = runtime::compile(runtime::CODEC, entry, |index| {
        let mut clang = runtime::clang(cache, libraries)?;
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
    tools::run(
        tools::LLD.command()?.args(["-r", "-S", "-o"]).arg(&runtime).args(objects).args(archives),
    )?;
    let mut object = Object::parse(&crate::read(&runtime)?)?;
    set_apart(&mut object)?;
    crate::write(&runtime, object.write()?)?;

    runtime::write_script(entry, true)?;
    let alone = entry.join("runtime.elf");
    let mut lld = tools::LLD.command()?;
    lld.args(["--defsym=__memloom_program_entry=__memloom_reset", "--defsym=__heap_size=0", "-o"]);
    tools::run(
        lld.args([&alone, &runtime]).arg(joined("--script=", &entry.join(runtime::SCRIPT))),
    )?;
    let plan = memloom_codec::plan(&crate::read(&alone)?, name)?;
    crate::write(&entry.join(PLAN), serde_json::to_vec(&plan)?)?;
    runtime::write_library(cache, libraries, entry, Some(&entry.join(PLAN)))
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
    let is_writable = |section: usize| policy.sections[section].flags.contains(elf::SHF_WRITE);
    let is_variable = |symbol: &&memloom_objects::elf::Symbol| {
        symbol.size > 0 && symbol.section.is_some_and(is_writable)
    };
    if let Some(variable) = policy.symbols.iter().find(is_variable) {
        bail!(
            "`{}` is a variable, and codecs with state are not supported yet; make it const",
            variable.name
        );
    }
    Ok(())
}

/// Moves everything into the runtime's sections, and hides all names but memloom's own.
fn set_apart(object: &mut Object) -> Result<()> {
    for section in object.sections.iter_mut().filter(|section| section.is_loaded()) {
        let kind =
            if section.is_code() && !section.name.starts_with(".text") { ".text" } else { "" };
        section.name = format!(".memloom.runtime{kind}.{}", section.name.trim_start_matches('.'));
    }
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
    Ok(())
}
