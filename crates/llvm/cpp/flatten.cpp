// Loops, and the inlining and unrolling of chosen calls and loops.
#include "analyses.h"
#include "bridge.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/UnrollLoop.h"

using namespace llvm;

struct LoopFacts {
  BasicBlock *preheader;
  unsigned blockCount, mostRounds;
  bool hasOwnExits;
};

namespace {

// Unrolling leaves the rest of the last round in place behind the exit that it must take, as code
// that only seems to run. A counter makes that exit's condition a constant.
void countRounds(Loop *loop, Analyses &all) {
  const SCEV *bound = all.evolution.getConstantMaxBackedgeTakenCount(loop);
  SmallVector<BasicBlock *> exiting;
  loop->getExitingBlocks(exiting);
  for (BasicBlock *block : exiting) {
    auto *exit = dyn_cast<BranchInst>(block->getTerminator());
    auto *own = dyn_cast<SCEVConstant>(all.evolution.getExitCount(loop, block, ScalarEvolution::ConstantMaximum));
    if (!exit || !own || !APInt::isSameValue(own->getAPInt(), cast<SCEVConstant>(bound)->getAPInt()))
      continue;
    IRBuilder<> builder(loop->getHeader(), loop->getHeader()->begin());
    PHINode *round = builder.CreatePHI(builder.getInt64Ty(), 2);
    builder.SetInsertPoint(loop->getLoopLatch()->getTerminator());
    round->addIncoming(builder.getInt64(0), loop->getLoopPreheader());
    round->addIncoming(builder.CreateAdd(round, builder.getInt64(1)), loop->getLoopLatch());
    builder.SetInsertPoint(exit);
    Value *last = builder.getInt64(own->getAPInt().getZExtValue()), *condition = exit->getCondition();
    exit->setCondition(loop->contains(exit->getSuccessor(0))
                           ? builder.CreateLogicalAnd(builder.CreateICmpNE(round, last), condition)
                           : builder.CreateLogicalOr(builder.CreateICmpEQ(round, last), condition));
    return all.evolution.forgetLoop(loop);
  }
}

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
    Loop *loop = loops[index];
    if (!all.evolution.getSmallConstantMaxTripCount(loop) || !loop->isLoopSimplifyForm() ||
        !loop->isRecursivelyLCSSAForm(all.dominators, all.loops))
      continue;
    // LLVM unrolls no loop that ends in a switch, or in a branch that stays inside it.
    if (loop->getLoopLatch()->getTerminator()->getNumSuccessors() > 1)
      SplitBlockPredecessors(loop->getHeader(), loop->getLoopLatch(), "", &all.dominators, &all.loops, nullptr,
                             true);
    all.evolution.forgetLoop(loop);
    if (all.evolution.getSmallConstantMaxTripCount(loop))
      countRounds(loop, all);
    UnrollLoopOptions options{};
    options.Count = all.evolution.getSmallConstantMaxTripCount(loop);
    options.Force = true;
    hasChanged |= options.Count &&
                  UnrollLoop(loop, options, &all.loops, &all.evolution, &all.dominators, &all.assumptions,
                             &costs, &remarks, true) == LoopUnrollResult::FullyUnrolled;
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
