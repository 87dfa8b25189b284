use crate::ffi::{self, Handle, MachineContext, ModuleContext};
use crate::{ir, machine};
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// Where in code generation a machine pass runs.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    /// Before prologues exist. Only when optimising.
    AfterRegisterAllocation,
    /// When every instruction is final; on RISC-V, at every level of optimisation.
    BeforeEmission,
}

impl Position {
    pub(crate) fn precedes_allocation(self) -> bool {
        matches!(
            self,
            Self::AfterSelection
                | Self::AfterOptimisation
                | Self::BeforeCoalescing
                | Self::BeforeRegisterAllocation
        )
    }

    /// The pass to follow. None of these runs twice in a pipeline.
    fn anchor(self) -> &'static str {
        match self {
            Self::AfterSelection => "finalize-isel",
            Self::AfterOptimisation => "processimpdefs",
            Self::BeforeCoalescing => "twoaddressinstruction",
            Self::BeforeRegisterAllocation => "machine-scheduler",
            Self::AfterRegisterAllocation => "stack-slot-coloring",
            Self::BeforeEmission => "unpack-mi-bundles",
        }
    }
}

pub struct MachinePass {
    pub name: &'static str,
    pub position: Position,
    /// An error is reported at the function.
    pub run: fn(&machine::Function) -> Result<(), String>,
}

pub type ModulePass = fn(&mut ir::Module) -> Result<(), String>;

pub struct Plugin {
    pub name: &'static CStr,
    /// They run on each module before the optimiser does, at every level, but not again at link time.
    pub first_passes: &'static [ModulePass],
    /// When optimising, they run at each later extension point, behind the passes that the plugins
    /// loaded before this one have there.
    pub followers: &'static [crate::Follower],
    /// They run once on the final IR of whatever becomes machine code: under LTO, in the linker.
    pub last_passes: &'static [ModulePass],
    pub machine_passes: &'static [MachinePass],
    /// Whether to insert the machine passes at a position. Even one that does nothing has LLVM
    /// analyse the function afresh, and before register allocation that changes the result.
    pub uses: fn(Position) -> bool,
}

/// LLVM's `PassPluginLibraryInfo`, version 2.
#[repr(C)]
pub struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: extern "C" fn(Handle),
    before_code_generation: *const c_void,
}

static LOADED: OnceLock<&'static Plugin> = OnceLock::new();

impl Plugin {
    /// For [`export_plugin!`](crate::export_plugin). The linker calls it once for each module.
    #[doc(hidden)]
    pub fn load(&'static self) -> PluginInfo {
        LOADED.get_or_init(|| {
            // SAFETY: the callback is a plain function, valid for as long as the plugin is loaded.
            unsafe { ffi::ml_on_code_generation(add_machine_passes) };
            self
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

/// Makes a `static` [`Plugin`] the one that LLVM finds in this file.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:expr) => {
        #[allow(unsafe_code, reason = "LLVM looks the plugin up by this name")]
        #[unsafe(no_mangle)]
        pub extern "C" fn llvmGetPassPluginInfo() -> $crate::PluginInfo {
            $plugin.load()
        }
    };
}

extern "C" fn add_module_passes(builder: Handle) {
    for pass in LOADED.get().into_iter().flat_map(|plugin| plugin.first_passes) {
        let pass = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed the builder, and `run_module` gets the type that it expects.
        unsafe { ffi::ml_insert_first_module_pass(builder, pass, run_module) };
    }
    for pass in LOADED.get().into_iter().flat_map(|plugin| plugin.followers) {
        // SAFETY: LLVM has just passed the builder.
        unsafe { crate::followers::insert(builder, pass) };
    }
}

extern "C" fn add_machine_passes(target: Handle, passes: Handle, config: Handle) {
    for pass in LOADED.get().into_iter().flat_map(|plugin| plugin.last_passes) {
        let pass = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed both handles, and `run_module` gets the type that it expects.
        unsafe { ffi::ml_insert_last_module_pass(target, passes, pass, run_module) };
    }
    let Some(plugin) = LOADED.get() else { return };
    for pass in plugin.machine_passes.iter().filter(|pass| (plugin.uses)(pass.position)) {
        let (anchor, name) = (pass.position.anchor().into(), pass.name.into());
        let changes_blocks = pass.position == Position::BeforeEmission;
        let pointer = std::ptr::from_ref(pass).cast();
        // SAFETY: LLVM has just passed the configuration, the name and the pass are static, and
        // `run_machine` gets the type that it expects.
        let found = unsafe {
            ffi::ml_insert_machine_pass(config, anchor, name, changes_blocks, pointer, run_machine)
        };
        if !found {
            // There is no function yet to report at, and going on would skip the pass silently.
            eprintln!("error: this LLVM has no place for the pass `{}`", pass.name);
            std::process::exit(1);
        }
    }
}

extern "C" fn run_module(pass: *const c_void, context: &ModuleContext) {
    // SAFETY: the pointer was made from a static pass, and LLVM keeps all of the context
    // for the whole call.
    let (pass, mut module) = unsafe { (*pass.cast::<ModulePass>(), ir::Module::new(*context)) };
    if let Err(message) = without_unwinding(|| pass(&mut module)) {
        module.error(&message);
    }
    ir::free_erased();
}

extern "C" fn run_machine(pass: *const c_void, context: &MachineContext) {
    // SAFETY: `add_machine_passes` made the pointer from a static pass.
    let pass = unsafe { &*pass.cast::<MachinePass>() };
    // SAFETY: LLVM keeps the function and its pass for the whole call.
    let function = unsafe { machine::Function::new(*context, pass.position) };
    if let Err(message) = without_unwinding(|| (pass.run)(&function)) {
        function.error(None, &message);
    }
}

pub(crate) fn without_unwinding<T>(pass: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(pass))
        .unwrap_or_else(|_| Err("internal error: a pass panicked".to_owned()))
}
