//! The RISC-V variant that a build is for, and the prebuilt libraries that suit it.

use crate::arguments::Invocation;
use crate::tools;
use anyhow::{Context, Result, bail};
use memloom_riscv::{Isa, Xlen};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// What encoded memory can weave. Some of the names are parts or sums of others, or add no
/// instruction of their own.
const SUPPORTED: [&str; 23] = [
    "i", "e", "m", "a", "f", "d", "c", "b", "zba", "zbb", "zbs", "zca", "zcb", "zcd", "zcf",
    "zcmp", "zicsr", "zifencei", "zmmul", "zaamo", "zalrsc", "zicntr", "zihpm",
];
/// The variant whose libraries lie at the top of their directories.
const TOP_LEVEL: (&str, &str) = ("rv64imafdc", "lp64d");

pub struct Architecture {
    pub target: String,
    pub march: String,
    pub mabi: String,
    width: String,
    extensions: BTreeSet<String>,
}

/// One variant of the prebuilt libraries.
#[derive(Clone, Serialize, Deserialize)]
pub struct Libraries {
    pub march: String,
    pub mabi: String,
    pub isa: Isa,
    pub picolibc: PathBuf,
    pub gcc: PathBuf,
}

/// Of an ISA string such as `rv32imac_zba1p0`: the width, and the extensions without versions.
fn parse(march: &str) -> Option<(String, BTreeSet<String>)> {
    let (width, rest) = march.strip_prefix("rv")?.split_at_checked(2)?;
    let mut extensions = BTreeSet::new();
    for part in rest.split('_') {
        let (letters, long) = part.split_at(part.find(['z', 'x', 's']).unwrap_or(part.len()));
        let mut previous = ' ';
        for letter in letters.chars() {
            let is_version = letter.is_ascii_digit() || letter == 'p' && previous.is_ascii_digit();
            let names = if letter == 'g' { "imafd".to_owned() } else { letter.to_string() };
            extensions.extend(names.chars().filter(|_| !is_version).map(String::from));
            previous = letter;
        }
        let digit = |each: char| each.is_ascii_digit();
        let unnumbered = long.trim_end_matches(digit);
        let major = unnumbered.strip_suffix('p').filter(|rest| rest.ends_with(digit));
        let name = major.map_or(unnumbered, |rest| rest.trim_end_matches(digit));
        extensions.extend((!name.is_empty()).then(|| name.to_owned()));
    }
    // Zca is all that the libraries use of C, unless they have floating point.
    if extensions.contains("zca") && !extensions.contains("f") {
        extensions.insert("c".to_owned());
    }
    Some((width.to_owned(), extensions))
}

impl Architecture {
    /// `None` for a target that is not bare-metal RISC-V.
    pub fn of(invocation: &Invocation) -> Result<Option<Self>> {
        let target = invocation.target.as_deref().unwrap_or("riscv32-unknown-elf");
        let mut parts = target.split('-');
        let width = parts.next().and_then(|name| name.strip_prefix("riscv"));
        let Some(width @ ("32" | "64")) =
            width.filter(|_| parts.all(|part| ["unknown", "none", "elf"].contains(&part)))
        else {
            return Ok(None);
        };
        let march = match (&invocation.march, &invocation.mcpu) {
            (Some(march), _) if march.starts_with("rv32") || march.starts_with("rv64") => {
                march.clone()
            }
            (Some(profile), _) => ask_clang(target, &format!("-march={profile}"))?,
            (None, Some(cpu)) => ask_clang(target, &format!("-mcpu={cpu}"))?,
            (None, None) => format!("rv{width}imac"),
        };
        let (width, extensions) =
            parse(&march).with_context(|| format!("cannot read -march={march}"))?;
        let suffix = ["e", "d", "f"].into_iter().find(|&letter| extensions.contains(letter));
        let model = if width == "32" { "ilp32" } else { "lp64" };
        let mabi =
            invocation.mabi.clone().unwrap_or_else(|| format!("{model}{}", suffix.unwrap_or("")));
        Ok(Some(Self { target: target.to_owned(), march, mabi, width, extensions }))
    }

    pub fn is_64_bit(&self) -> bool {
        self.width == "64"
    }

    pub fn check_can_be_woven(&self, feature: &str) -> Result<()> {
        let march = &self.march;
        let mut unsupported =
            self.extensions.iter().filter(|name| !SUPPORTED.contains(&name.as_str()));
        if let Some(name) = unsupported.clone().find(|name| *name == "v" || name.starts_with("zve"))
        {
            bail!(
                "{feature} does not support vector memory instructions; use -march without `{name}`, in place of {march}"
            );
        }
        if let Some(name) = unsupported.next() {
            bail!(
                "{feature} does not support the extension `{name}` yet; use -march without it, in place of {march}"
            );
        }
        Ok(())
    }

    /// The variant that uses the most of these extensions, and no others.
    pub fn libraries(&self) -> Result<Libraries> {
        let (picolibc, gcc) = (tools::picolibc()?.join("lib/release"), tools::gcc()?);
        let entries = std::fs::read_dir(&picolibc).into_iter().flatten().flatten();
        let nested =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).map(|march| {
                let directory = PathBuf::from(&march).join(&self.mabi);
                (march, directory)
            });
        let top_level =
            (self.mabi == TOP_LEVEL.1).then(|| (TOP_LEVEL.0.to_owned(), PathBuf::new()));
        let suitable = nested.chain(top_level).filter(|(march, directory)| {
            parse(march).is_some_and(|(width, used)| {
                width == self.width && used.is_subset(&self.extensions)
            }) && picolibc.join(directory).is_dir()
        });
        let (march, directory) = suitable
            .max_by_key(|(march, _)| (march.contains('m'), march.len(), march.clone()))
            .with_context(|| {
                format!("picolibc has no build for -march={} -mabi={}", self.march, self.mabi)
            })?;
        let xlen = if self.is_64_bit() { Xlen::Rv64 } else { Xlen::Rv32 };
        Ok(Libraries {
            isa: Isa::of(xlen, Some(&march)),
            march,
            mabi: self.mabi.clone(),
            picolibc: picolibc.join(&directory),
            gcc: gcc.join(directory),
        })
    }
}

fn ask_clang(target: &str, option: &str) -> Result<String> {
    let mut clang = tools::CLANG.command()?;
    let output = clang
        .args([&format!("--target={target}"), option, "--print-enabled-extensions"])
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let march = text.lines().find_map(|line| line.strip_prefix("ISA String: ")).map(str::to_owned);
    march.with_context(|| format!("clang does not know {option} for {target}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn isa_strings_lose_their_versions() {
        let (width, extensions) = super::parse("rv32i2p1_m2p0czba_zve32x1p0_zihintpause").unwrap();
        assert_eq!(width, "32");
        assert_eq!(Vec::from_iter(extensions), ["c", "i", "m", "zba", "zihintpause", "zve32x"]);
    }
}
