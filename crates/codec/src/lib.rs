//! Verifies a compiled codec and extracts its inline sequences.
