//! A compiled policy, apart from any codec in it.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const CODEC_FUNCTIONS: [&str; 2] = ["ml_encode", "ml_decode"];
/// What memloom calls. They get the policy's prefix, so that several policies can define one.
pub const ENTRY_FUNCTIONS: [&str; 3] = ["ml_on_load", "ml_on_store", "ml_next_context"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// As the user gave it.
    pub name: String,
    /// Where its files are.
    pub directory: PathBuf,
    /// Its static functions and variables become global under this prefix, so that copies of its
    /// code in any file reach the one copy of its state.
    pub prefix: String,
    /// Its functions and variables that are not static, by their names in the source.
    pub defines: Vec<String>,
    pub declarations: Vec<Declaration>,
    /// Its static variables that no pointer can reach and that are neither volatile nor atomic.
    pub private_variables: Vec<String>,
}

impl Policy {
    /// This structure, as JSON.
    pub const SURVEY: &str = "survey.json";
    /// Its optimised bitcode, from which the one object is made that goes into a program.
    pub const DEFINITIONS: &str = "definitions.bc";
    /// The same as `available_externally`, for inlining.
    pub const COPIES: &str = "copies.bc";
    /// Each of its functions has this attribute, whose text is the prefix.
    pub const ATTRIBUTE: &str = "memloom-policy";

    pub fn defines(&self, name: &str) -> bool {
        self.defines.iter().any(|defined| defined == name)
    }

    /// The symbol of one of the [`ENTRY_FUNCTIONS`], if it defines that.
    pub fn entry(&self, name: &str) -> Option<String> {
        self.defines(name).then(|| format!("{}{name}", self.prefix))
    }

    pub fn has_codec(&self) -> bool {
        CODEC_FUNCTIONS.iter().any(|name| self.defines(name))
    }

    pub fn has_more_than_codec(&self) -> bool {
        !self.declarations.is_empty() || ENTRY_FUNCTIONS.iter().any(|name| self.defines(name))
    }
}

/// One use of a macro that is built on `__ML_DECLARE`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Declaration {
    pub kind: String,
    /// `FILE:LINE`
    pub place: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    Text(String),
    /// As wide as a pointer, without a sign.
    Number(u64),
    /// A function or a variable, by its final name.
    Symbol(String),
}

impl Declaration {
    pub fn text(&self, index: usize) -> Option<&str> {
        if let Field::Text(text) = self.fields.get(index)? { Some(text) } else { None }
    }

    pub fn number(&self, index: usize) -> Option<u64> {
        if let Field::Number(number) = self.fields.get(index)? { Some(*number) } else { None }
    }

    pub fn symbol(&self, index: usize) -> Option<&str> {
        if let Field::Symbol(name) = self.fields.get(index)? { Some(name) } else { None }
    }
}
