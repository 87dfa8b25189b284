//! Reads the link's objects and archives once, checks them, and puts rewritten copies in the place
//! of some.

use super::command::Argument;
use super::stamps::{self, is_bitcode};
use super::{Request, linker, long_frames, sizes};
use crate::cache::{Cache, Key};
use crate::runtime;
use anyhow::{Context, Result, ensure};
use memloom_codec::Encoding;
use memloom_objects::archive::{self, Member};
use memloom_objects::elf::Object;
use memloom_objects::rewrite::{Observer, Options, Owner, Weaving, rewrite};
use memloom_objects::{PlainUses, plain_uses};
use memloom_records::instructions::Declared;
use memloom_records::{CONTAINED_SECTION, FIXED_ADDRESS_ESCAPES, Layout, Stamp, symbols};
use memloom_riscv::Xlen;
use memloom_riscv::target::RiscV;
use memloom_weaver::RegisterSet;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub struct Preparer<'a> {
    pub request: &'a Request,
    pub cache: &'a Cache,
    pub stamp: Option<&'a Stamp>,
    pub encoding: Option<&'a Encoding>,
    pub observer: Option<&'a Observer<'a>>,
    pub custom: Vec<Declared>,
    /// A link that yields another object leaves the rewriting to the last one.
    pub weaves: bool,
    /// The directory of memloom's own inputs.
    pub support: &'a Path,
    pub scratch: &'a Path,
}

fn is_object(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind == "o")
}

fn is_archive(contents: &[u8]) -> bool {
    contents.starts_with(b"!<arch>\n") || contents.starts_with(b"!<thin>\n")
}

/// Each part of a merged object lists the names that it contains, but another part may let the
/// same ones escape.
pub fn forget_containment(merged: &[u8]) -> Result<Vec<u8>> {
    let mut object = Object::parse(merged)?;
    for list in object.sections.iter_mut().filter(|section| section.name == CONTAINED_SECTION) {
        let escapes =
            list.data.split(|&byte| byte == 0).any(|it| it == FIXED_ADDRESS_ESCAPES.as_bytes());
        list.data = if escapes { format!("{FIXED_ADDRESS_ESCAPES}\0").into() } else { vec![0] };
    }
    Ok(object.write()?)
}

/// An object file, or an archive's member.
struct Unit {
    member: Member<'static>,
    /// As messages call it.
    name: String,
    /// Only if it is machine code that this link may change.
    object: Option<Object>,
}

pub struct Input {
    path: PathBuf,
    is_archive: bool,
    units: Vec<Unit>,
}

impl Input {
    pub fn has_bitcode(&self) -> bool {
        self.units.iter().any(|unit| is_bitcode(&unit.member.data))
    }

    fn objects(&self) -> impl Iterator<Item = &Object> {
        self.units.iter().filter_map(|unit| unit.object.as_ref())
    }

    /// Both this and `edit` return whether anything changed.
    fn change(
        &mut self,
        edit: impl Fn(&mut Object, &str) -> Result<bool, memloom_objects::Error> + Sync,
    ) -> Result<bool> {
        let changes = in_parallel(self.units.iter_mut().collect(), |unit| {
            let Some(mut object) = unit.object.take() else { return Ok(false) };
            let rewritten = edit(&mut object, &unit.name)
                .and_then(|has_changed| has_changed.then(|| object.write()).transpose())
                .with_context(|| format!("cannot rewrite {}", unit.name))?;
            Ok(rewritten.map(|bytes| unit.member.data = bytes.into()).is_some())
        })?;
        Ok(changes.contains(&true))
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let members = self.units.iter().map(|unit| &unit.member);
        if !self.is_archive {
            return Ok(members.flat_map(|member| member.data.iter().copied()).collect());
        }
        let borrowed = members.map(|it| Member { name: it.name.clone(), data: (&*it.data).into() });
        Ok(archive::write(&borrowed.collect::<Vec<_>>())?)
    }
}

/// What the rest of the link must know of the inputs' sections.
pub struct Findings {
    /// The names of those that hold code.
    pub code_sections: HashSet<String>,
    /// Some are plain, besides the runtime's.
    pub has_plain_objects: bool,
}

