//! Hooks on loads and stores, and the filters that say which accesses they get.

use memloom_records::{Origin, Source};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// The kinds of declaration that `memloom/hooks.h` makes.
pub const ONLY: &str = "hook-only";
pub const SKIP: &str = "hook-skip";
pub const GUARD: &str = "hook-guard";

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
    /// The policy's own and the command line's. An access must pass both.
    pub filters: [Filter; 2],
}

impl Watcher {
    /// Whether its filters let an access through.
    pub fn wants(&self, access: &Source) -> bool {
        self.filters.iter().all(|filter| filter.passes(access))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    /// Of those about one property, an access must meet at least one.
    pub only: Vec<Condition>,
    pub skip: Vec<Condition>,
}

impl Filter {
    fn passes(&self, access: &Source) -> bool {
        let is_met = |condition: &Condition| {
            let is_alike = |other: &&Condition| {
                std::mem::discriminant(*other) == std::mem::discriminant(condition)
            };
            self.only.iter().filter(is_alike).any(|other| other.holds(access))
        };
        self.only.iter().all(is_met) && !self.skip.iter().any(|condition| condition.holds(access))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Condition {
    Function(WildMatch),
    File(WildMatch),
    Tag(WildMatch),
    Direction {
        is_store: bool,
    },
    /// One of the flags of a [`Source`].
    Flag(u8),
    Origin(Origin),
}

impl Condition {
    fn holds(&self, access: &Source) -> bool {
        match self {
            Self::Function(pattern) => pattern.matches(&access.function),
            Self::File(pattern) => {
                let tails = access.file.match_indices('/').map(|(at, _)| &access.file[at + 1..]);
                tails.chain([&*access.file]).any(|tail| pattern.matches(tail))
            }
            Self::Tag(pattern) => access.tag.split_terminator(',').any(|tag| pattern.matches(tag)),
            Self::Direction { is_store } => (access.flags & Source::STORE != 0) == *is_store,
            Self::Flag(flag) => access.flags & flag != 0,
            Self::Origin(origin) => access.origin == *origin,
        }
    }
}

impl std::str::FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':').filter(|(_, rest)| !rest.is_empty()) {
            Some(("function", pattern)) => Ok(Self::Function(WildMatch::new(pattern))),
            Some(("file", pattern)) => {
                Ok(Self::File(WildMatch::new(pattern.trim_start_matches("./"))))
            }
            Some(("tag", pattern)) => Ok(Self::Tag(WildMatch::new(pattern))),
            Some(("kind", "load")) => Ok(Self::Direction { is_store: false }),
            Some(("kind", "store")) => Ok(Self::Direction { is_store: true }),
            Some(("kind", "volatile")) => Ok(Self::Flag(Source::VOLATILE)),
            Some(("kind", "atomic")) => Ok(Self::Flag(Source::ATOMIC)),
            Some(("kind", "part")) => Ok(Self::Flag(Source::PART)),
            Some(("kind", other)) => {
                Err(format!("there is no kind `{other}`, only load, store, volatile, atomic, part"))
            }
            Some(("origin", name)) => {
                let found = Origin::ALL.iter().find(|(_, known)| *known == name);
                found.map(|(origin, _)| Self::Origin(*origin)).ok_or_else(|| {
                    let names = Origin::ALL.map(|(_, name)| name).join(", ");
                    format!("there is no origin `{name}`, only {names}")
                })
            }
            _ => Err(format!(
                "`{text}` is no filter: expected function:NAME, file:NAME, tag:NAME, kind:KIND or origin:ORIGIN"
            )),
        }
    }
}
