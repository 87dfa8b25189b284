//! Judges every memory instruction of a linked program from its bytes.
