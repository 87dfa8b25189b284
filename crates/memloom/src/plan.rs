//! Combines the policies of a build into one task for the plugin, and into what the link adds.

use crate::arguments::Invocation;
use crate::cache::Cache;
use crate::features::Additions;
use crate::policy::Source;
use crate::target::{System, Target};
use crate::{codec, tools};
use anyhow::{Context, Result, bail, ensure};
use memloom_codec::{Encoding, Settings};
use memloom_plan::{Plan, Policy, Task};
use memloom_records::{Layout, Stamp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const TASK: &str = "task.json";

/// A build under a policy.
#[derive(Serialize, Deserialize)]
pub struct Prepared {
    /// Where the task and the objects are.
    directory: PathBuf,
    /// The directory of the compiled codec.
    pub codec: Option<PathBuf>,
    /// The policies, and the runtime that their features need.
    pub objects: Vec<PathBuf>,
    /// The user's policies, and the headers that they include.
    pub policy_files: Vec<PathBuf>,
    pub for_clang: Vec<String>,
    pub for_linker: Vec<String>,
    pub reserved: u32,
    /// Sites and messages need source lines, so those stay even without `-g`.
    pub needs_lines: bool,
}

/// Returns the file.
pub fn store(directory: &Path, task: &Task) -> Result<PathBuf> {
    let file = directory.join(TASK);
    crate::write(&file, serde_json::to_vec(task)?).map(|()| file)
}

fn read(directory: &Path) -> Result<Plan> {
    let file = directory.join(TASK);
    match serde_json::from_slice(&crate::read(&file)?) {
        Ok(Task::Compile(plan)) => Ok(*plan),
        _ => bail!("{} is damaged", file.display()),
    }
}

impl Prepared {
    /// `None` for the plain build.
    pub fn of(invocation: &Invocation, target: &Target, cache: &Cache) -> Result<Option<Self>> {
        let mut plan = Plan::new(target.platform(), None);
        let mut policies: Vec<(Source, Policy)> = Vec::new();
        let mut policy_files = Vec::new();
        for name in &invocation.policies {
            let source = Source::find(cache, target, name, &invocation.prefix_maps)?;
            policy_files.extend_from_slice(&source.files);
            // One file may be named in two ways.
            if policies.iter().all(|(other, _)| other.text != source.text) {
                let policy = source.survey(cache, target)?;
                policies.push((source, policy));
            }
        }
        let codec = compile_codec(invocation, target, cache, &policies)?;
        if let Some(directory) = &codec {
            plan.encoding = read(directory)?.encoding;
            plan.encoding.iter().try_for_each(|encoding| check_alignment(invocation, encoding))?;
        }
        let names: Vec<String> = policies.iter().map(|(source, _)| source.name.clone()).collect();
        let others = policies.into_iter().map(|(_, policy)| policy);
        plan.policies = others.filter(Policy::has_more_than_codec).collect();
        let mut additions = invocation.features.plan(&mut plan)?;
        if codec.is_some() {
            // The audit learns the layout from a stamp, which only what the plugin compiles has.
            additions.sources.push(("stamp.c".to_owned(), String::new()));
        }
        if let (Some(_), System::Bare(bare)) = (plan.machine_hooks(), &target.system) {
            bare.0.check_can_be_woven("--hook-level=machine")?;
            ensure!(
                !(invocation.shares_routines && codec.is_some()),
                "--weave=shared cannot be combined with --hook-level=machine"
            );
        }
        if names.is_empty() && !plan.has_features() && !plan.is_tuned {
            return Ok(None);
        }
        plan.stamp = (!names.is_empty()).then(|| stamp(&plan, &additions, &names));

        let needs_lines = plan.has_features();
        let policies: Vec<PathBuf> =
            plan.policies.iter().map(|it| it.directory.join(Policy::DEFINITIONS)).collect();
        let object = |directory: &Path, index: usize| directory.join(format!("policy-{index}.o"));
        let task = Task::Compile(plan.into());
        let key = target.key()?.bytes(serde_json::to_vec(&(&task, &additions))?);
        let directory = cache.entry("plan", key, |entry| {
            let task = store(entry, &task)?;
            let mut sources = policies.clone();
            for (name, text) in &additions.sources {
                // By a name that does not lead into the cache, for the program may hold it.
                sources.push(name.into());
                crate::write(&entry.join(name), text)?;
            }
            sources.par_iter().enumerate().try_for_each(|(index, source)| {
                let mut clang = target.clang(cache)?;
                tools::load_plugin(&mut clang, &task)?;
                clang
                    .current_dir(entry)
                    .args(&additions.for_clang)
                    .args(["-Wextra", "-c"])
                    .arg(source);
                clang.args(std::env::var_os("MEMLOOM_WERROR").map(|_| "-Werror"));
                tools::run(clang.arg("-o").arg(object(entry, index)))
            })
        })?;
        let count = policies.len() + additions.sources.len();
        let objects = (0..count).map(|index| object(&directory, index)).collect();
        let Additions { for_clang, for_linker, reserved, .. } = additions;
        Ok(Some(Self {
            directory,
            codec,
            objects,
            policy_files,
            for_clang,
            for_linker,
            reserved,
            needs_lines,
        }))
    }

    pub fn task(&self) -> PathBuf {
        self.directory.join(TASK)
    }

    pub fn plan(&self) -> Result<Plan> {
        read(&self.directory)
    }
}

fn compile_codec(
    invocation: &Invocation,
    target: &Target,
    cache: &Cache,
    policies: &[(Source, Policy)],
) -> Result<Option<PathBuf>> {
    let mut codecs = policies.iter().filter(|(_, policy)| policy.has_codec());
    let Some((source, policy)) = codecs.next() else { return Ok(None) };
    if let Some((second, _)) = codecs.next() {
        bail!(
            "the policies {} and {} cannot be combined: a program has one codec",
            source.name,
            second.name
        );
    }
    let System::Bare(bare) = &target.system else {
        bail!(
            "encoded memory does not support {} yet, only riscv32-unknown-elf and riscv64-unknown-elf",
            invocation.target.as_deref().context("no target")?
        );
    };
    bare.0.check_can_be_woven("encoded memory")?;
    let settings = Settings {
        layout: invocation.layout,
        plain_constants: invocation.plain_constants,
        shares_routines: invocation.shares_routines,
        checks_everything: !invocation.memories.plain_regions.is_empty(),
    };
    codec::compile(cache, &bare.1, (source, policy), settings).map(Some)
}

fn check_alignment(invocation: &Invocation, encoding: &Encoding) -> Result<()> {
    ensure!(
        !invocation.allows_misaligned || invocation.layout != Layout::Interleaved,
        "the interleaved layout needs aligned accesses: remove -mno-strict-align, or use --layout=split"
    );
    ensure!(
        !invocation.allows_misaligned || encoding.is_bytewise,
        "a whole-word codec needs aligned accesses: remove -mno-strict-align, or use a codec with ML_BYTEWISE"
    );
    Ok(())
}

fn stamp(plan: &Plan, additions: &Additions, names: &[String]) -> Stamp {
    let encoding = plan.encoding.as_ref();
    let mut prefixes: Vec<&str> = plan.policies.iter().map(|policy| &*policy.prefix).collect();
    prefixes.sort_unstable();
    let rest = prefixes.concat() + &additions.convention;
    let rest = (!rest.is_empty()).then(|| blake3::hash(rest.as_bytes()).to_hex()[..16].to_owned());
    let layout = encoding.map_or(Stamp::NOT_ENCODED, |encoding| encoding.settings.layout.name());
    Stamp {
        fingerprint: encoding.map(|it| it.fingerprint.clone()).into_iter().chain(rest).collect(),
        layout: layout.to_owned(),
        name: names.join(" --policy="),
    }
}
