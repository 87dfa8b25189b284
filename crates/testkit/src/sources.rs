//! Finds the C sources in the crates that `Cargo.toml` pins.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use crate::{Tool, repository_root};

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
}

/// Where Cargo has unpacked a package. The first call downloads those that are missing.
pub fn package_directory(name: &str) -> Result<&'static Path> {
    static METADATA: OnceLock<Result<Metadata>> = OnceLock::new();
    let metadata = METADATA.get_or_init(read_metadata).as_ref();
    let packages = &metadata.map_err(|error| anyhow!("{error:#}"))?.packages;
    let package = packages.iter().find(|package| package.name == name);
    package
        .and_then(|package| package.manifest_path.parent())
        .with_context(|| format!("the test kit does not depend on `{name}`"))
}

fn read_metadata() -> Result<Metadata> {
    let cargo = Tool::new(env!("CARGO")).current_dir(repository_root());
    let output = cargo.args(["metadata", "--format-version=1"]).succeed()?;
    Ok(serde_json::from_str(&output.stdout)?)
}

/// The C files directly in `directory`, in the order of their names.
pub fn c_files_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(directory);
    let mut files = Vec::new();
    for entry in entries.with_context(|| format!("cannot list {}", directory.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "c") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
