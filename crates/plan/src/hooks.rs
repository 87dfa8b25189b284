//! Hooks on loads and stores.

use memloom_records::Source;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Hooks {
    pub level: Level,
    /// One for each policy that has a hook, in the order in which they are called.
    pub watchers: Vec<Watcher>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    #[default]
    Ir,
    Machine,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Watcher {
    /// The symbols of its hooks.
    pub on_load: Option<String>,
    pub on_store: Option<String>,
}

impl Watcher {
    /// Whether its filters let an access through.
    pub fn wants(&self, _access: &Source) -> bool {
        true
    }
}
