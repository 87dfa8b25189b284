//! Finds a policy, and has the plugin survey it, once.

use crate::cache::Cache;
use crate::target::Target;
use crate::{Reported, plan, tools};
use anyhow::{Context, Result, bail, ensure};
use memloom_plan::{Policy, Task};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// The files of `policies/`, by name.
const SHIPPED: crate::runtime::Files = include!(concat!(env!("OUT_DIR"), "/policies.rs"));

pub struct Source {
    pub name: String,
    /// `None` for a shipped one.
    path: Option<PathBuf>,
    /// All that the compiled policy depends on.
    pub text: Vec<u8>,
}

impl Source {
    /// From a shipped policy's name, or a file's.
    pub fn find(cache: &Cache, target: &Target, policy: &OsStr) -> Result<Self> {
        let name = policy.to_string_lossy().into_owned();
        match SHIPPED.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => Ok(Self { name, path: None, text: text.as_bytes().to_vec() }),
            None if Path::new(policy).is_file() => {
                let text = contents(cache, target, Path::new(policy))?;
                Ok(Self { name, path: Some(policy.into()), text })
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

    /// The file to compile. A shipped policy is written to the directory.
    pub fn file(&self, directory: &Path) -> Result<PathBuf> {
        let Some(path) = &self.path else {
            let path = directory.join("policies").join(&self.name).with_extension("c");
            return crate::write(&path, &self.text).map(|()| path);
        };
        Ok(path.clone())
    }

    pub fn survey(&self, cache: &Cache, target: &Target) -> Result<Policy> {
        let file_name = Path::new(&self.name).file_name().unwrap_or_default();
        let key = target.key()?.bytes(file_name.as_encoded_bytes()).bytes(&self.text);
        let directory = cache.entry("policy", key, |entry| {
            let prefix = format!("__ml_{}_", &blake3::hash(&self.text).to_hex()[..12]);
            let task =
                Task::Survey { directory: entry.into(), prefix, platform: target.platform() };
            let mut clang = target.clang(cache)?;
            tools::load_plugin(&mut clang, &plan::store(entry, &task)?)?;
            clang.args(["-D__ML_POLICY", "-g", "-Werror=return-type", "-S", "-o", "/dev/null"]);
            // A shipped policy's lines go by its name, and not by its place in the cache.
            clang.arg(tools::joined("-ffile-prefix-map=", &entry.join("policies/=")));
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

/// Most policies include only system headers, and then their own text saves running the
/// preprocessor for every file of a build.
fn contents(cache: &Cache, target: &Target, policy: &Path) -> Result<Vec<u8>> {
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
        return Ok(text);
    }
    // Without line markers, which would tell apart two spellings of its path.
    let mut clang = target.clang(cache)?;
    clang.args(["-D__ML_POLICY", "-E", "-P", "-x", "c"]).arg(policy);
    let output = clang.stderr(Stdio::inherit()).output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(Reported(1).into()) }
}
