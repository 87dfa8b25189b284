// Offers each innermost loop to Rust, and unrolls it as far as that says.
#include "analyses.h"
#include "bridge.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Transforms/Utils/LoopSimplify.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/UnrollLoop.h"

using namespace llvm;

struct Offer {
  BasicBlock *const *blocks;
  size_t blockCount;
  unsigned depth;
  Loop *loop;
  ScalarEvolution *evolution;
};

struct Rounds {
  unsigned most, divisor;
  bool areCounted;
};

struct Unrolling {
  unsigned copies;
  bool hasRemainderLoop;
};

extern "C" {

Rounds ml_loop_rounds(const Offer *offer) {
  auto [blocks, count, depth, loop, evolution] = *offer;
  BasicBlock *latch = loop->getLoopLatch();
  bool areCounted = latch && latch == loop->getExitingBlock() && evolution->hasLoopInvariantBackedgeTakenCount(loop);
  return {evolution->getSmallConstantMaxTripCount(loop), areCounted ? evolution->getSmallConstantTripMultiple(loop) : 1,
          areCounted};
}

// What the instruction's address gains in each round, if it is a load or a store and that is fixed.
int64_t ml_loop_stride(const Offer *offer, Value *access) {
  Value *pointer = getLoadStorePointerOperand(access);
  auto *walk = pointer ? dyn_cast<SCEVAddRecExpr>(offer->evolution->getSCEV(pointer)) : nullptr;
  if (!walk || walk->getLoop() != offer->loop)
    return 0;
  auto *step = dyn_cast<SCEVConstant>(walk->getStepRecurrence(*offer->evolution));
  return step ? step->getAPInt().trySExtValue().value_or(0) : 0;
}

bool ml_loop_distance(const Offer *offer, Value *one, Value *other, int64_t *distance) {
  Value *pointers[] = {getLoadStorePointerOperand(one), getLoadStorePointerOperand(other)};
  if (!pointers[0] || !pointers[1] || pointers[0]->getType() != pointers[1]->getType())
    return false;
  ScalarEvolution &evolution = *offer->evolution;
  auto difference = evolution.computeConstantDifference(evolution.getSCEV(pointers[0]), evolution.getSCEV(pointers[1]));
  *distance = difference ? difference->getSExtValue() : 0;
  return difference.has_value();
}

void ml_function_unroll_partly(Function *function, void *chooser, Unrolling (*choose)(void *, const Offer *)) {
  Analyses all(*function);
  TargetTransformInfo costs(function->getDataLayout());
  OptimizationRemarkEmitter remarks(function, nullptr);
  for (Loop *loop : all.loops.getLoopsInPreorder()) {
    if (!loop->isInnermost() || hasUnrollTransformation(loop) & TM_Disable)
      continue;
    Offer offer{loop->getBlocks().data(), loop->getNumBlocks(), loop->getLoopDepth(), loop, &all.evolution};
    Unrolling choice = choose(chooser, &offer);
    if (choice.copies < 2 || !loop->getLoopLatch() || !loop->isSafeToClone())
      continue;
    simplifyLoop(loop, &all.dominators, &all.loops, &all.evolution, &all.assumptions, nullptr, false);
    formLCSSARecursively(*loop->getOutermostLoop(), all.dominators, &all.loops, &all.evolution);
    UnrollLoopOptions options{};
    options.Count = choice.copies;
    options.Force = true;
    options.Runtime = choice.hasRemainderLoop;
    options.SCEVExpansionBudget = 4;
    UnrollLoop(loop, options, &all.loops, &all.evolution, &all.dominators, &all.assumptions, &costs, &remarks, true);
  }
}
}
