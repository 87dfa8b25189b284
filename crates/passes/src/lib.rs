//! memloom's LLVM passes.
