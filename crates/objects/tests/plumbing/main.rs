//! Tests of the ELF, archive, image and debug-data plumbing, judged by linkers and other readers.

mod describe;
mod files;
mod moves;
mod pad;
mod tools;
