//! What the driver tells the plugin, and what the plugin finds in a policy.
//!
//! The driver stores a [`Task`] as JSON and names the file in the environment, because the linker
//! parses its options before it loads a plugin.

#![forbid(unsafe_code)]

pub mod context;
pub mod hooks;
pub mod instructions;
mod policy;
pub mod tags;
pub mod windows;

pub use policy::{CODEC_FUNCTIONS, Declaration, ENTRY_FUNCTIONS, Field, Policy};

use memloom_codec::Encoding;
use memloom_records::Stamp;
use memloom_riscv::Isa;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// The module is a policy. Write what [`Policy`] lists into this directory.
    Survey {
        directory: std::path::PathBuf,
        prefix: String,
        platform: Platform,
    },
    /// The module has a policy in it, of which only the codec is wanted.
    KeepCodec,
    Compile(Box<Plan>),
}

impl Task {
    pub const VARIABLE: &str = "MEMLOOM_PLAN";
    /// Set where the plugin is used without the driver. It holds the plugin's path.
    pub const PLUGIN_VARIABLE: &str = "MEMLOOM_PLUGIN";
    /// The plugin needs debug information to see which objects are volatile. With one of these as
    /// the unit's flags, the driver says that less is to remain.
    pub const DROP_DEBUG_INFORMATION: &str = "memloom-drop-debug-information";
    pub const KEEP_ONLY_LINE_TABLES: &str = "memloom-keep-only-line-tables";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Platform {
    /// With picolibc, in machine mode.
    BareRiscV(Isa),
    LinuxX86_64,
    LinuxAArch64,
}

impl Platform {
    pub fn isa(self) -> Option<Isa> {
        if let Self::BareRiscV(isa) = self { Some(isa) } else { None }
    }

    /// As LLVM calls it.
    pub fn architecture(self) -> String {
        match self {
            Self::BareRiscV(isa) => format!("riscv{}", 8 * isa.xlen.bytes()),
            Self::LinuxX86_64 => "x86_64".to_owned(),
            Self::LinuxAArch64 => "aarch64".to_owned(),
        }
    }
}

/// What to do to a program. A feature that is off has `None`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub platform: Platform,
    /// memloom's own library has none, since it serves any build with the same codec.
    pub stamp: Option<Stamp>,
    /// Those that have more than a codec, in the order of the command line.
    pub policies: Vec<Policy>,
    pub encoding: Option<Encoding>,
    /// Without a codec, optimise as under one all the same.
    pub is_tuned: bool,
    pub context: Option<context::Context>,
    pub hooks: Option<hooks::Hooks>,
    pub instructions: Option<instructions::Instructions>,
    pub tags: Option<tags::Tags>,
    pub windows: Option<windows::Windows>,
}

impl Plan {
    pub fn new(platform: Platform, encoding: Option<Encoding>) -> Self {
        Self {
            platform,
            stamp: None,
            policies: Vec::new(),
            encoding,
            is_tuned: false,
            context: None,
            hooks: None,
            instructions: None,
            tags: None,
            windows: None,
        }
    }

    /// Whether there is anything to do besides encoding memory.
    pub fn has_features(&self) -> bool {
        self.context.is_some()
            || self.hooks.is_some()
            || self.instructions.is_some()
            || self.tags.is_some()
            || self.windows.is_some()
    }

    pub fn machine_hooks(&self) -> Option<&hooks::Hooks> {
        self.hooks.as_ref().filter(|hooks| hooks.level == hooks::Level::Machine)
    }

    /// The codec, if the compiler weaves it. Machine-level hooks go in first, so then the link does.
    pub fn compiled_encoding(&self) -> Option<&Encoding> {
        self.encoding.as_ref().filter(|_| self.machine_hooks().is_none())
    }

    /// Those of one kind, from all policies.
    pub fn declarations(&self, kind: &str) -> impl Iterator<Item = (&Policy, &Declaration)> {
        let all = self.policies.iter().flat_map(|policy| {
            policy.declarations.iter().map(move |declaration| (policy, declaration))
        });
        all.filter(move |(_, declaration)| declaration.kind == kind)
    }
}
