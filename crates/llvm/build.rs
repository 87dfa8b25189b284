//! Compiles the C++ half of the bridge against the headers of LLVM 22.

use std::path::{Path, PathBuf};
use std::process::Command;

const VARIABLE: &str = "MEMLOOM_LLVM_CONFIG";

fn ask(config: &Path, flag: &str) -> Option<String> {
    let output = Command::new(config).arg(flag).output().ok().filter(|it| it.status.success())?;
    String::from_utf8(output.stdout).ok().map(|text| text.trim().to_owned())
}

/// Debian numbers its `llvm-config`; conda-forge and builds from source do not.
fn candidates() -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        return vec![chosen.into()];
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = |directory: PathBuf| ["llvm-config-22", "llvm-config"].map(|it| directory.join(it));
    std::env::split_paths(&path).flat_map(names).filter(|file| file.is_file()).collect()
}

/// The directory of the headers and the flags for them, or what is wrong with each candidate.
fn find_llvm() -> Result<(String, String), Vec<String>> {
    let mut objections = Vec::new();
    for config in candidates() {
        let answers = ["--version", "--includedir", "--cxxflags"].map(|flag| ask(&config, flag));
        let objection = match answers {
            [Some(version), ..] if !version.starts_with("22.") => format!("is version {version}"),
            [_, Some(headers), Some(flags)] if Path::new(&headers).join("llvm/Pass.h").exists() => {
                return Ok((headers, flags));
            }
            [Some(_), ..] => "has no headers".to_owned(),
            [None, ..] => "cannot be run".to_owned(),
        };
        objections.push(format!("; {} {objection}", config.display()));
    }
    Err(objections)
}

fn main() {
    for variable in [VARIABLE, "MEMLOOM_WERROR"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    println!("cargo::rerun-if-changed=cpp");
    let (headers, flags) = match find_llvm() {
        Ok(found) => found,
        Err(objections) => {
            println!(
                "cargo::error=this needs the headers of LLVM 22{}. Install Debian's llvm-22-dev or \
                 conda-forge's llvmdev=22, or set {VARIABLE} to the llvm-config of an LLVM 22",
                objections.concat()
            );
            return;
        }
    };
    let files = std::fs::read_dir("cpp").into_iter().flatten().flatten().map(|entry| entry.path());
    let mut sources: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|kind| kind == "cpp")).collect();
    sources.sort();
    let mut build = cc::Build::new();
    for flag in flags.split_whitespace().filter(|flag| !flag.starts_with("-I")) {
        build.flag(flag);
    }
    build
        .cpp(true)
        .debug(false)
        .opt_level(1)
        .flag("-isystem")
        .flag(headers)
        .warnings_into_errors(std::env::var_os("MEMLOOM_WERROR").is_some())
        .files(sources)
        .compile("memloom_bridge");
}
