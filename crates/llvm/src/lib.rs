//! IR passes and MachineFunction passes in safe Rust, on stock LLVM 22.
