//! Installs the last commit in each way, deletes all that it came from, and uses it.
//!
//! The commands are those of `docs/install.md`. They get `--debug`, which saves most of the time.

use std::path::Path;

use anyhow::{Result, ensure};
use memloom_testkit::{Memloom, Tool, repository_root};

use super::Options;
use crate::workspace::fresh_directory;

const FROM_CHECKOUT: &str = "cargo install --locked --path crates/memloom";
const FROM_GIT: &str = r#"cargo install --locked --git "$URL" memloom"#;
const CONDA: &str = r#"micromamba create -y -p "$LLVM" -c conda-forge llvmdev=22 clang=22 lld=22"#;
const CHOOSE_CONDA: &str = r#"export MEMLOOM_LLVM_CONFIG="$LLVM/bin/llvm-config""#;
/// The patches stand in for a registry.
const FROM_PACKAGES: &str = r#"
cargo package --workspace --exclude xtask --exclude memloom-testkit --no-verify --target-dir "$PACKAGES"
cd "$PACKAGES"
for package in package/*.crate; do tar -xf "$package"; done
for package in memloom-[a-z]*; do
  set -- "$@" --config "patch.crates-io.${package%-*}.path='$PWD/$package'"
done
cargo install "$@" --path memloom-[0-9]*"#;
const WITH_ANOTHER_LLVM: &str = r#"
printf '#!/bin/sh\necho 21.1.0\n' > ../llvm-config
chmod +x ../llvm-config
MEMLOOM_LLVM_CONFIG="$PWD/../llvm-config" "#;

/// It needs the plugin, the header, the runtime, a shipped policy and one of the user's.
const USE: &str = r#"
cat > count.c <<'END'
#include <memloom.h>
unsigned stores;
void ml_on_store(const void *address, size_t size, uint64_t value, const ml_site *site) { stores++; }
END
cat > app.cpp <<'END'
#include <stdio.h>
extern unsigned stores;
int main() { int *cell = new int(6); printf("%d %d\n", *cell * 7, stores > 0); }
END
memloom setup >&2
memloom-cc --policy=an --policy=count.c -c app.cpp
memloom-c++ --policy=an --policy=count.c app.o -o app.elf
memloom audit app.elf >&2
memloom run app.elf
"#;

/// Cargo gets a home of its own, so that its copy of a git repository can be deleted too.
fn make_home(home: &Path) -> Result<()> {
    let users = std::env::var_os("CARGO_HOME").map(Into::into);
    let users = users.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cargo"));
    std::fs::create_dir(home)?;
    for name in ["registry", "config.toml"].into_iter().filter(|name| users.join(name).exists()) {
        std::os::unix::fs::symlink(users.join(name), home.join(name))?;
    }
    Ok(())
}

pub fn run(_: &Memloom, _: &Options) -> Result<()> {
    let directory = fresh_directory("soak/install")?;
    let place = |name: &str| directory.join(name);
    // It outlives the run, to keep the dependencies.
    let target = directory.with_file_name("install-target");
    // Cargo refuses to build a package below another workspace.
    let packages = tempfile::tempdir()?;
    make_home(&place("home"))?;
    Tool::new("git")
        .args(["clone", "--quiet"])
        .arg(repository_root())
        .arg(place("checkout"))
        .succeed()?;
    let shell = |root: &str, script: &str| {
        let tool = Tool::new("sh").args(["-ec", script]).current_dir(place("checkout"));
        tool.env("CARGO_HOME", place("home"))
            .env("CARGO_INSTALL_ROOT", place(root))
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("URL", format!("file://{}", place("checkout").display()))
            .env("PACKAGES", packages.path())
            .env("LLVM", place("conda"))
    };

    let has_conda = Tool::new("micromamba").arg("--version").succeed().is_ok();
    let llvm = if has_conda { format!("{CONDA}\n{CHOOSE_CONDA}") } else { String::new() };
    let routes = [
        ("path", FROM_CHECKOUT.to_owned()),
        ("git", FROM_GIT.to_owned()),
        ("package", llvm + FROM_PACKAGES),
    ];
    for (root, command) in &routes {
        shell(root, &format!("{command} --debug")).succeed()?;
    }
    let refusal = shell("refused", &format!("{WITH_ANOTHER_LLVM}{FROM_CHECKOUT} --debug")).run()?;
    let is_clear =
        ["LLVM 22", "llvm-config is version 21.1.0"].iter().all(|it| refusal.stderr.contains(it));
    ensure!(!refusal.succeeded() && is_clear, "expected a word on the version, but {refusal}");

    packages.close()?;
    ["checkout", "home"].into_iter().try_for_each(|name| std::fs::remove_dir_all(place(name)))?;
    std::fs::rename(&target, place("hidden"))?;
    let outcome = routes.iter().try_for_each(|(root, _)| {
        let memloom = Memloom::new(place(root).join("bin/memloom"));
        let output = memloom.shell(USE).current_dir(place(root)).succeed()?;
        let uses_conda = output.stderr.contains(&*place("conda/bin/clang").to_string_lossy());
        ensure!(
            output.stdout == "42 1\n" && uses_conda == (has_conda && *root == "package"),
            "{output}"
        );
        println!(
            "install: by {root}{}: passed",
            if uses_conda { ", on conda-forge's LLVM" } else { "" }
        );
        Ok(())
    });
    std::fs::rename(place("hidden"), &target)?;
    if !has_conda {
        println!("install: conda-forge's LLVM was not tried, for lack of micromamba");
    }
    outcome
}
