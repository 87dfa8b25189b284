//! Checks the link's objects and archives, and puts rewritten copies in the place of some.

use super::Request;
use super::command::Argument;
use crate::cache::{Cache, Key};
use anyhow::{Context, Result, bail};
use memloom_codec::Plan;
use memloom_objects::archive::{self, Member};
use memloom_objects::elf::Object;
use memloom_objects::rewrite::{Options, rewrite};
use memloom_records::{STAMP_SECTION, Stamp};
use memloom_weaver::RegisterSet;
use object::read::elf::ElfFile32;
use object::{LittleEndian, Object as _, ObjectSection};
use rayon::prelude::*;
use std::fmt::Display;
use std::path::{Path, PathBuf};

pub struct Preparer<'a> {
    pub request: &'a Request,
    pub cache: &'a Cache,
    pub plan: Option<&'a Plan>,
    /// A link that yields another object leaves the rewriting to the last one.
    pub weaves: bool,
    /// The directory of memloom's own inputs, which are ready as they are.
    pub support: &'a Path,
    pub scratch: &'a Path,
}

fn is_bitcode(contents: &[u8]) -> bool {
    contents.starts_with(b"BC\xc0\xde") || contents.starts_with(b"\xde\xc0\x17\x0b")
}

fn is_archive(contents: &[u8]) -> bool {
    contents.starts_with(b"!<arch>\n") || contents.starts_with(b"!<thin>\n")
}

/// What has become of a file.
#[derive(Default)]
struct Prepared {
    replacement: Option<Vec<u8>>,
    has_bitcode: bool,
}

