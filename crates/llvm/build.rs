//! Compiles the C++ half of the bridge against the headers of LLVM 22.

use std::process::Command;

fn main() {
    for variable in ["MEMLOOM_LLVM_CONFIG", "MEMLOOM_WERROR"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    println!("cargo::rerun-if-changed=cpp");
    let program = std::env::var("MEMLOOM_LLVM_CONFIG").unwrap_or_else(|_| "llvm-config-22".into());
    let ask = |flag: &str| {
        let output = Command::new(&program).arg(flag).output().ok()?;
        String::from_utf8(output.stdout).ok().map(|text| text.trim().to_owned())
    };
    let headers = ask("--includedir").filter(|directory| {
        ask("--version").is_some_and(|version| version.starts_with("22."))
            && std::path::Path::new(directory).join("llvm/Pass.h").exists()
    });
    let (Some(headers), Some(flags)) = (headers, ask("--cxxflags")) else {
        println!(
            "cargo::error=`{program}` does not lead to the headers of LLVM 22: install the Debian \
             package llvm-22-dev, or set MEMLOOM_LLVM_CONFIG"
        );
        return;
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
