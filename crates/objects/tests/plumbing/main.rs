//! Tests of the rewriter and of the ELF, archive, image and debug-data plumbing, judged by linkers and other readers.

mod describe;
mod files;
mod images;
mod moves;
mod pad;
mod rewriting;
mod tools;
