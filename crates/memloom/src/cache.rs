//! Directories that are made once and then only read: compiled policies, and rewritten libraries.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// An entry that has not been used for this long goes when a new one is made.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Dependency files name what is in these entries, so they never go.
pub const LASTING: &str = "include";

pub struct Cache {
    pub root: PathBuf,
    /// Where there is no place to keep a cache, it lasts for one command.
    _temporary: Option<TempDir>,
}

/// All that an entry's contents depend on.
pub struct Key(blake3::Hasher);

impl Key {
    pub fn new() -> Self {
        Self(blake3::Hasher::new())
    }

    /// For an entry that memloom's own code shapes.
    pub fn of_this_build() -> Result<Self> {
        Self::new().file(&crate::tools::plugin()?)?.file(&crate::tools::own("memloom")?)
    }

    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.update(&bytes.as_ref().len().to_le_bytes()).update(bytes.as_ref());
        self
    }

    /// An installed file, by its place, size and time.
    pub fn file(self, path: &Path) -> Result<Self> {
        let facts =
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(self.bytes(path.as_os_str().as_bytes()).bytes(format!(
            "{} {:?}",
            facts.len(),
            facts.modified()?
        )))
    }
}

/// For a user whose home is read-only. Others can write beside it, so it must prove to be ours.
fn private_directory() -> Option<PathBuf> {
    let user = tempfile::tempfile().ok()?.metadata().ok()?.uid();
    let directory = std::env::temp_dir().join(format!("memloom-{user}"));
    let _ = fs::DirBuilder::new().mode(0o700).create(&directory);
    let facts = directory.symlink_metadata().ok()?;
    (facts.is_dir() && facts.uid() == user && facts.mode() & 0o777 == 0o700).then_some(directory)
}

impl Cache {
    pub fn open() -> Result<Self> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let base = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let root = variable("MEMLOOM_CACHE_DIR").or_else(|| Some(base()?.join("memloom")));
        let is_writable = |root: &PathBuf| {
            fs::create_dir_all(root).is_ok() && tempfile::tempfile_in(root).is_ok()
        };
        match root.filter(is_writable).or_else(private_directory) {
            Some(root) => Ok(Self::at(std::path::absolute(root)?)),
            None => {
                let temporary = TempDir::new().context("cannot make a directory for the cache")?;
                Ok(Self { root: temporary.path().to_owned(), _temporary: Some(temporary) })
            }
        }
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root, _temporary: None }
    }

    /// The entry's directory. If it is new, `fill` writes its files first.
    pub fn entry(
        &self,
        kind: &str,
        key: Key,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let entry = self.root.join(format!("{kind}-{}", &key.0.finalize().to_hex()[..24]));
        if let Ok(directory) = File::open(&entry) {
            // Failing to note the use only risks making the entry again.
            let _ = directory.set_modified(SystemTime::now());
            return Ok(entry);
        }
        // The jobs of a parallel build wait for one of them to do the work.
        let unwritable = || format!("cannot write to the cache {}", self.root.display());
        let lock = File::create(entry.with_extension("lock")).with_context(unwritable)?;
        lock.lock().with_context(unwritable)?;
        if !entry.exists() {
            let unfinished = TempDir::new_in(&self.root).with_context(unwritable)?;
            fill(unfinished.path())?;
            fs::rename(&unfinished, &entry).with_context(unwritable)?;
            self.remove_old_entries();
        }
        Ok(entry)
    }

    /// An entry of one file.
    pub fn file(&self, name: &str, contents: &[u8]) -> Result<PathBuf> {
        let key = Key::new().bytes(name).bytes(contents);
        Ok(self.entry("file", key, |entry| crate::write(&entry.join(name), contents))?.join(name))
    }

    fn remove_old_entries(&self) {
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let (path, age) = (entry.path(), entry.metadata().and_then(|facts| facts.modified()));
            let is_old = age.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME));
            // The user chooses the directory, so only what has our lock beside it is ours.
            let lock = path.with_extension("lock");
            let lasts = entry.file_name().as_bytes().starts_with(LASTING.as_bytes());
            let is_ours = entry
                .file_name()
                .as_bytes()
                .rsplit(|&byte| byte == b'-')
                .next()
                .is_some_and(|key| key.len() == 24 && key.iter().all(u8::is_ascii_hexdigit));
            if is_old && !lasts && is_ours && lock.is_file() && fs::remove_dir_all(&path).is_ok() {
                let _ = fs::remove_file(lock);
            }
        }
    }
}
