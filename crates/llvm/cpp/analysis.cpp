// What LLVM's analyses say about IR, and remarks about what a pass did with it.
#include "bridge.h"
#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

extern "C" {

AAResults *ml_aliases(const ModuleContext *context, Function *function) {
  auto &all = context->analyses->getResult<FunctionAnalysisManagerModuleProxy>(*context->module).getManager();
  all.invalidate(*function, PreservedAnalyses::none());
  return &all.getResult<AAManager>(*function);
}

// 1 if the instruction may read what the access reaches, and 2 if it may write it.
uint8_t ml_aliases_effect(AAResults *aliases, Instruction *instruction, Instruction *access) {
  ModRefInfo effect = aliases->getModRefInfo(instruction, MemoryLocation::get(access));
  return isRefSet(effect) + 2 * isModSet(effect);
}

bool ml_instruction_touches_memory(Instruction *instruction) { return instruction->mayReadOrWriteMemory(); }

void ml_instruction_drop_assumptions(Instruction *instruction) { instruction->dropPoisonGeneratingAnnotations(); }

bool ml_instruction_comes_before(Instruction *first, Instruction *second) { return first->comesBefore(second); }

void ml_value_objects(Value *pointer, void *sink, Sink<const Value *> add) {
  SmallVector<const Value *> objects;
  getUnderlyingObjects(pointer, objects, nullptr, 0);
  for (const Value *object : objects)
    add(sink, object);
}

bool ml_value_small_integer(Value *value, uint64_t *number) {
  auto *constant = dyn_cast<ConstantInt>(value);
  if (!constant || !value->getType()->isIntegerTy() || constant->getValue().getActiveBits() > 64)
    return false;
  *number = constant->getZExtValue();
  return true;
}

bool ml_value_is_disjoint(Value *value) {
  auto *operation = dyn_cast<PossiblyDisjointInst>(value);
  return operation && operation->isDisjoint();
}

// The result has the index 0.
bool ml_function_type_is_signed(Function *function, unsigned index) {
  DISubprogram *source = function->getSubprogram();
  if (!source || !source->getType() || index >= source->getType()->getTypeArray().size())
    return false;
  for (const DIType *type = source->getType()->getTypeArray()[index]; type;) {
    if (auto *basic = dyn_cast<DIBasicType>(type))
      return basic->getSignedness() == DIBasicType::Signedness::Signed;
    auto *derived = dyn_cast<DIDerivedType>(type);
    auto *composite = dyn_cast<DICompositeType>(type);
    type = derived ? derived->getBaseType() : composite ? composite->getBaseType() : nullptr;
  }
  return false;
}

void ml_instruction_remark(Instruction *at, bool isMissed, const char *pass, Text name, Text message) {
  auto report = [&](auto remark) { at->getContext().diagnose(remark << message.ref()); };
  isMissed ? report(OptimizationRemarkMissed(pass, name.ref(), at))
           : report(OptimizationRemark(pass, name.ref(), at));
}
}
