//! The builds that a task compares: the plain one, and one for each policy in each layout.

use std::path::Path;

pub const SHIPPED_CODECS: [&str; 7] =
    ["duplicate", "complement", "address", "an", "correct", "mask", "counter"];
pub const LAYOUTS: [&str; 2] = ["split", "interleaved"];

#[derive(Clone)]
pub struct Variant {
    /// Distinct within a run, and fit to name a directory.
    pub name: String,
    /// All do but the shipped bytewise codecs in the split layout.
    pub needs_alignment: bool,
    options: Vec<String>,
}

/// What the user chose, or else the defaults.
pub fn chosen_or<'a>(chosen: &'a [String], defaults: &[&'a str]) -> Vec<&'a str> {
    if chosen.is_empty() { defaults.to_vec() } else { chosen.iter().map(String::as_str).collect() }
}

impl Variant {
    pub fn plain() -> Self {
        Self { name: "plain".to_owned(), needs_alignment: false, options: Vec::new() }
    }

    pub fn is_plain(&self) -> bool {
        self.options.is_empty()
    }

    pub fn with_options(name: &str, options: Vec<String>) -> Self {
        Self { name: name.to_owned(), needs_alignment: false, options }
    }

    /// Each policy, given by its name or its file, in each layout.
    pub fn protected(policies: &[&str], layouts: &[&str]) -> Vec<Self> {
        let mut variants: Vec<Self> = Vec::new();
        for (policy, layout) in
            policies.iter().flat_map(|policy| layouts.iter().map(move |layout| (policy, layout)))
        {
            let stem = Path::new(policy).file_stem().unwrap_or_default();
            let mut name = format!("{}-{layout}", stem.display());
            while variants.iter().any(|other| other.name == name) {
                name.push('+');
            }
            variants.push(Self {
                name,
                needs_alignment: *layout != LAYOUTS[0] || !SHIPPED_CODECS[..2].contains(policy),
                options: vec![format!("--policy={policy}"), format!("--layout={layout}")],
            });
        }
        variants
    }

    /// The same with more options, and a longer name.
    pub fn with(&self, suffix: &str, more: &[impl AsRef<str>]) -> Self {
        Self { name: format!("{}-{suffix}", self.name), options: self.flags(more), ..*self }
    }

    pub fn shared(&self) -> Self {
        self.with("shared", &["--weave=shared"])
    }

    /// `common`, and the policy and the layout if there are any.
    pub fn flags(&self, common: &[impl AsRef<str>]) -> Vec<String> {
        common.iter().map(|flag| flag.as_ref().to_owned()).chain(self.options.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_one_name_get_different_directories() {
        let variants = Variant::protected(&["duplicate", "mine/duplicate.c"], &["split"]);
        let names: Vec<_> = variants.iter().map(|variant| variant.name.as_str()).collect();
        assert_eq!(names, ["duplicate-split", "duplicate-split+"]);
        assert_eq!(
            variants[1].flags(&["-O2"]),
            ["-O2", "--policy=mine/duplicate.c", "--layout=split"]
        );
    }
}
