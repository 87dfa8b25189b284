// The analyses of a function's loops.
#pragma once

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"

// Made afresh, since a pass in Rust does not tell LLVM's analysis managers what it changes.
struct Analyses {
  llvm::DominatorTree dominators;
  llvm::LoopInfo loops;
  llvm::AssumptionCache assumptions;
  llvm::TargetLibraryInfoImpl library;
  llvm::TargetLibraryInfo functions;
  llvm::ScalarEvolution evolution;

  explicit Analyses(llvm::Function &function)
      : dominators(function), loops(dominators), assumptions(function),
        library(function.getParent()->getTargetTriple()), functions(library),
        evolution(function, functions, assumptions, dominators, loops) {}
};
