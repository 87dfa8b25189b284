// Loops, and the inlining and unrolling of chosen calls and loops.
#include "bridge.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/UnrollLoop.h"

using namespace llvm;

struct LoopFacts {
  BasicBlock *preheader;
  unsigned blockCount, mostRounds;
  bool hasOwnExits;
};

namespace {

// Made afresh, since a pass in Rust does not tell LLVM's analysis managers what it changes.
struct Analyses {
  DominatorTree dominators;
  LoopInfo loops;
  AssumptionCache assumptions;
  TargetLibraryInfoImpl library;
  TargetLibraryInfo functions;
  ScalarEvolution evolution;

  explicit Analyses(Function &function)
      : dominators(function), loops(dominators), assumptions(function),
        library(function.getParent()->getTargetTriple()), functions(library),
        evolution(function, functions, assumptions, dominators, loops) {}
};

} // namespace

extern "C" {

// The blocks of all loops go to one sink, in the order of the loops.
void ml_function_loops(Function *function, void *loopSink, Sink<LoopFacts> addLoop, void *blockSink,
                       Sink<BasicBlock *> addBlock) {
  Analyses all(*function);
  for (Loop *loop : all.loops.getLoopsInPreorder()) {
    addLoop(loopSink, {loop->getLoopPreheader(), loop->getNumBlocks(),
                       all.evolution.getSmallConstantMaxTripCount(loop), loop->hasDedicatedExits()});
    for (BasicBlock *block : loop->blocks())
      addBlock(blockSink, block);
  }
}

bool ml_function_unroll(Function *function, const size_t *chosen, size_t count) {
  Analyses all(*function);
  TargetTransformInfo costs(function->getDataLayout());
  OptimizationRemarkEmitter remarks(function, nullptr);
  auto loops = all.loops.getLoopsInPreorder();
  bool hasChanged = false;
  for (size_t index : ArrayRef(chosen, count)) {
    UnrollLoopOptions options{};
    options.Count = all.evolution.getSmallConstantMaxTripCount(loops[index]);
    options.Force = true;
    if (options.Count && loops[index]->isRecursivelyLCSSAForm(all.dominators, all.loops))
      hasChanged |= UnrollLoop(loops[index], options, &all.loops, &all.evolution, &all.dominators,
                               &all.assumptions, &costs, &remarks, true) != LoopUnrollResult::Unmodified;
  }
  return hasChanged;
}

bool ml_function_can_be_inlined(Function *function) {
  if (function->isDeclaration() || function->isInterposable() || function->hasFnAttribute(Attribute::Naked))
    return false;
  // It would refuse any function that calls itself.
  InlineResult result = isInlineViable(*function);
  return result.isSuccess() || StringRef(result.getFailureReason()) == "recursive call";
}

bool ml_call_inline(CallBase *call, Function *callee) {
  call->setCalledOperand(callee);
  InlineFunctionInfo information;
  return InlineFunction(*call, information).isSuccess();
}
}
