//! Finds a policy, and has the plugin survey it, once.

use crate::cache::Cache;
use crate::target::Target;
use crate::{Reported, dependencies, plan, runtime, tools};
use anyhow::{Context, Result, bail, ensure};
use memloom_plan::{Policy, Task};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// The files of `policies/`, by name.
pub const SHIPPED: runtime::Files = include!(concat!(env!("OUT_DIR"), "/policies.rs"));

pub struct Source {
    pub name: String,
    /// `None` for a shipped one.
    path: Option<PathBuf>,
    /// All that the compiled policy depends on.
    pub text: Vec<u8>,
    /// The user's files that the text comes from.
    pub files: Vec<PathBuf>,
    prefix_maps: Vec<String>,
}

impl Source {
    /// From a shipped policy's name, or a file's.
    pub fn find(
        cache: &Cache,
        target: &Target,
        policy: &OsStr,
        prefix_maps: &[String],
    ) -> Result<Self> {
        let name = policy.to_string_lossy().into_owned();
        match SHIPPED.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => {
                let (text, files) = (text.as_bytes().to_vec(), Vec::new());
                Ok(Self { name, path: None, text, files, prefix_maps: Vec::new() })
            }
            None if Path::new(policy).is_file() => {
                let (text, files) = contents(cache, target, Path::new(policy))?;
                // The name ends up in the program. As in clang, the last map that fits counts.
                let mut maps = prefix_maps.iter().rev().filter_map(|map| map.split_once('='));
                let mapped =
                    maps.find_map(|(old, new)| Some([new, name.strip_prefix(old)?].concat()));
                let (path, prefix_maps) = (Some(policy.into()), prefix_maps.to_vec());
                Ok(Self { name: mapped.unwrap_or(name), path, text, files, prefix_maps })
            }
            None => {
                let names: Vec<&str> = SHIPPED.iter().map(|(name, _)| *name).collect();
                bail!(
                    "the policy `{name}` is neither a file nor one that memloom ships ({})",
                    names.join(", ")
                )
            }
        }
    }

    /// A file to compile or to `-include`. It may be written to the directory.
    pub fn file(&self, directory: &Path) -> Result<PathBuf> {
        let (name, text) = match &self.path {
            None => (&*self.name, self.text.clone()),
            // `-include` puts its file between quotes, in which nothing can be escaped.
            Some(path) if path.as_os_str().as_encoded_bytes().contains(&b'"') => {
                let path = std::path::absolute(path)?.into_os_string().into_encoded_bytes();
                ("quoted", [&b"#include <"[..], &path, b">\n"].concat())
            }
            Some(path) => return Ok(path.clone()),
        };
        let path = directory.join("policies").join(name).with_extension("c");
        crate::write(&path, text).map(|()| path)
    }

    pub fn survey(&self, cache: &Cache, target: &Target) -> Result<Policy> {
        let mut key = target.key()?.bytes(&self.name).bytes(&self.text);
        // Preprocessed text has lost the lines that debug information names.
        for file in &self.files {
            key = key.bytes(crate::read(file)?);
        }
        let directory = cache.entry("policy", key, |entry| {
            let prefix = format!("__ml_{}_", &blake3::hash(&self.text).to_hex()[..12]);
            let task =
                Task::Survey { directory: entry.into(), prefix, platform: target.platform() };
            let mut clang = target.clang(cache)?;
            tools::load_plugin(&mut clang, &plan::store(entry, &task)?)?;
            clang.args(["-D__ML_POLICY", "-g", "-Werror=return-type", "-S", "-o", "/dev/null"]);
            // A shipped policy's lines go by its name, and not by its place in the cache.
            clang.arg(tools::joined("-ffile-prefix-map=", &entry.join("policies/=")));
            clang.args(self.prefix_maps.iter().map(|map| format!("-ffile-prefix-map={map}")));
            // Once more, since the last map counts, and the user's may cover the cache.
            clang.args(runtime::header_arguments(cache)?);
            tools::run(clang.args(["-x", "c"]).arg(self.file(entry)?))
        })?;
        let survey = directory.join(Policy::SURVEY);
        let policy: Policy = serde_json::from_slice(&crate::read(&survey)?)
            .with_context(|| format!("{} is damaged", survey.display()))?;
        ensure!(
            policy.has_codec() || policy.has_more_than_codec(),
            "policy {}: it defines no codec, hook or context, and declares nothing",
            self.name
        );
        Ok(Policy { name: self.name.clone(), directory, ..policy })
    }
}

/// Returns the text and its files. Most policies include only system headers,
/// and then their own text saves running the preprocessor for every file of a build.
fn contents(cache: &Cache, target: &Target, policy: &Path) -> Result<(Vec<u8>, Vec<PathBuf>)> {
    let text = crate::read(policy)?;
    let reads_files = String::from_utf8_lossy(&text).lines().any(|line| {
        let system = [
            "memloom",
            "inttypes",
            "limits",
            "stdatomic",
            "stdbool",
            "stddef",
            "stdint",
            "stdio",
            "stdlib",
            "string",
        ];
        let is_system = system.iter().any(|name| line.trim() == format!("#include <{name}.h>"));
        !is_system && ["include", "import", "embed"].iter().any(|word| line.contains(word))
    });
    if !reads_files {
        return Ok((text, vec![policy.to_owned()]));
    }
    // Without line markers, which would tell apart two spellings of its path.
    let mut clang = target.clang(cache)?;
    let rule = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    clang.args(["-MMD", "-MT", "policy", "-MF"]).arg(rule.path());
    clang.args(["-D__ML_POLICY", "-E", "-P", "-x", "c"]).arg(policy);
    let output = clang.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), Reported(1));
    Ok((output.stdout, dependencies::prerequisites(&crate::read(rule.path())?)))
}
