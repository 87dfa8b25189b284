//! The builds that a task compares: the plain one, and one for each policy.

use std::path::Path;

pub struct Variant {
    /// Distinct within a run, and fit to name a directory.
    pub name: String,
    policy: Option<String>,
}

impl Variant {
    pub fn plain() -> Self {
        Self { name: "plain".to_owned(), policy: None }
    }

    /// One for each policy, given by its name or its file.
    pub fn protected(policies: &[impl AsRef<str>]) -> Vec<Self> {
        let mut variants: Vec<Self> = Vec::new();
        for policy in policies.iter().map(AsRef::as_ref) {
            let stem = Path::new(policy).file_stem().unwrap_or_default();
            let mut name = stem.to_string_lossy().into_owned();
            while name == Self::plain().name || variants.iter().any(|other| other.name == name) {
                name.push('+');
            }
            variants.push(Self { name, policy: Some(policy.to_owned()) });
        }
        variants
    }

    /// `common`, and the policy if there is one.
    pub fn flags(&self, common: &[impl AsRef<str>]) -> Vec<String> {
        let policy = self.policy.iter().map(|policy| format!("--policy={policy}"));
        common.iter().map(|flag| flag.as_ref().to_owned()).chain(policy).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_one_name_get_different_directories() {
        let variants = Variant::protected(&["duplicate", "mine/duplicate.c", "plain.c"]);
        let names: Vec<_> = variants.iter().map(|variant| variant.name.as_str()).collect();
        assert_eq!(names, ["duplicate", "duplicate+", "plain+"]);
        assert_eq!(variants[1].flags(&["-O2"]), ["-O2", "--policy=mine/duplicate.c"]);
    }
}
