//! Tags. Every build under a policy follows them; this is what it needs to know besides.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tags {
    /// The kinds of metadata that count as tags, besides `memloom.tag`.
    pub carried: Vec<String>,
    /// By the text of a tag: the instructions that its accesses become. An empty list stands for
    /// the name of an instruction that is neither a load nor a store.
    pub selections: BTreeMap<String, Vec<Choice>>,
}

/// A declared instruction that takes an address, and either takes or returns a value.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choice {
    pub instruction: String,
    pub bytes: u64,
    pub is_store: bool,
}
