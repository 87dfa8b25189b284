//! Tags. Every build under a policy follows them; this is what it needs to know besides.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tags {
    /// The kinds of metadata that count as tags, besides `memloom.tag`.
    pub carried: Vec<String>,
    /// By the text of a tag: the instructions that its accesses become.
    pub selections: BTreeMap<String, Vec<Choice>>,
}

/// A declared instruction that does nothing but load or store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choice {
    pub instruction: String,
    pub bytes: u64,
    pub is_store: bool,
}