impl Preparer<'_> {
    /// Returns whether any input is or holds bitcode.
    pub fn prepare(&self, arguments: &mut [Argument]) -> Result<bool> {
        let files = arguments.iter_mut().filter_map(|argument| match argument {
            Argument::File(path) if !path.starts_with(self.support) => Some(path),
            _ => None,
        });
        let (libraries, others): (Vec<_>, Vec<_>) = files.partition(|path| self.is_library(path));
        // One after another: a pool thread that took up a second while it held the lock of the
        // first could deadlock with another link.
        libraries.into_iter().try_for_each(|path| self.prepare_library(path))?;
        let prepare = |path: &mut PathBuf| {
            let Prepared { replacement, has_bitcode } = self.contents(path, false)?;
            replacement.map(|contents| self.replace(path, &contents)).transpose()?;
            Ok(has_bitcode)
        };
        // Collected in order, so that of several errors the first is the one reported.
        let outcomes: Vec<Result<bool>> = others.into_par_iter().map(prepare).collect();
        outcomes.into_iter().try_fold(false, |any, outcome| Ok(outcome? || any))
    }

    fn is_library(&self, path: &Path) -> bool {
        let libraries = &self.request.libraries;
        [&libraries.picolibc, &libraries.gcc]
            .iter()
            .any(|directory| path.parent() == Some(directory))
    }

    fn prepare_library(&self, path: &mut PathBuf) -> Result<()> {
        if let Some(plan) = self.plan.filter(|_| self.weaves) {
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            let key = Key::of_this_build()?.file(path)?.bytes(serde_json::to_vec(&plan.codec)?);
            let entry = self.cache.entry(
                "library",
                key.bytes(self.request.reserved.to_le_bytes()),
                |entry| {
                    let contents = self
                        .contents(path, true)?
                        .replacement
                        .map_or_else(|| crate::read(path), Ok)?;
                    crate::write(&entry.join(&name), contents)
                },
            )?;
            *path = entry.join(name);
        }
        Ok(())
    }

    /// The copy keeps the file's name, which shows in the linker's messages.
    fn replace(&self, path: &mut PathBuf, contents: &[u8]) -> Result<()> {
        *path =
            tempfile::tempdir_in(self.scratch)?.keep().join(path.file_name().unwrap_or_default());
        crate::write(path, contents)
    }

    fn contents(&self, path: &Path, is_library: bool) -> Result<Prepared> {
        let contents = crate::read(path)?;
        let name = path.display();
        if !is_archive(&contents) {
            return self.object(&contents, &name.to_string(), is_library);
        }
        let mut members = archive::read(&contents, path).with_context(|| name.to_string())?;
        let prepare = |member: &Member| {
            self.object(&member.data, &format!("{name}({})", member.name), is_library)
        };
        let outcomes: Vec<Result<Prepared>> = members.par_iter().map(prepare).collect();
        let (mut has_changed, mut has_bitcode) = (false, false);
        for (member, outcome) in members.iter_mut().zip(outcomes) {
            let prepared = outcome?;
            has_bitcode |= prepared.has_bitcode;
            if let Some(replacement) = prepared.replacement {
                (member.data, has_changed) = (replacement.into(), true);
            }
        }
        Ok(Prepared {
            replacement: has_changed.then(|| archive::write(&members)).transpose()?,
            has_bitcode,
        })
    }

    fn object(&self, contents: &[u8], name: &str, is_library: bool) -> Result<Prepared> {
        if !contents.starts_with(&object::elf::ELFMAG) {
            return Ok(Prepared { replacement: None, has_bitcode: is_bitcode(contents) });
        }
        self.check_stamps(contents, &name)?;
        let Some(plan) = self.plan.filter(|_| self.weaves) else { return Ok(Prepared::default()) };
        let options = Options {
            codec: &plan.codec,
            name,
            is_library,
            reserved: RegisterSet(self.request.reserved),
        };
        let rewritten = Object::parse(contents).and_then(|mut object| {
            rewrite(&mut object, &options)?.then(|| object.write()).transpose()
        });
        Ok(Prepared {
            replacement: rewritten.with_context(|| format!("cannot rewrite {name}"))?,
            has_bitcode: false,
        })
    }

    /// What cannot be read as RV32 has no stamp; the rewriter or the linker will speak of it.
    pub fn check_stamps(&self, elf: &[u8], name: &dyn Display) -> Result<()> {
        let Ok(file) = ElfFile32::<LittleEndian>::parse(elf) else { return Ok(()) };
        for section in file.sections().filter(|section| section.name() == Ok(STAMP_SECTION)) {
            for stamp in Stamp::parse_all(section.data()?).with_context(|| name.to_string())? {
                let built = format!(
                    "{name} has code built with --policy={} --layout={}",
                    stamp.name, stamp.layout
                );
                match self.plan.map(|plan| &plan.stamp) {
                    Some(own) if own.links_with(&stamp) => {}
                    Some(own) if own.name == stamp.name => {
                        bail!("{built}, but the policy has changed since; compile it again")
                    }
                    Some(own) => bail!(
                        "{built}, but this link has --policy={} --layout={}",
                        own.name,
                        own.layout
                    ),
                    None => {
                        bail!("{built}, but this link has no policy; add --policy={}", stamp.name)
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes all bitcode out of the link, and puts `objects` where the first of it was.
    pub fn replace_bitcode(
        &self,
        arguments: &mut Vec<Argument>,
        objects: Vec<PathBuf>,
    ) -> Result<()> {
        let mut compiled: Vec<Argument> = objects.into_iter().map(Argument::File).collect();
        self.prepare(&mut compiled)?;
        for mut argument in std::mem::take(arguments) {
            if let Argument::File(path) = &mut argument
                && !path.starts_with(&self.cache.root)
            {
                let contents = crate::read(path)?;
                if is_bitcode(&contents) {
                    arguments.append(&mut compiled);
                    continue;
                } else if is_archive(&contents) {
                    let mut members = archive::read(&contents, path)?;
                    if members.extract_if(.., |member| is_bitcode(&member.data)).count() > 0 {
                        arguments.append(&mut compiled);
                        self.replace(path, &archive::write(&members)?)?;
                    }
                }
            }
            arguments.push(argument);
        }
        Ok(())
    }
}
