//! The shared library that clang and lld load.

#![no_main]

memloom_llvm::export_plugin!(memloom_passes::PLUGIN, unverified);
