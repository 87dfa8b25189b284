//! Runs a program with a time limit and captures what it does.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wait_timeout::ChildExt;

/// Long enough to optimise SQLite on a busy machine: the limit is there for hangs.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// A command line. It displays as the text that repeats it in a shell.
#[derive(Debug)]
#[must_use]
pub struct Tool {
    command: Command,
    stdin: Vec<u8>,
    timeout: Duration,
}

impl Tool {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { command: Command::new(program), stdin: Vec::new(), timeout: DEFAULT_TIMEOUT }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs it to its end. Only a failure to start it is an error.
    pub fn run(self) -> Result<Output> {
        self.start()?.finish()
    }

    /// Runs it, and makes any status but 0 an error that shows the command and its output.
    pub fn succeed(self) -> Result<Output> {
        self.run()?.expect_status(0)
    }

    pub(crate) fn start(mut self) -> Result<Running> {
        // Files rather than pipes: nothing blocks, however much either side writes.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(&self.stdin)?;
        stdin.rewind()?;
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let command = self.to_string();
        let child = self.command.spawn().with_context(|| format!("cannot start `{command}`"))?;
        Ok(Running { command, child, stdout, stderr, timeout: self.timeout })
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(directory) = self.command.get_current_dir() {
            write!(formatter, "cd {} && ", shell_word(directory.as_os_str()))?;
        }
        for (name, value) in self.command.get_envs() {
            write!(formatter, "{}={} ", name.display(), shell_word(value.unwrap_or_default()))?;
        }
        formatter.write_str(&shell_word(self.command.get_program()))?;
        self.command.get_args().try_for_each(|word| write!(formatter, " {}", shell_word(word)))
    }
}

fn shell_word(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let is_ordinary = |letter: char| letter.is_ascii_alphanumeric() || "+,-./:=@_".contains(letter);
    if !word.is_empty() && word.chars().all(is_ordinary) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A started program. Dropping it kills the program, so a failed test leaves nothing behind.
pub(crate) struct Running {
    command: String,
    child: Child,
    stdout: File,
    stderr: File,
    pub(crate) timeout: Duration,
}

impl Running {
    pub(crate) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub(crate) fn finish(&mut self) -> Result<Output> {
        let status = match self.child.wait_timeout(self.timeout)? {
            Some(status) => match status.code() {
                Some(code) => Status::Exited(code),
                None => Status::Signalled(status.signal().context("no status and no signal")?),
            },
            None => {
                self.kill();
                Status::TimedOut
            }
        };
        Ok(Output {
            command: self.command.clone(),
            status,
            stdout: read_text(&mut self.stdout)?,
            stderr: read_text(&mut self.stderr)?,
        })
    }

    fn kill(&mut self) {
        // Either fails only if the program is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_text(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exited with status {code}"),
            Self::Signalled(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::TimedOut => formatter.write_str("ran out of time"),
        }
    }
}

/// What a program did. It displays as a report for a failed test.
#[derive(Clone, Debug)]
pub struct Output {
    pub command: String,
    pub status: Status,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.status == Status::Exited(0)
    }

    pub fn expect_status(self, code: i32) -> Result<Self> {
        ensure!(self.status == Status::Exited(code), "expected status {code}, but {self}");
        Ok(self)
    }

    /// An error that shows both runs, unless their status and both of their streams are equal.
    pub fn expect_same_as(&self, reference: &Self) -> Result<()> {
        ensure!(
            (self.status, &self.stdout, &self.stderr)
                == (reference.status, &reference.stdout, &reference.stderr),
            "two runs differ:\n{self}\n{reference}"
        );
        Ok(())
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` {}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if !text.is_empty() {
                write!(formatter, "\n--- {name}\n{}", text.trim_end())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn captures_status_and_both_streams() {
        let tool = Tool::new("sh").args(["-c", "cat; echo two >&2; exit 3"]).stdin("one");
        let output = tool.run().unwrap();
        assert_eq!(output.status, Status::Exited(3));
        assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("one", "two\n"));
        assert!(output.expect_status(0).is_err());
    }

    #[test]
    fn ends_a_program_that_hangs() {
        let tool = Tool::new("sleep").arg("60").timeout(Duration::from_millis(50));
        assert_eq!(tool.run().unwrap().status, Status::TimedOut);
    }

    #[test]
    fn the_displayed_command_repeats_the_run() {
        let tool = Tool::new("printf").args(["[%s]", "it's", "", "$HOME *"]).current_dir("/");
        let direct = tool.succeed().unwrap();
        let repeated = Tool::new("sh").args(["-c", &direct.command]).succeed().unwrap();
        repeated.expect_same_as(&direct).unwrap();
    }
}