impl Findings {
    pub fn of(inputs: &[Input]) -> Self {
        let sections = || inputs.iter().flat_map(Input::objects).flat_map(|it| &it.sections);
        Self {
            code_sections: sections().filter(|it| it.is_code()).map(|it| it.name.clone()).collect(),
            has_plain_objects: sections()
                .any(|section| section.name.starts_with(symbols::PLAIN_SECTION_PREFIX)),
        }
    }
}

/// Collected in order, so that of several errors the first is the one reported.
fn in_parallel<Item: Send, Output: Send>(
    items: Vec<Item>,
    work: impl Fn(Item) -> Result<Output> + Sync + Send,
) -> Result<Vec<Output>> {
    items.into_par_iter().map(work).collect::<Vec<_>>().into_iter().collect()
}

fn files(arguments: &mut [Argument]) -> impl Iterator<Item = &mut PathBuf> {
    arguments.iter_mut().filter_map(|argument| match argument {
        Argument::File(path) => Some(path),
        Argument::Other(_) => None,
    })
}

impl Preparer<'_> {
    pub fn read_all(&self, arguments: &mut [Argument]) -> Result<Vec<Input>> {
        let reads_library = self.weaves
            && (self.request.uses_gnu_linker
                || self.observer.is_some()
                || self.encoding.is_some_and(Encoding::has_optional_checks));
        let mut seen = HashSet::new();
        let wanted = files(arguments).filter(|path| match path.strip_prefix(self.support) {
            Ok(own) => reads_library && own == runtime::LIBRARY,
            Err(_) => {
                !self.is_library(path)
                    && self.request.codec().is_none_or(|it| !path.starts_with(it))
            }
        });
        let paths = wanted.map(|path| path.clone()).filter(|path| seen.insert(path.clone()));
        in_parallel(paths.collect(), |path| self.read(path))
    }

    pub fn is_64_bit(&self) -> bool {
        self.request.libraries.isa.xlen == Xlen::Rv64
    }

    fn is_library(&self, path: &Path) -> bool {
        let libraries = &self.request.libraries;
        [&libraries.picolibc, &libraries.gcc]
            .iter()
            .any(|directory| path.parent() == Some(directory))
    }

    fn read(&self, path: PathBuf) -> Result<Input> {
        let (contents, shown) = (crate::read(&path)?, self.name_of(&path).display().to_string());
        let is_archive = is_archive(&contents);
        let members = match is_archive {
            true => (archive::read(&contents, &path).with_context(|| shown.clone())?.into_iter())
                .map(|member| Member { name: member.name, data: member.data.into_owned().into() })
                .collect(),
            false => vec![Member { name: String::new(), data: contents.into() }],
        };
        let units = in_parallel(members, |member| {
            let name = if is_archive { format!("{shown}({})", member.name) } else { shown.clone() };
            let is_elf = member.data.starts_with(&object::elf::ELFMAG);
            stamps::check(self.stamp, &member.data, &name)?;
            let may_change = is_elf && (self.weaves || self.is_64_bit());
            let object = match may_change.then(|| Object::parse(&member.data)).transpose() {
                // Few objects need mending, and the linker may well read this one.
                Err(_) if !self.weaves => None,
                parsed => parsed.with_context(|| format!("cannot rewrite {name}"))?,
            };
            Ok(Unit { member, name, object })
        })?;
        Ok(Input { path, is_archive, units })
    }

    /// An object that clang made for this link goes by the name of its source: `STEM-XXXXXX.o`
    /// comes from `STEM.c`.
    fn name_of<'name>(&'name self, path: &'name Path) -> &'name Path {
        let stem = path.file_stem().and_then(|stem| Some(stem.to_str()?.rsplit_once('-')?.0));
        let given = &self.request.given_files;
        let mut sources = given.iter().filter(|file| {
            stem.is_some_and(|stem| file.file_stem().is_some_and(|it| it == stem))
                && file.extension().is_some_and(|kind| kind != "o" && kind != "a")
        });
        match (sources.next(), sources.next()) {
            (Some(source), None) if !given.iter().any(|file| file == path) => source,
            _ => path,
        }
    }

    /// Takes all bitcode out of the link, and puts `objects` where the first of it was.
    pub fn replace_bitcode(
        &self,
        arguments: &mut Vec<Argument>,
        inputs: &mut Vec<Input>,
        objects: Vec<PathBuf>,
    ) -> Result<()> {
        let mut compiled: Vec<Argument> = objects.into_iter().map(Argument::File).collect();
        let added = self.read_all(&mut compiled)?;
        for mut input in inputs.extract_if(.., |input| input.has_bitcode()).collect::<Vec<_>>() {
            let path = input.path.clone();
            let is_this = |it: &Argument| matches!(it, Argument::File(file) if *file == path);
            let position = arguments.iter().position(is_this).unwrap_or(arguments.len());
            arguments.splice(position..position, compiled.drain(..));
            if input.is_archive {
                input.units.retain(|unit| !is_bitcode(&unit.member.data));
                input.path = self.write_copy(&input)?;
                files(arguments)
                    .filter(|it| **it == path)
                    .for_each(|it| it.clone_from(&input.path));
                inputs.push(input);
            } else {
                arguments.retain(|argument| !is_this(argument));
            }
        }
        inputs.extend(added);
        Ok(())
    }

    /// The copy keeps the file's name, which shows in the linker's messages.
    fn write_copy(&self, input: &Input) -> Result<PathBuf> {
        let directory = tempfile::tempdir_in(self.scratch)?.keep();
        let path = directory.join(input.path.file_name().unwrap_or_default());
        crate::write(&path, input.to_bytes()?)?;
        Ok(path)
    }

    /// If no input lets a plain object's address reach an ordinary access: the names that the
    /// link has yet to define, and whose addresses may.
    pub fn prove_containment(&self, inputs: &[Input]) -> Option<HashSet<String>> {
        // The compiler took the objects of these for protected ones, and did not follow them.
        if !self.request.memories.plain_sections.is_empty() {
            return None;
        }
        let uses: Vec<(bool, PlainUses)> = (inputs.par_iter())
            .flat_map(|input| {
                let is_users = !input.path.starts_with(self.support);
                let objects = input.units.par_iter().filter_map(|unit| unit.object.as_ref());
                objects.map(move |object| (is_users, plain_uses(object)))
            })
            .collect();
        let users = || uses.iter().filter(|(is_users, _)| *is_users).map(|(_, uses)| uses);
        let uncontained: HashSet<String> =
            users().flat_map(|uses| uses.uncontained.iter().cloned()).collect();
        let mut defined = uses.iter().flat_map(|(_, uses)| &uses.defined);
        let escapes =
            users().any(|uses| uses.escapes) || defined.any(|name| uncontained.contains(name));
        (!escapes).then_some(uncontained)
    }

    /// A linker makes do without an entry, but then nothing would start the runtime.
    fn check_entry(&self, entry: &str, arguments: &mut [Argument], inputs: &[Input]) -> Result<()> {
        let mut symbols = inputs.iter().flat_map(Input::objects).flat_map(|it| &it.symbols);
        let is_users = symbols.any(|symbol| {
            symbol.name == entry
                && symbol.section.is_some()
                && symbol.bind != object::elf::STB_LOCAL
        });
        let has_start_file = files(arguments).any(|path| self.is_library(path) && is_object(path));
        ensure!(
            is_users || has_start_file && entry == "_start",
            "no object defines the entry `{entry}` as a global symbol, so the runtime cannot start there; name the first instruction that the part runs, with ENTRY in the script or with -e"
        );
        Ok(())
    }

    /// Weaves all machine code that is not woven yet, and mends what lld would refuse. `boot_at` is
    /// the entry, if the runtime is not.
    pub fn weave(
        &self,
        arguments: &mut [Argument],
        inputs: Vec<Input>,
        boot_at: Option<&str>,
        drops_optional_checks: bool,
    ) -> Result<()> {
        if let Some(entry) = boot_at {
            self.check_entry(entry, arguments, &inputs)?;
        }
        let plain = RiscV { isa: self.request.libraries.isa, layout: Layout::Split };
        let stage = |weaving, boot_at| Options {
            target: self.encoding.map_or(&plain, |encoding| &encoding.target),
            weaving,
            custom: &self.custom,
            name: "",
            owner: Owner::Program,
            reserved: RegisterSet(self.request.reserved),
            boot_at,
        };
        let codec = self.encoding.map(|encoding| &encoding.codec);
        let unchecked =
            codec.filter(|_| drops_optional_checks).map(|it| it.without_optional_checks());
        let encoding = (unchecked.as_ref().or(codec))
            .map(|codec| stage(Weaving::Codec { codec, drops_optional_checks }, boot_at));
        let hooks = (self.observer)
            .map(|observer| stage(Weaving::Hooks(observer), boot_at.filter(|_| codec.is_none())));
        let stages: Vec<Options> = hooks.into_iter().chain(encoding).collect();
        self.prepare_libraries(arguments, &stages)?;
        let copies = in_parallel(inputs, |mut input| {
            let owner = self.owner_of(&input.path);
            let has_changed =
                input.change(|object, name| self.weave_object(object, name, owner, &stages))?;
            let copy = has_changed.then(|| self.write_copy(&input)).transpose()?;
            Ok(copy.map(|copy| (input.path, copy)))
        })?;
        let copies: HashMap<_, _> = copies.into_iter().flatten().collect();
        for path in files(arguments) {
            if let Some(copy) = copies.get(path) {
                path.clone_from(copy);
            }
        }
        Ok(())
    }

    pub fn owner_of(&self, path: &Path) -> Owner {
        let mut of_policies = self.request.prepared.iter().flat_map(|prepared| &prepared.objects);
        match () {
            _ if path.starts_with(self.support) => Owner::Support,
            _ if of_policies.any(|object| object == path) => Owner::Policy,
            _ => Owner::Program,
        }
    }

    fn weave_object(
        &self,
        object: &mut Object,
        name: &str,
        owner: Owner,
        stages: &[Options],
    ) -> Result<bool, memloom_objects::Error> {
        let is_library = matches!(owner, Owner::Library);
        let mut has_changed = self.is_64_bit() && is_library && sizes::make_absolute(object);
        for options in stages {
            has_changed |= rewrite(object, &Options { name, owner, ..*options })?;
        }
        has_changed |= self.is_64_bit() && long_frames::mend(object);
        Ok(self.request.uses_gnu_linker && linker::disguise_records(object) || has_changed)
    }

    /// Puts copies from the cache in the place of the prebuilt libraries, woven in these stages.
    pub fn prepare_libraries<'s>(
        &self,
        arguments: &mut [Argument],
        stages: &[Options<'s>],
    ) -> Result<()> {
        let may_change = self.is_64_bit() || !stages.is_empty();
        // One after another: a pool thread that took up a second while it held the lock of the
        // first could deadlock with another link.
        for path in files(arguments).filter(|it| may_change && self.is_library(it)) {
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            // Only a start-up file can hold the entry, so all programs share a copy of an archive.
            let for_library = |options: &Options<'s>| Options {
                boot_at: options.boot_at.filter(|_| is_object(&name)),
                ..*options
            };
            let stages: Vec<Options> = stages.iter().map(for_library).collect();
            let mut key = Key::of_this_build()?.file(path)?;
            for Options { target, weaving, boot_at, reserved, .. } in &stages {
                let woven = match weaving {
                    Weaving::Codec { codec, .. } => serde_json::to_vec(codec)?,
                    // The directory of the task is named after all that the hooks depend on.
                    Weaving::Hooks(observer) => {
                        let task = self.request.prepared.as_ref().map(|it| it.task());
                        serde_json::to_vec(&(task, observer.table_section))?
                    }
                };
                let shape = (target, boot_at, reserved, self.request.uses_gnu_linker);
                key = key.bytes(woven).bytes(serde_json::to_vec(&shape)?);
            }
            let entry = self.cache.entry("library", key, |entry| {
                let mut library = self.read(path.clone())?;
                library.change(|object, name| {
                    self.weave_object(object, name, Owner::Library, &stages)
                })?;
                crate::write(&entry.join(&name), library.to_bytes()?)
            })?;
            *path = entry.join(name);
        }
        Ok(())
    }
}
