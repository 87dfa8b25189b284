//! The real programs, an unmodified library each with a driver from `workloads/`, and the kernels.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::sources::{c_files_in, package_directory};
use crate::{Memloom, repository_root};

/// The drivers are ours, so they get no warnings excused. They take their input with `#embed`.
const DRIVER_FLAGS: [&str; 4] = ["-std=gnu23", "-Wall", "-Wextra", "-Werror"];

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Also the name of its driver.
    pub name: &'static str,
    package: &'static str,
    /// The library's sources and headers, within the package.
    directories: &'static [Directory],
    /// The library's own configuration options.
    defines: &'static [&'static str],
}

#[derive(Debug)]
struct Directory {
    path: &'static str,
    files: Files,
}

#[derive(Debug)]
enum Files {
    All,
    /// Separated by spaces.
    Only(&'static str),
}

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "lua",
        package: "lua-src",
        directories: &[Directory { path: "lua-5.4.9", files: Files::All }],
        // By default both come from addresses and the time.
        defines: &["luai_makeseed(L)=1", "l_randomizePivot()=1"],
    },
    Workload {
        name: "zlib",
        package: "libz-sys",
        directories: &[Directory {
            path: "src/zlib",
            files: Files::Only(
                "adler32.c compress.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c \
                 zutil.c",
            ),
        }],
        defines: &[],
    },
    Workload {
        name: "lz4",
        package: "lz4-sys",
        directories: &[Directory {
            path: "liblz4/lib",
            files: Files::Only("lz4.c lz4frame.c lz4hc.c xxhash.c"),
        }],
        defines: &[],
    },
    Workload {
        name: "bzip2",
        package: "bzip2-sys",
        directories: &[Directory {
            path: "bzip2-1.0.8",
            files: Files::Only(
                "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c",
            ),
        }],
        defines: &["BZ_NO_STDIO"],
    },
    Workload {
        name: "sqlite",
        package: "libsqlite3-sys",
        directories: &[Directory { path: "sqlite3", files: Files::Only("sqlite3.c") }],
        defines: &[
            "SQLITE_OS_OTHER=1",
            "SQLITE_THREADSAFE=0",
            "SQLITE_TEMP_STORE=3",
            "SQLITE_OMIT_LOAD_EXTENSION",
        ],
    },
    Workload {
        name: "littlefs",
        package: "littlefs2-sys",
        directories: &[Directory { path: "littlefs", files: Files::All }],
        defines: &["LFS_NO_DEBUG"],
    },
    MONOCYPHER,
    Workload {
        name: "ml-kem",
        package: "pqcrypto-mlkem",
        directories: &[
            Directory { path: "pqclean/crypto_kem/ml-kem-768/clean", files: Files::All },
            Directory { path: "pqclean/common", files: Files::Only("aes.c fips202.c sha2.c") },
        ],
        defines: &[],
    },
];

const MONOCYPHER: Workload = Workload {
    name: "monocypher",
    package: "monocypher-sys",
    directories: &[Directory { path: "Monocypher/src", files: Files::All }],
    defines: &[],
};

/// Small jobs of the kind that firmware does, two of each habit.
pub const KERNELS: [Workload; 12] = [
    kernel("crc"),
    kernel("aes"),
    kernel("base64"),
    kernel("search"),
    kernel("json"),
    kernel("lift"),
    kernel("lists"),
    kernel("tree"),
    kernel("filters"),
    kernel("fft"),
    kernel("matrix"),
    kernel("routes"),
];

const fn kernel(name: &'static str) -> Workload {
    Workload { name, package: "", directories: &[], defines: &[] }
}

/// The program of `cargo xtask demo`.
pub const DEMO: Workload = Workload { name: "demo", ..MONOCYPHER };

/// A linked program, and the commands that made it.
#[derive(Debug)]
pub struct Build {
    pub program: PathBuf,
    pub commands: Vec<String>,
}

impl Workload {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        WORKLOADS.iter().copied().chain(KERNELS)
    }

    pub fn is_kernel(&self) -> bool {
        self.directories.is_empty()
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|workload| workload.name == name).with_context(|| {
            let names: Vec<_> = Self::all().map(|workload| workload.name).collect();
            format!("there is no workload `{name}`, only {}", names.join(", "))
        })
    }

    /// Builds it in `directory`. Every compilation and the link get `flags`, such as
    /// `["-O2", "--policy=duplicate"]`.
    pub fn build(
        &self,
        memloom: &Memloom,
        flags: &[impl AsRef<str>],
        directory: &Path,
    ) -> Result<Build> {
        std::fs::create_dir_all(directory)?;
        let flags: Vec<&str> = flags.iter().map(AsRef::as_ref).collect();
        let library_flags = self.library_flags()?;
        let driver = self.driver();
        let mut sources = self.library_sources()?;
        sources.push(driver.clone());

        let compile = |source: &PathBuf| {
            let (name, own_flags) = if *source == driver {
                ("driver".as_ref(), DRIVER_FLAGS.as_slice())
            } else {
                (source.file_name().context("a source has no name")?, [].as_slice())
            };
            let object = directory.join(name).with_extension("o");
            let compiler = memloom.cc().args(&flags).args(&library_flags).args(own_flags);
            let output = compiler.arg("-c").arg(source).arg("-o").arg(&object).succeed()?;
            Ok((object, output.command))
        };
        let (objects, mut commands): (Vec<_>, Vec<_>) =
            sources.par_iter().with_max_len(1).map(compile).collect::<Result<_>>()?;

        let program = directory.join(self.name).with_extension("elf");
        let linker = memloom.cc().args(&flags).args(objects).args(["-lm", "-o"]).arg(&program);
        commands.push(linker.succeed()?.command);
        Ok(Build { program, commands })
    }

    /// The file that has its `main`.
    pub fn driver(&self) -> PathBuf {
        let parent = if self.is_kernel() { "workloads/kernels" } else { "workloads" };
        repository_root().join(parent).join(self.name).with_extension("c")
    }

    pub fn library_flags(&self) -> Result<Vec<OsString>> {
        let mut flags: Vec<OsString> =
            self.defines.iter().map(|define| format!("-D{define}").into()).collect();
        for directory in self.directories {
            for option in ["-I", "--embed-dir="] {
                let mut flag = OsString::from(option);
                flag.push(package_directory(self.package)?.join(directory.path));
                flags.push(flag);
            }
        }
        Ok(flags)
    }

    pub fn library_sources(&self) -> Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for directory in self.directories {
            let path = package_directory(self.package)?.join(directory.path);
            match directory.files {
                Files::All => sources.extend(c_files_in(&path)?),
                Files::Only(names) => sources.extend(names.split(' ').map(|name| path.join(name))),
            }
        }
        Ok(sources)
    }
}
