// The types that cross between the two halves of the bridge. src/ffi.rs mirrors them.
#pragma once

#include "llvm/ADT/StringRef.h"
#include <cstddef>
#include <cstdint>

namespace llvm {
template <typename Unit, typename... Extra> class AnalysisManager;
class Module;
class PassBuilder;
class MachineFunction;
class Pass;
} // namespace llvm

struct Text {
  const char *data;
  size_t length;
  llvm::StringRef ref() const { return {data, length}; }
};

inline Text text(llvm::StringRef ref) { return {ref.data(), ref.size()}; }

template <typename Item> using Sink = void (*)(void *sink, Item);

inline void say(void *sink, Sink<char> add, llvm::StringRef words) {
  for (char each : words)
    add(sink, each);
}

// What a running module pass hands to Rust.
struct ModuleContext {
  llvm::Module *module;
  llvm::PassBuilder *builder;
  llvm::AnalysisManager<llvm::Module> *analyses;
};

// What a running machine pass hands to Rust.
struct MachineContext {
  llvm::MachineFunction *function;
  llvm::Pass *pass;
};
