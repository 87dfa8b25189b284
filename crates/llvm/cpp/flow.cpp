// Where machine instructions come from, which blocks lead to which, and what nothing needs.
#include "bridge.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFunction.h"

using namespace llvm;

extern "C" {

const void *ml_instruction_location(const MachineInstr *instruction) {
  return instruction->getDebugLoc().get();
}

bool ml_instruction_is_dead(const MachineInstr *instruction) {
  return instruction->isDead(instruction->getMF()->getRegInfo());
}

void ml_instruction_set_up_frame(MachineInstr *instruction) { instruction->setFlag(MachineInstr::FrameSetup); }

MachineInstr *ml_instruction_repeat(const MachineInstr *instruction, MachineInstr *before) {
  MachineInstr *copy = before->getMF()->CloneMachineInstr(instruction);
  copy->setDebugLoc(before->getDebugLoc());
  before->getParent()->insert(before->getIterator(), copy);
  return copy;
}

void ml_function_dominators(MachineFunction *function, void *sink, Sink<MachineBasicBlock *> add) {
  MachineDominatorTree tree(*function);
  for (MachineBasicBlock &block : *function) {
    MachineDomTreeNode *node = tree.getNode(&block);
    add(sink, node && node->getIDom() ? node->getIDom()->getBlock() : nullptr);
  }
}
}
