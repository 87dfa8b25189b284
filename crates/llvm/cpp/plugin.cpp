// Puts passes that are written in Rust into LLVM's pipelines.
#include "bridge.h"
#include "llvm/CodeGen/LazyMachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

using RunMachine = void (*)(const void *pass, const MachineContext *);
using RunModule = void (*)(const void *pass, Module *);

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

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    body(pass, &module);
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }
};

} // namespace

extern "C" {

void ml_on_code_generation(void (*callback)(TargetPassConfig *)) {
  // Never destroyed: LLVM's list of callbacks may go first when the process ends.
  new RegisterTargetPassConfigCallback(
      [callback](TargetMachine &, PassManagerBase &, TargetPassConfig *config) { callback(config); });
}

// The anchor must run at most once in a pipeline, which then owns the new pass.
bool ml_insert_machine_pass(TargetPassConfig *config, Text anchor, Text name, bool changesBlocks,
                            const void *pass, RunMachine run) {
  const PassInfo *info = PassRegistry::getPassRegistry()->getPassInfo(anchor.ref());
  if (info)
    config->insertPass(info->getTypeInfo(), new RustMachinePass(name, changesBlocks, pass, run));
  return info != nullptr;
}

void ml_insert_first_module_pass(PassBuilder *builder, const void *pass, RunModule run) {
  builder->registerPipelineStartEPCallback([=](ModulePassManager &passes, OptimizationLevel) {
    passes.addPass(RustModulePass{{}, pass, run});
  });
}
}
