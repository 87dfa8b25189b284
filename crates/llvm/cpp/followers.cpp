// Runs a pass that is written in Rust at each of the optimiser's extension points.
#include "bridge.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;

using RunBlocks = bool (*)(const void *pass, Module *, BasicBlock *const *blocks, size_t count);

namespace {

struct Follower : PassInfoMixin<Follower> {
  const void *pass;
  RunBlocks body;

  bool changes(ArrayRef<BasicBlock *> blocks) {
    return !blocks.empty() && body(pass, blocks[0]->getModule(), blocks.data(), blocks.size());
  }

  PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    SmallVector<BasicBlock *> blocks(make_pointer_range(function));
    return changes(blocks) ? PreservedAnalyses::allInSet<CFGAnalyses>() : PreservedAnalyses::all();
  }

  PreservedAnalyses run(Loop &loop, LoopAnalysisManager &, LoopStandardAnalysisResults &, LPMUpdater &) {
    return changes(loop.getBlocks()) ? getLoopPassPreservedAnalyses() : PreservedAnalyses::all();
  }

  static bool isRequired() { return true; }
};

void append(FunctionPassManager &passes, Follower pass) { passes.addPass(std::move(pass)); }
void append(LoopPassManager &passes, Follower pass) { passes.addPass(std::move(pass)); }
void append(CGSCCPassManager &passes, Follower pass) { passes.addPass(createCGSCCToFunctionPassAdaptor(std::move(pass))); }
void append(ModulePassManager &passes, Follower pass) { passes.addPass(createModuleToFunctionPassAdaptor(std::move(pass))); }

} // namespace

extern "C" void ml_insert_follower(PassBuilder *builder, const void *pass, RunBlocks body) {
  auto add = [=](auto &passes, OptimizationLevel level, auto...) {
    if (level != OptimizationLevel::O0)
      append(passes, Follower{{}, pass, body});
  };
  builder->registerPipelineEarlySimplificationEPCallback(add);
  builder->registerPeepholeEPCallback(add);
  builder->registerLateLoopOptimizationsEPCallback(add);
  builder->registerLoopOptimizerEndEPCallback(add);
  builder->registerScalarOptimizerLateEPCallback(add);
  builder->registerCGSCCOptimizerLateEPCallback(add);
  builder->registerOptimizerEarlyEPCallback(add);
  builder->registerVectorizerStartEPCallback(add);
  builder->registerVectorizerEndEPCallback(add);
  builder->registerOptimizerLastEPCallback(add);
  builder->registerFullLinkTimeOptimizationEarlyEPCallback(add);
  builder->registerFullLinkTimeOptimizationLastEPCallback(add);
}
