//! Builds a user's plugin on the bridge.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Tool, repository_root};

/// Compiles one file of Rust as a `cdylib` that depends on `memloom-llvm` and `memloom-passes`.
///
/// It takes both from the build that made `memloom`. Cargo would compile the bridge's C++ again for
/// another workspace, which `cargo xtask soak passes` has the time for.
pub fn build_rust_plugin(memloom: &Path, source: &Path, plugin: &Path) -> Result<()> {
    let libraries = memloom.with_file_name("deps");
    let mut rustc = Tool::new(Path::new(env!("CARGO")).with_file_name("rustc"))
        .current_dir(repository_root())
        .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-Cstrip=debuginfo"])
        .arg(format!("-Ldependency={}", libraries.display()));
    for name in ["memloom_llvm", "memloom_passes"] {
        rustc = rustc.arg(format!("--extern={name}={}", newest(&libraries, name)?.display()));
    }
    rustc.arg(source).arg("-o").arg(plugin).succeed().map(drop)
}

/// Builds with other features or of older sources may have left theirs.
fn newest(libraries: &Path, name: &str) -> Result<PathBuf> {
    let start = format!("lib{name}-");
    let is_wanted = |file: &str| file.starts_with(&start) && file.ends_with(".rlib");
    let entries = std::fs::read_dir(libraries)?.flatten();
    let entries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
    let newest = entries.max_by_key(|entry| entry.metadata().and_then(|it| it.modified()).ok());
    Ok(newest.with_context(|| format!("no {name} in {}", libraries.display()))?.path())
}
