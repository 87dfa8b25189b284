// What LLVM's C interface lacks for IR.
#include "bridge.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

extern "C" {

void ml_module_error(Module *module, Text message) { module->getContext().emitError(message.ref()); }

Text ml_module_debug_flags(Module *module) {
  for (DICompileUnit *unit : module->debug_compile_units())
    return text(unit->getFlags());
  return text("");
}

void ml_module_keep_only_line_tables(Module *module) { stripNonLineTableDebugInfo(*module); }

bool ml_value_fixed_address(const Function *in, const Value *value, uint64_t *address) {
  if (!value->getType()->isPointerTy())
    return false;
  const DataLayout &layout = in->getDataLayout();
  APInt offset(layout.getIndexTypeSizeInBits(value->getType()), 0);
  auto *cast = dyn_cast<Operator>(value->stripAndAccumulateConstantOffsets(layout, offset, true));
  if (!cast || cast->getOpcode() != Instruction::IntToPtr)
    return false;
  auto *number = dyn_cast<ConstantInt>(cast->getOperand(0));
  if (number)
    *address = number->getLimitedValue() + offset.getSExtValue();
  return number != nullptr;
}

const DIType *ml_global_source_type(GlobalVariable *global) {
  SmallVector<DIGlobalVariableExpression *, 1> entries;
  global->getDebugInfo(entries);
  return entries.empty() ? nullptr : entries.front()->getVariable()->getType();
}

unsigned ml_source_type_tag(const DIType *type) { return type->getTag(); }

const DIType *ml_source_type_base(const DIType *type) {
  if (auto *derived = dyn_cast<DIDerivedType>(type))
    return derived->getBaseType();
  if (auto *composite = dyn_cast<DICompositeType>(type))
    return composite->getBaseType();
  return nullptr;
}

bool ml_global_has_final_definition(GlobalVariable *global) {
  return global->isStrongDefinitionForLinker() || global->hasLinkOnceODRLinkage() ||
         global->hasWeakODRLinkage();
}
}
