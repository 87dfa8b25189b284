use std::path::PathBuf;

/// Cargo allows no `+` in a binary's name, so `memloom-c++` is a link beside the binaries, whose
/// directory is three above this script's own.
fn link_cplusplus() -> Option<()> {
    let own = PathBuf::from(std::env::var_os("OUT_DIR")?);
    let build = own.ancestors().nth(2).filter(|directory| directory.ends_with("build"))?;
    std::os::unix::fs::symlink("memloom", build.with_file_name("memloom-c++")).ok()
}

fn main() {
    // It may be there already, and without it `memloom c++` does the same.
    let _ = link_cplusplus();
    println!("cargo::rerun-if-changed=build.rs");
    for argument in [
        "-shared",
        "-Wl,--undefined=llvmGetPassPluginInfo",
        "-Wl,--export-dynamic-symbol=llvmGetPassPluginInfo",
    ] {
        println!("cargo::rustc-link-arg-bin=memloom-plugin={argument}");
    }
}
