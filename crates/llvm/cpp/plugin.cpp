// Puts passes that are written in Rust into LLVM's pipelines.
#include "bridge.h"
#include "llvm/CodeGen/LazyMachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Signals.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

using RunMachine = void (*)(const void *pass, const MachineContext *);
using RunModule = void (*)(const void *pass, const ModuleContext *);

struct PipelineFacts {
  bool optimises, isWhole;
};

namespace {

struct RustMachinePass : MachineFunctionPass {
  static inline char ID;
  Text name;
  bool changesBlocks;
  const void *pass;
  RunMachine run;

  RustMachinePass(Text name, bool changesBlocks, const void *pass, RunMachine run)
      : MachineFunctionPass(ID), name(name), changesBlocks(changesBlocks), pass(pass), run(run) {}

  StringRef getPassName() const override { return name.ref(); }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<LazyMachineBlockFrequencyInfoPass>();
    if (!changesBlocks)
      usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    MachineContext context{&function, this};
    run(pass, &context);
    return true;
  }
};

struct RustModulePass : PassInfoMixin<RustModulePass> {
  const void *pass;
  RunModule body;
  PassBuilder *builder;

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &analyses) {
    ModuleContext context{&module, builder, &analyses};
    body(pass, &context);
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }
};

// Only the code generator's pipeline is run in every case: the optimiser's last extension point is
// skipped by ThinLTO at -O0, and by llc.
struct RustLastPass : ModulePass {
  static inline char ID;
  TargetMachine *target;
  const void *pass;
  RunModule body;

  RustLastPass(TargetMachine *target, const void *pass, RunModule body)
      : ModulePass(ID), target(target), pass(pass), body(body) {}

  StringRef getPassName() const override { return "IR passes in Rust"; }

  // The assembly printer starts on the module before any pass runs, but after this.
  bool doInitialization(Module &module) override {
    LoopAnalysisManager loops;
    FunctionAnalysisManager functions;
    CGSCCAnalysisManager calls;
    ModuleAnalysisManager modules;
    PassBuilder builder(target);
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(calls);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, calls, modules);
    ModuleContext context{&module, &builder, &modules};
    body(pass, &context);
    return true;
  }

  bool runOnModule(Module &) override { return false; }
};

// LLVM says nothing of a pass whose anchor never came. Only one that is in the pipeline has a resolver.
struct Expectation : ModulePass {
  static inline char ID;
  Pass *expected;
  std::string complaint;

  Expectation(Pass *expected, Text complaint) : ModulePass(ID), expected(expected), complaint(complaint.ref()) {}

  StringRef getPassName() const override { return "Check for a machine pass in Rust"; }

  bool doInitialization(Module &module) override {
    if (!expected->getResolver())
      module.getContext().emitError(complaint);
    return false;
  }

  bool runOnModule(Module &) override { return false; }
};

} // namespace

extern "C" {

void ml_on_code_generation(void (*callback)(TargetMachine *, PassManagerBase *, TargetPassConfig *)) {
  // Never destroyed: LLVM's list of callbacks may go first when the process ends.
  new RegisterTargetPassConfigCallback(
      [callback](TargetMachine &target, PassManagerBase &passes, TargetPassConfig *config) {
        callback(&target, &passes, config);
      });
}

// The anchor must run at most once in a pipeline, which then owns the new pass.
Pass *ml_insert_machine_pass(TargetPassConfig *config, Text anchor, Text name, bool changesBlocks,
                             const void *pass, RunMachine run) {
  const PassInfo *info = PassRegistry::getPassRegistry()->getPassInfo(anchor.ref());
  Pass *made = info ? new RustMachinePass(name, changesBlocks, pass, run) : nullptr;
  if (made)
    config->insertPass(info->getTypeInfo(), made);
  return made;
}

void ml_expect_machine_pass(PassManagerBase *passes, Pass *pass, Text complaint) {
  passes->add(new Expectation(pass, complaint));
}

PipelineFacts ml_pipeline_facts(TargetPassConfig *config) {
  return {config->getOptimizeRegAlloc(), !TargetPassConfig::hasLimitedCodeGenPipeline()};
}

// It removes unfinished output files. No destructor runs, since other threads may be compiling.
[[noreturn]] void ml_stop() {
  errs().flush();
  sys::RunInterruptHandlers();
  std::_Exit(1);
}

void ml_insert_first_module_pass(PassBuilder *builder, const void *pass, RunModule run) {
  builder->registerPipelineStartEPCallback([=](ModulePassManager &passes, OptimizationLevel) {
    passes.addPass(RustModulePass{{}, pass, run, builder});
  });
}

void ml_insert_last_module_pass(TargetMachine *target, PassManagerBase *passes, const void *pass,
                                RunModule run) {
  passes->add(new RustLastPass(target, pass, run));
}

// What goes wrong is said to the sink. Without a function, the pipeline is of module passes.
void ml_module_run(const ModuleContext *context, Function *function, Text pipeline, void *sink,
                   Sink<char> complain) {
  auto &[module, builder, analyses] = *context;
  auto &functions = analyses->getResult<FunctionAnalysisManagerModuleProxy>(*module).getManager();
  auto run = [&](auto passes, auto &unit, auto &manager) {
    manager.invalidate(unit, PreservedAnalyses::none());
    if (Error error = context->builder->parsePassPipeline(passes, pipeline.ref()))
      say(sink, complain, toString(std::move(error)));
    else
      passes.run(unit, manager);
  };
  function ? run(FunctionPassManager(), *function, functions) : run(ModulePassManager(), *module, *analyses);
}
}
