//! memloom's RISC-V simulator.
