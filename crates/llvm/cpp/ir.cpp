// What LLVM's C interface lacks for IR.
#include "bridge.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/FunctionImport.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

// In the order of `Linkage` in Rust.
static const GlobalValue::LinkageTypes LINKAGES[] = {
    GlobalValue::ExternalLinkage, GlobalValue::AvailableExternallyLinkage, GlobalValue::WeakAnyLinkage,
    GlobalValue::InternalLinkage, GlobalValue::PrivateLinkage,             GlobalValue::AppendingLinkage};

struct Location {
  Text workingDirectory, directory, file, function;
  unsigned line, column;
};

extern "C" {

void ml_module_link(Module *module, Text path, void *sink, Sink<char> complain) {
  SMDiagnostic problem;
  std::unique_ptr<Module> other = parseIRFile(path.ref(), problem, module->getContext());
  if (!other)
    return say(sink, complain, problem.getMessage());
  // Triples that differ only in their spelling would draw a warning.
  other->setTargetTriple(module->getTargetTriple());
  other->setDataLayout(module->getDataLayout());
  if (Linker::linkModules(*module, std::move(other)))
    say(sink, complain, "the modules do not link");
}

void ml_module_verify(Module *module, void *sink, Sink<char> complain) {
  std::string problems;
  raw_string_ostream stream(problems);
  if (verifyModule(*module, &stream))
    say(sink, complain, problems);
}

bool ml_module_is_for_library(Module *module) {
  return module->getPICLevel() != PICLevel::NotPIC && module->getPIELevel() == PIELevel::Default;
}

void ml_module_drop_named_metadata(Module *module) {
  while (!module->named_metadata_empty())
    module->eraseNamedMetadata(&*module->named_metadata_begin());
}

void ml_module_keep(Module *module, Text name) {
  if (GlobalValue *symbol = module->getNamedValue(name.ref()))
    appendToCompilerUsed(*module, symbol);
}

void ml_module_erase(Module *module, Text name) {
  if (GlobalValue *symbol = module->getNamedValue(name.ref())) {
    removeFromUsedLists(*module, [&](Constant *each) { return each == symbol; });
    symbol->replaceAllUsesWith(PoisonValue::get(symbol->getType()));
    symbol->eraseFromParent();
  }
}

void ml_module_undefine(Module *module, Text name) {
  GlobalValue *symbol = module->getNamedValue(name.ref());
  if (symbol && !convertToDeclaration(*symbol))
    symbol->eraseFromParent();
}

uint8_t ml_symbol_linkage(GlobalValue *symbol) {
  auto linkage = symbol->isWeakForLinker() ? GlobalValue::WeakAnyLinkage : symbol->getLinkage();
  return find(LINKAGES, linkage) - LINKAGES;
}

void ml_symbol_set_linkage(GlobalValue *symbol, uint8_t linkage) {
  symbol->setLinkage(LINKAGES[linkage]);
  symbol->setVisibility(GlobalValue::DefaultVisibility);
  if (auto *object = dyn_cast<GlobalObject>(symbol))
    object->setComdat(nullptr);
}

void ml_symbol_set_near(GlobalValue *symbol, bool isNear) {
  symbol->setDSOLocal(isNear || symbol->isImplicitDSOLocal());
}

void ml_instruction_diagnose(Instruction *at, Text message, bool isError) {
  at->getContext().diagnose(DiagnosticInfoUnsupported(*at->getFunction(), message.ref(), at->getDebugLoc(),
                                                      isError ? DS_Error : DS_Warning));
}

// A call that can be inlined must have a location if its function has any.
Metadata *ml_instruction_location_or_default(Instruction *instruction) {
  DISubprogram *function = instruction->getFunction()->getSubprogram();
  DILocation *own = instruction->getDebugLoc();
  return own || !function ? own : DILocation::get(function->getContext(), 0, 0, function);
}

void ml_locations(const DILocation *innermost, void *sink, Sink<Location> add) {
  for (const DILocation *at = innermost; at; at = at->getInlinedAt()) {
    DISubprogram *function = at->getScope()->getSubprogram();
    DICompileUnit *unit = function->getUnit();
    add(sink, {text(unit ? unit->getDirectory() : ""), text(at->getDirectory()), text(at->getFilename()),
               text(function->getName()), at->getLine(), at->getColumn()});
  }
}

void ml_module_inline_calls(const ModuleContext *context, Function *callee) {
  auto &analyses =
      context->analyses->getResult<FunctionAnalysisManagerModuleProxy>(*context->module).getManager();
  for (Function &caller : *context->module) {
    SmallVector<CallBase *> calls;
    for (Instruction &each : instructions(caller))
      if (auto *call = dyn_cast<CallBase>(&each); call && call->getCalledFunction() == callee)
        calls.push_back(call);
    if (calls.empty() || !analyses.getResult<TargetIRAnalysis>(caller).areInlineCompatible(&caller, callee))
      continue;
    // Each splits its block, and moves all that is behind it.
    for (CallBase *call : reverse(calls)) {
      InlineFunctionInfo information;
      InlineFunction(*call, information);
    }
  }
}

Value *ml_build_atomic_result(IRBuilder<> *builder, AtomicRMWInst *update) {
  return buildAtomicRMWValue(update->getOperation(), *builder, update, update->getValOperand());
}

bool ml_call_reaches_memory(CallBase *call) { return !call->onlyAccessesInaccessibleMemory(); }

BasicBlock *ml_invoke_split_normal_edge(InvokeInst *call) {
  return SplitEdge(call->getParent(), call->getNormalDest());
}

// Its memory stays until ml_instruction_free.
void ml_instruction_detach(Instruction *instruction) {
  if (!instruction->getType()->isVoidTy())
    instruction->replaceAllUsesWith(PoisonValue::get(instruction->getType()));
  instruction->removeFromParent();
  instruction->dropAllReferences();
}

void ml_instruction_free(Instruction *instruction) { instruction->deleteValue(); }

BasicBlock *ml_block_split(Instruction *at) { return at->getParent()->splitBasicBlock(at); }

Instruction *ml_block_first_place(BasicBlock *block) {
  auto place = block->getFirstInsertionPt();
  return place == block->end() ? nullptr : &*place;
}

void ml_module_diagnose(Module *module, Text message, bool isError) {
  module->getContext().diagnose(DiagnosticInfoGeneric(message.ref(), isError ? DS_Error : DS_Warning));
}

bool ml_attribute_is_flag(unsigned kind) { return Attribute::isEnumAttrKind(static_cast<Attribute::AttrKind>(kind)); }

Text ml_module_debug_flags(Module *module) {
  for (DICompileUnit *unit : module->debug_compile_units())
    return text(unit->getFlags());
  return text("");
}

void ml_module_keep_only_line_tables(Module *module) { stripNonLineTableDebugInfo(*module); }

const Value *ml_value_constant_offset(const Function *in, const Value *value, int64_t *bytes) {
  if (!value->getType()->isPointerTy())
    return value;
  const DataLayout &layout = in->getDataLayout();
  APInt offset(layout.getIndexTypeSizeInBits(value->getType()), 0);
  const Value *base = value->stripAndAccumulateConstantOffsets(layout, offset, true);
  *bytes = offset.getSExtValue();
  return base;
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
