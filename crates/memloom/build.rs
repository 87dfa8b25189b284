use std::path::PathBuf;

/// Cargo allows no `+` in a binary's name, so `memloom-c++` is a link beside the binaries, whose
/// directory is three above this script's own.
fn link_cplusplus() -> Option<()> {
    let own = PathBuf::from(std::env::var_os("OUT_DIR")?);
    let build = own.ancestors().nth(2).filter(|directory| directory.ends_with("build"))?;
    std::os::unix::fs::symlink("memloom", build.with_file_name("memloom-c++")).ok()
}

/// Every C file in `policies/` is a shipped policy.
fn list_policies() -> std::io::Result<()> {
    let mut files: Vec<PathBuf> = std::fs::read_dir("policies")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|kind| kind == "c"));
    files.sort_by_key(|file| file.with_extension(""));
    let row = |file: &PathBuf| {
        let (name, path) = (file.file_stem().unwrap_or_default(), file.display());
        format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{path}\"))),")
    };
    let list = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default()).join("policies.rs");
    std::fs::write(list, format!("&[{}]", files.iter().map(row).collect::<String>()))
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=policies");
    // It may be there already, and without it `memloom c++` does the same.
    let _ = link_cplusplus();
    println!("cargo::rerun-if-changed=build.rs");
    for argument in [
        "-shared",
        // LLVM loads plugins into one namespace, where another's copy of the bridge could take the
        // place of this one's.
        "-Wl,--exclude-libs,ALL",
        "-Wl,--undefined=llvmGetPassPluginInfo",
        "-Wl,--export-dynamic-symbol=llvmGetPassPluginInfo",
    ] {
        println!("cargo::rustc-link-arg-bin=memloom-plugin={argument}");
    }
    list_policies()
}
