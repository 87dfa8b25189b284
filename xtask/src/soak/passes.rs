//! The bridge's examples as a user builds them: by Cargo, as crates of their own outside the repository.

use super::Options;
use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, Tool, repository_root};

const PROGRAM: &str = "int secret; int get(void) { return secret; }";

pub fn run(_: &Memloom, _: &Options) -> Result<()> {
    let (bridge, outside) = (repository_root().join("crates/llvm"), tempfile::tempdir()?);
    let (directory, target) = (outside.path(), outside.path().join("target"));
    for name in ["spills", "scrub"] {
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n[lib]\ncrate-type = [\"cdylib\"]\n\
            [dependencies]\nmemloom-llvm = {{ path = {bridge:?} }}\n"
        );
        let own = directory.join(name);
        std::fs::create_dir_all(own.join("src"))?;
        std::fs::write(own.join("Cargo.toml"), manifest)?;
        std::fs::copy(bridge.join(format!("examples/{name}.rs")), own.join("src/lib.rs"))?;
        let cargo = Tool::new(env!("CARGO")).current_dir(own).env("CARGO_TARGET_DIR", &target);
        cargo.arg("build").succeed()?;
    }
    for architecture in ["riscv32", "x86_64", "aarch64"] {
        let clang = || {
            let clang = Tool::new("clang-22").arg(format!("--target={architecture}"));
            clang.args(["-O2", "-S", "-xc", "-", "-o-"]).stdin(PROGRAM).current_dir(&target)
        };
        let plugins = ["-fpass-plugin=debug/libspills.so", "-fpass-plugin=debug/libscrub.so"];
        let (plain, both) = (clang().succeed()?, clang().args(plugins).succeed()?);
        ensure!(both.stderr == "get: 0 spills, 0 reloads\n", "spills did not run: {both}");
        ensure!(both.stdout.len() > plain.stdout.len(), "scrub did not run: {both}");
    }
    println!("passes: both examples build by themselves, and run together on three targets");
    Ok(())
}
