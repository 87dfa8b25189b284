fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for argument in [
        "-shared",
        "-Wl,--undefined=llvmGetPassPluginInfo",
        "-Wl,--export-dynamic-symbol=llvmGetPassPluginInfo",
    ] {
        println!("cargo::rustc-link-arg-bin=memloom-plugin={argument}");
    }
}
