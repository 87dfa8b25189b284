//! Say in C what should happen at a memory access; memloom puts it at every one.
