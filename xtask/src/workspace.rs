//! Cargo and its target directory.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memloom_testkit::{Memloom, repository_root};

#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

pub fn build_memloom(profile: Profile) -> Result<Memloom> {
    let (name, directory) = match profile {
        Profile::Dev => ("dev", "debug"),
        Profile::Release => ("release", "release"),
    };
    let target = target_directory()?;
    // The whole workspace gives the libraries the features that the tests built them with.
    let arguments = ["build", "--workspace", "--profile", name, "--target-dir"];
    run_visibly(cargo().args(arguments).arg(&target))?;
    Ok(Memloom::new(target.join(directory).join("memloom")))
}

pub fn test(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    run_visibly(cargo().args(["test", "--workspace"]).args(arguments))
}

/// An empty directory for a task's files. They stay until its next run, to be looked at.
pub fn fresh_directory(task: &str) -> Result<PathBuf> {
    let directory = target_directory()?.join("xtask").join(task);
    if directory.exists() {
        std::fs::remove_dir_all(&directory)?;
    }
    std::fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Runs a command whose output the user should see as it comes.
pub fn run_visibly(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(repository_root());
    command
}

/// Wherever Cargo has been told to build, this program lies in a profile's directory there.
fn target_directory() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    Ok(program.ancestors().nth(2).context("run this as `cargo xtask`")?.to_owned())
}
