//! A plugin's list of passes, and how LLVM comes to run them.

use crate::ffi::{self, Handle, MachineContext, ModuleContext};
use crate::{ir, machine};
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// Where in code generation a machine pass runs. They are in the pipeline's order.
///
/// A position that exists only when optimising is skipped at `-O0`. If the target's pipeline lacks
/// a position for any other reason, the compilation fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// Right after instruction selection, in SSA form, at every level of optimisation.
    AfterSelection,
    /// When code has been hoisted, merged and sunk, still in SSA form. Only when optimising.
    AfterOptimisation,
    /// When phis are gone, at every level of optimisation. A virtual register may have several
    /// definitions, and copies have yet to be coalesced.
    BeforeCoalescing,
    /// After scheduling. Only when optimising.
    BeforeRegisterAllocation,
    /// When spills exist, but no prologue. Only when optimising.
    AfterRegisterAllocation,
    /// When prologues and epilogues exist, at every level of optimisation. LLVM has yet to order the
    /// blocks and to lengthen branches, so code of any size may be added.
    AfterPrologue,
    /// When the blocks are in their order, on every target and at every level of optimisation. Code may
    /// still be outlined, and the target may still expand some instructions, such as atomic ones.
    AfterLayout,
    /// When every instruction is final, at every level of optimisation, on RISC-V, x86 and AArch64.
    /// Nothing changes or removes what is added here, and no branch is lengthened but by the assembler.
    BeforeEmission,
}

impl Position {
    pub(crate) fn is_in_ssa_form(self) -> bool {
        self < Self::BeforeCoalescing
    }

    pub(crate) fn precedes_allocation(self) -> bool {
        self < Self::AfterRegisterAllocation
    }

    fn needs_optimisation(self) -> bool {
        matches!(
            self,
            Self::AfterOptimisation
                | Self::BeforeRegisterAllocation
                | Self::AfterRegisterAllocation
        )
    }

    /// The pass to follow. None of these runs twice in a CPU's pipeline.
    fn anchor(self) -> &'static str {
        match self {
            Self::AfterSelection => "finalize-isel",
            Self::AfterOptimisation => "processimpdefs",
            Self::BeforeCoalescing => "twoaddressinstruction",
            Self::BeforeRegisterAllocation => "machine-scheduler",
            Self::AfterRegisterAllocation => "stack-slot-coloring",
            Self::AfterPrologue => "prologepilog",
            Self::AfterLayout => "machine-sanmd",
            Self::BeforeEmission => "unpack-mi-bundles",
        }
    }
}

/// A pass that runs on each function in the code generator.
pub struct MachinePass {
    /// For messages, and for `-mllvm -print-after-all`.
    pub name: &'static str,
    /// Passes at one position run in the order of their list, and plugins in the order of loading.
    pub position: Position,
    /// An error is reported at the function.
    pub run: fn(&machine::Function) -> Result<(), String>,
}

/// A pass that runs on a whole module of IR. An error fails the compilation.
pub type ModulePass = fn(&mut ir::Module) -> Result<(), String>;

/// All the passes of one shared library. Start from [`Plugin::named`].
pub struct Plugin {
    /// For messages.
    pub name: &'static CStr,
    /// They run on each module before the optimiser does, at every level, but not again at link time.
    pub first_passes: &'static [ModulePass],
    /// When optimising, they run at each later extension point, behind the passes that the plugins
    /// loaded before this one have there.
    pub followers: &'static [crate::Follower],
    /// They run once on the final IR of whatever becomes machine code: under LTO, in the linker.
    pub last_passes: &'static [ModulePass],
    /// They run wherever the last passes do, and after those of every plugin.
    pub machine_passes: &'static [MachinePass],
    /// Whether to insert the machine passes at a position. Even one that does nothing has LLVM
    /// analyse the function afresh, and before register allocation that changes the result.
    pub uses: fn(Position) -> bool,
}

/// LLVM's `PassPluginLibraryInfo`, version 2, which [`export_plugin!`](crate::export_plugin) returns.
#[repr(C)]
pub struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: extern "C" fn(Handle),
    before_code_generation: *const c_void,
}

struct Loaded {
    plugin: &'static Plugin,
    is_verified: bool,
}

/// Each shared library has its own.
static LOADED: OnceLock<Loaded> = OnceLock::new();

impl Plugin {
    /// One without passes, to complete as `Plugin { machine_passes: &[…], ..Plugin::named(c"mine") }`.
    pub const fn named(name: &'static CStr) -> Self {
        Self {
            name,
            first_passes: &[],
            followers: &[],
            last_passes: &[],
            machine_passes: &[],
            uses: |_| true,
        }
    }

    /// For [`export_plugin!`](crate::export_plugin). The linker calls it once for each module.
    #[doc(hidden)]
    pub fn load(&'static self, is_verified: bool) -> PluginInfo {
        LOADED.get_or_init(|| {
            // SAFETY: the callback is a plain function, valid for as long as the plugin is loaded.
            unsafe { ffi::ml_on_code_generation(add_machine_passes) };
            Loaded { plugin: self, is_verified }
        });
        PluginInfo {
            api_version: 2,
            name: self.name.as_ptr(),
            version: c"".as_ptr(),
            register: add_module_passes,
            before_code_generation: std::ptr::null(),
        }
    }
}

