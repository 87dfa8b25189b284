// How functions are reached: by which symbols, and from which places.
#include "bridge.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Instruction.h"
#include "llvm/IR/Module.h"

using namespace llvm;

extern "C" {

bool ml_symbol_is_near(GlobalValue *symbol) { return symbol->isDSOLocal(); }

bool ml_function_has_address_taken(Function *function) {
  return function->hasAddressTaken(nullptr, false, false);
}

void ml_module_clear_flag(Module *module, Text name) {
  if (module->getModuleFlag(name.ref()))
    module->setModuleFlag(Module::Max, name.ref(), uint32_t{0});
}

void ml_instruction_share_own_location(Instruction *instruction, Instruction *other) {
  DISubprogram *function = instruction->getFunction()->getSubprogram();
  if (!function)
    return;
  DILocation *at = instruction->getDebugLoc();
  if (!at)
    at = DILocation::get(function->getContext(), 0, 0, function);
  DebugLoc own = MDNode::replaceWithDistinct(at->clone());
  instruction->setDebugLoc(own);
  other->setDebugLoc(own);
}
}
