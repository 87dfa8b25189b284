// For a function that departs from the calling convention.
#include "llvm/CodeGen/MachineRegisterInfo.h"

using namespace llvm;

extern "C" {

void ml_function_stop_preserving(MachineFunction *function, unsigned reg) {
  function->getRegInfo().disableCalleeSavedRegister(reg);
}

bool ml_block_is_landing_pad(MachineBasicBlock *block) { return block->isEHPad(); }
}
