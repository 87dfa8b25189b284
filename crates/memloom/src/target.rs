//! What a build is for: bare-metal RISC-V, or Linux.

use crate::architecture::{Architecture, Libraries};
use crate::arguments::Invocation;
use crate::cache::{Cache, Key};
use crate::runtime;
use crate::tools::{self, joined};
use anyhow::{Context, Result};
use memloom_plan::Platform;
use memloom_riscv::Isa;
use std::ffi::OsString;
use std::process::Command;

pub struct Target {
    /// What makes clang compile for it.
    pub arguments: Vec<String>,
    pub system: System,
}

pub enum System {
    Bare(Box<(Architecture, Libraries)>),
    Linux(Platform),
}

impl Target {
    /// `None` for a target on which no policy works.
    pub fn of(invocation: &Invocation) -> Result<Option<Self>> {
        let fixed = (0..32).filter(|number| invocation.reserved & 1 << number != 0);
        let mut arguments: Vec<String> = fixed.map(|number| format!("-ffixed-x{number}")).collect();
        if let Some(architecture) = Architecture::of(invocation)? {
            let Architecture { target, march, mabi, .. } = &architecture;
            anyhow::ensure!(
                !(invocation.saves_through_library && mabi.ends_with('e')),
                "-msave-restore does not work with {mabi}: clang and libgcc disagree on the size of a frame there"
            );
            arguments.extend([
                format!("--target={target}"),
                format!("-march={march}"),
                format!("-mabi={mabi}"),
                // There is no dynamic linker to find thread-local data, even under -fPIC.
                "-ftls-model=local-exec".to_owned(),
            ]);
            arguments.extend(architecture.is_64_bit().then(|| "-mcmodel=medany".to_owned()));
            let libraries = architecture.libraries()?;
            return Ok(Some(Self {
                arguments,
                system: System::Bare((architecture, libraries).into()),
            }));
        }
        let triple = invocation.target.as_deref().unwrap_or_default();
        let parts: Vec<&str> = triple.split('-').collect();
        let platform = match parts[0] {
            _ if !parts.contains(&"linux") || triple.ends_with("32") => return Ok(None),
            "x86_64" | "amd64" => Platform::LinuxX86_64,
            "aarch64" | "arm64" => Platform::LinuxAArch64,
            _ => return Ok(None),
        };
        arguments.push(format!("--target={triple}"));
        Ok(Some(Self { arguments, system: System::Linux(platform) }))
    }

    /// For a build with a policy.
    pub fn supported(invocation: &Invocation) -> Result<Self> {
        Self::of(invocation)?.with_context(|| {
            format!(
                "policies do not work on {}, only on riscv32-unknown-elf, riscv64-unknown-elf, x86_64-linux-gnu and aarch64-linux-gnu",
                invocation.target.as_deref().unwrap_or_default()
            )
        })
    }

    pub fn platform(&self) -> Platform {
        match &self.system {
            System::Bare(bare) => {
                Platform::BareRiscV(Isa::of(bare.1.isa.xlen, Some(&bare.0.march)))
            }
            System::Linux(platform) => *platform,
        }
    }

    /// All that code compiled by [`Self::clang`] depends on, but for its source.
    pub fn key(&self) -> Result<Key> {
        let key = match &self.system {
            System::Bare(bare) => runtime::key(&bare.1)?,
            System::Linux(_) => Key::of_this_build()?.file(&tools::CLANG.path()?)?,
        };
        Ok(key.bytes(self.arguments.join(" ")))
    }

    pub fn headers(&self) -> Result<Option<OsString>> {
        let has_picolibc = matches!(self.system, System::Bare(_));
        has_picolibc
            .then(|| Ok(joined("-isystem", &tools::picolibc()?.join("include"))))
            .transpose()
    }

    /// clang, set up for a policy and for what else joins the program.
    pub fn clang(&self, cache: &Cache) -> Result<Command> {
        let mut clang = tools::CLANG.command()?;
        clang
            .args(&self.arguments)
            .args(["-O2", "-ffunction-sections", "-fdata-sections", "-Wall", "-Qunused-arguments"])
            .args(matches!(self.system, System::Linux(_)).then_some("-fPIC"))
            // GNU ld 2.40 crashes on the relocations in clang's DWARF 5.
            .arg("-fdebug-default-version=4")
            // What is cached serves builds in any directory.
            .arg("-ffile-compilation-dir=.")
            .args(runtime::header_arguments(cache)?)
            .args(self.headers()?);
        Ok(clang)
    }
}
