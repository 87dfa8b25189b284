//! What a test file says about itself, in lines that start with `//! `.
//!
//! | Line | Meaning |
//! |---|---|
//! | `build: FLAGS` | One test for each line that [`expand`] makes of the flags. |
//! | `build: FLAGS => NAMES` | The audit must also count each of these origins or exemptions. |
//! | `prepare: COMMAND` | Runs first: `cc`, `gcc`, `clang`, `ar` or another tool. |
//! | `link: ARGUMENTS` | Follows the file on the command line that builds the program. |
//! | `status: N` | How the program ends, if not with 0. |
//! | `error: TEXT` | The build must fail, and these lines be all that it says. |
//!
//! In a command, `$FLAGS` are the test's flags, and `$PORTABLE` those of them that GCC and plain
//! clang take too. A program must print what its plain build prints, and pass the audit.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::matrix::expand;

#[derive(Clone)]
pub struct Build {
    pub flags: String,
    pub counted: Vec<String>,
}

#[derive(Default)]
pub struct Directives {
    pub builds: Vec<Build>,
    pub preparations: Vec<String>,
    pub link: String,
    pub status: i32,
    pub error: Vec<String>,
}

impl Directives {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(file)?);
        read().with_context(|| file.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        let mut directives = Self::default();
        for line in text.lines().filter_map(|line| line.strip_prefix("//! ")) {
            let (key, value) = line.split_once(':').context("a directive has no colon")?;
            let value = value.strip_prefix(' ').unwrap_or(value);
            match key {
                "build" => {
                    let (pattern, names) = value.split_once("=>").unwrap_or((value, ""));
                    let counted: Vec<_> = names.split_whitespace().map(String::from).collect();
                    let build = |flags| Build { flags, counted: counted.clone() };
                    directives.builds.extend(expand(pattern).into_iter().map(build));
                }
                "prepare" => directives.preparations.push(value.to_owned()),
                "link" => directives.link = value.to_owned(),
                "status" => directives.status = value.parse()?,
                "error" => directives.error.push(value.to_owned()),
                _ => bail!("there is no directive `{key}`"),
            }
        }
        ensure!(!directives.builds.is_empty(), "it has no `build` line");
        Ok(directives)
    }
}
