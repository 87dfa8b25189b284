// The types that cross between the two halves of the bridge. src/ffi.rs mirrors them.
#pragma once

#include "llvm/ADT/StringRef.h"
#include <cstddef>
#include <cstdint>

namespace llvm {
class MachineFunction;
class Pass;
} // namespace llvm

struct Text {
  const char *data;
  size_t length;
  llvm::StringRef ref() const { return {data, length}; }
};

inline Text text(llvm::StringRef ref) { return {ref.data(), ref.size()}; }

// What a running machine pass hands to Rust.
struct MachineContext {
  llvm::MachineFunction *function;
  llvm::Pass *pass;
};
