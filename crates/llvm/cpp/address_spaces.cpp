// Moves accesses to other address spaces, and edits what machine instructions remember of them.
#include "bridge.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/KnownBits.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

using namespace llvm;

extern "C" {

// An intrinsic's name has the types of its pointers in it.
void ml_access_repoint(Instruction *access, unsigned index, Value *pointer) {
  auto *call = dyn_cast<MemIntrinsic>(access);
  SmallVector<Type *> types;
  if (call)
    Intrinsic::getIntrinsicSignature(call->getCalledFunction(), types);
  access->setOperand(index, pointer);
  if (call) {
    types[index] = pointer->getType();
    call->setCalledFunction(Intrinsic::getOrInsertDeclaration(call->getModule(), call->getIntrinsicID(), types));
  }
}

bool ml_is_copy_or_fill(Value *value) { return isa<MemIntrinsic>(value); }

bool ml_local_is_promotable(AllocaInst *local) { return local->isStaticAlloca() && isAllocaPromotable(local); }

unsigned ml_value_trailing_zeros(Module *module, Value *value) {
  return computeKnownBits(value, module->getDataLayout()).countMinTrailingZeros();
}

void ml_function_set_pure(Function *function) {
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  function->setSpeculatable();
  function->setNoSync();
  function->setDoesNotFreeMemory();
}

void ml_memory_clear_volatile(MachineFunction *function, MachineInstr *instruction, unsigned index) {
  SmallVector<MachineMemOperand *> all(instruction->memoperands());
  all[index] = function->getMachineMemOperand(all[index], all[index]->getFlags() & ~MachineMemOperand::MOVolatile);
  instruction->setMemRefs(*function, all);
}

void ml_memory_add_unknown(MachineFunction *function, MachineInstr *instruction, unsigned addressSpace) {
  auto flags = MachineMemOperand::MOVolatile;
  flags |= instruction->mayLoad() ? MachineMemOperand::MOLoad : MachineMemOperand::MONone;
  flags |= instruction->mayStore() ? MachineMemOperand::MOStore : MachineMemOperand::MONone;
  instruction->addMemOperand(*function, function->getMachineMemOperand(MachinePointerInfo(addressSpace), flags,
                                                                       LocationSize::beforeOrAfterPointer(), Align()));
}

void ml_instruction_forbid_merging(MachineInstr *instruction) { instruction->setFlag(MachineInstr::NoMerge); }

const BasicBlock *ml_instruction_ir_block(const MachineInstr *instruction) {
  return instruction->getParent()->getBasicBlock();
}
}