/// Makes a `static` [`Plugin`] the one that LLVM finds in this shared library.
///
/// LLVM's verifiers then judge the module after each first or last pass, and each function that a
/// machine pass has changed. `export_plugin!(PLUGIN, unverified)` saves that time, and keeps only the
/// checks of operands.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:expr) => {
        $crate::export_plugin!($plugin, is_verified = true);
    };
    ($plugin:expr, unverified) => {
        $crate::export_plugin!($plugin, is_verified = false);
    };
    ($plugin:expr, is_verified = $is_verified:literal) => {
        #[cfg(panic = "abort")]
        compile_error!("a plugin needs `panic = \"unwind\"`, to make a panic a compile error");

        /// LLVM looks the plugin up by this name.
        #[unsafe(no_mangle)]
        pub extern "C" fn llvmGetPassPluginInfo() -> $crate::PluginInfo {
            $crate::Plugin::load(&$plugin, $is_verified)
        }
    };
}

fn loaded() -> &'static Loaded {
    LOADED.get().expect("LLVM gets no callback but from `Plugin::load`")
}

extern "C" fn add_module_passes(builder: Handle) {
    let plugin = loaded().plugin;
    for pass in plugin.first_passes {
        let pass = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed the builder, and `run_module` gets the type that it expects.
        unsafe { ffi::ml_insert_first_module_pass(builder, pass, run_module) };
    }
    for pass in plugin.followers {
        // SAFETY: LLVM has just passed the builder.
        unsafe { crate::followers::insert(builder, pass) };
    }
}

extern "C" fn add_machine_passes(target: Handle, passes: Handle, config: Handle) {
    let plugin = loaded().plugin;
    for pass in plugin.last_passes {
        let pass = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed both handles, and `run_module` gets the type that it expects.
        unsafe { ffi::ml_insert_last_module_pass(target, passes, pass, run_module) };
    }
    // There is no module yet to report at.
    let report = |message: &str| eprintln!("error: {message}");
    // SAFETY: LLVM has just passed the configuration.
    let pipeline = unsafe { ffi::ml_pipeline_facts(config) };
    for pass in plugin.machine_passes {
        let (name, position) = (pass.name, pass.position);
        if !contained(|| (plugin.uses)(position), report)
            || position.needs_optimisation() && !pipeline.optimises
        {
            continue;
        }
        let (anchor, changes_blocks) = (position.anchor(), position == Position::BeforeEmission);
        let pointer = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed the configuration, the name and the pass are static, and
        // `run_machine` gets the type that it expects.
        let inserted = unsafe {
            let (anchor, name) = (anchor.into(), name.into());
            ffi::ml_insert_machine_pass(config, anchor, name, changes_blocks, pointer, run_machine)
        };
        let complaint = format!("the pass `{name}` cannot run: this target has no {position:?}");
        if inserted.is_null() {
            report(&complaint);
            stop();
        } else if pipeline.is_whole {
            // SAFETY: LLVM has just passed the manager, a whole pipeline frees no pass before it
            // runs, and C++ copies the text.
            unsafe { ffi::ml_expect_machine_pass(passes, inserted, complaint.as_str().into()) };
        }
    }
}

extern "C" fn run_module(pass: *const c_void, context: &ModuleContext) {
    // SAFETY: the pointer was made from a static pass, and LLVM keeps all of the context for the whole
    // call. The second module only reports errors, and only when the pass is over.
    let (pass, mut module, reporter) = unsafe {
        (*pass.cast::<ModulePass>(), ir::Module::new(*context), ir::Module::new(*context))
    };
    let report = |message: &str| reporter.error(message);
    contained(|| pass(&mut module), report).unwrap_or_else(|message| report(&message));
    ir::free_erased();
    if let Some(Err(problems)) = loaded().is_verified.then(|| module.verify()) {
        let name = loaded().plugin.name.to_string_lossy();
        report(&format!("the plugin `{name}` has left invalid IR: {}", problems.trim_end()));
        stop();
    }
}

extern "C" fn run_machine(pass: *const c_void, context: &MachineContext) {
    // SAFETY: `add_machine_passes` made the pointer from a static pass.
    let pass = unsafe { &*pass.cast::<MachinePass>() };
    // SAFETY: LLVM keeps the function and its pass for the whole call.
    let function = unsafe { machine::Function::new(*context, pass.position, loaded().is_verified) };
    let report = |message: &str| function.error(None, message);
    contained(|| (pass.run)(&function), report).unwrap_or_else(|message| report(&message));
    ir::leak_erased();
    if let Err(problem) = contained(|| function.check_changes(), report) {
        report(&format!("the pass `{}` has left invalid code: {problem}", pass.name));
        stop();
    }
}

pub(crate) fn without_unwinding<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let name = || loaded().plugin.name.to_string_lossy();
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(format!("internal error: the plugin `{}` panicked", name())))
}

/// For work that changes code. A panic may leave that half done, so it ends the compilation.
pub(crate) fn contained<T>(work: impl FnOnce() -> T, report: impl FnOnce(&str)) -> T {
    without_unwinding(|| Ok(work())).unwrap_or_else(|message| {
        report(&message);
        stop()
    })
}

/// After an error LLVM goes on with its passes, which would crash on invalid code.
fn stop() -> ! {
    // SAFETY: it may be called at any time.
    unsafe { ffi::ml_stop() }
}
