// What instructions do besides giving a value, and how they compute addresses.
#include "bridge.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

struct Term {
  Value *index;
  int64_t scale;
};

extern "C" {

bool ml_instruction_is_observable(Instruction *instruction) {
  if (isAssumeLikeIntrinsic(instruction))
    return false;
  auto *call = dyn_cast<CallBase>(instruction);
  return instruction->isVolatile() || instruction->isAtomic() || instruction->mayThrow() ||
         (call && isModOrRefSet(call->getMemoryEffects().getModRef(IRMemLocation::InaccessibleMem)));
}

void ml_call_touch_only_hidden_state(CallBase *call, bool writes) {
  call->setMemoryEffects(MemoryEffects::inaccessibleMemOnly(writes ? ModRefInfo::ModRef : ModRefInfo::Ref));
}

void ml_call_define_result(CallBase *call) { call->addRetAttr(Attribute::NoUndef); }

uint64_t ml_call_argument_alignment(CallBase *call, unsigned index) {
  return call->getParamAlign(index).valueOrOne().value();
}

// The last term has no index, and is the constant part.
void ml_offset_terms(GetElementPtrInst *offset, void *sink, Sink<Term> add) {
  const DataLayout &layout = offset->getDataLayout();
  unsigned bits = layout.getIndexTypeSizeInBits(offset->getType());
  SmallMapVector<Value *, APInt, 4> terms;
  APInt constant(bits, 0);
  if (bits > 64 || !offset->collectOffset(layout, bits, terms, constant))
    return;
  for (auto &[index, scale] : terms)
    add(sink, {index, scale.getSExtValue()});
  add(sink, {nullptr, constant.getSExtValue()});
}
}
