// A user's plugin that gives every access a tag of its own, and the same number as its source line.
//
// TAG_AT names the extension point. At the end of the optimiser, it lists each function and its
// remaining accesses in a file of the directory TAG_CENSUS. A machine pass lists there the tags that
// it finds by the way that the manual describes.
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/Path.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

// As in mod.rs: the line of all but the accesses that still have their own, which follow it.
static const unsigned MOVED = 1000000;
static unsigned lastLine = MOVED;

static bool isAccess(Instruction &each) {
  return isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst, MemIntrinsic>(each);
}

static unsigned lineOf(Instruction &each) { return each.getDebugLoc() ? each.getDebugLoc().getLine() : 0; }

static void setLine(Instruction &each, unsigned line) {
  each.setDebugLoc(DILocation::get(each.getContext(), line, 0, each.getFunction()->getSubprogram()));
}

static std::string stemOf(Module &module) { return sys::path::stem(module.getSourceFileName()).str(); }

// The kind, and the bytes if they are known.
static std::string shapeOf(Instruction &each) {
  if (!isa<LoadInst, StoreInst>(each))
    return "other/0";
  uint64_t bytes = each.getDataLayout().getTypeStoreSize(getLoadStoreType(&each));
  return std::string(each.getOpcodeName()) + "/" + std::to_string(bytes);
}

struct Tag : PassInfoMixin<Tag> {
  PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    // Some extension points come several times.
    if (function.hasFnAttribute("tagged") || !function.getSubprogram())
      return PreservedAnalyses::all();
    function.addFnAttr("tagged");
    LLVMContext &context = function.getContext();
    for (BasicBlock &block : function)
      for (Instruction &each : block)
        if (isAccess(each)) {
          setLine(each, ++lastLine);
          std::string name = stemOf(*function.getParent()) + "/" + std::to_string(lastLine) + "/" + shapeOf(each);
          each.setMetadata("memloom.tag", MDNode::get(context, MDString::get(context, name)));
        } else if (auto *call = dyn_cast<CallBase>(&each); call && !isa<IntrinsicInst>(call)) {
          // Or `strcmp` and the like would become new accesses.
          call->addFnAttr(Attribute::NoBuiltin);
        }
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }
};

// A load may become one instruction with what extends it, and take that one's line.
static unsigned lineForOther(Instruction &each) {
  auto *load = isa<CastInst>(each) ? dyn_cast<LoadInst>(each.getOperand(0)) : nullptr;
  return load && load->hasOneUse() ? std::max(lineOf(*load), MOVED) : MOVED;
}

struct Census : PassInfoMixin<Census> {
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    std::error_code error;
    raw_fd_ostream out(std::string(getenv("TAG_CENSUS")) + "/" + stemOf(module) + ".census", error);
    for (Function &function : module)
      if (!function.isDeclarationForLinker() && function.getSubprogram()) {
        out << function.getName();
        for (BasicBlock &block : function)
          for (Instruction &each : block)
            if (!isAccess(each) || lineOf(each) <= MOVED)
              setLine(each, lineForOther(each));
            else
              out << " " << stemOf(module) << "/" << lineOf(each) << "/" << shapeOf(each);
        out << "\n";
      }
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }
};

struct Origins : MachineFunctionPass {
  static inline char ID;
  Origins() : MachineFunctionPass(ID) {}

  bool runOnMachineFunction(MachineFunction &function) override {
    DenseMap<unsigned, MDNode *> tags;
    for (BasicBlock &block : function.getFunction())
      for (Instruction &each : block)
        if (MDNode *own = each.getMetadata("memloom.tag"); own && isa<LoadInst, StoreInst>(each))
          tags[getLoadStoreAddressSpace(&each)] = own;
    std::error_code error;
    raw_fd_ostream out(std::string(getenv("TAG_CENSUS")) + "/" + stemOf(*function.getFunction().getParent()) + ".origins",
                       error, sys::fs::OF_Append);
    for (MachineBasicBlock &block : function)
      for (MachineInstr &each : block)
        for (MachineMemOperand *memory : each.memoperands())
          if (MDNode *own = tags.lookup(memory->getAddrSpace()))
            out << cast<MDString>(own->getOperand(0))->getString() << "\n";
    return false;
  }
};

static RegisterTargetPassConfigCallback addOrigins([](auto &, auto &, TargetPassConfig *config) {
  config->insertPass(&FinalizeISelID, new Origins());
});

static void addPasses(PassBuilder &builder) {
  auto tag = [](ModulePassManager &passes, auto...) { passes.addPass(createModuleToFunctionPassAdaptor(Tag())); };
  StringRef place = getenv("TAG_AT");
  if (place == "start")
    builder.registerPipelineStartEPCallback(tag);
  else if (place == "peephole")
    builder.registerPeepholeEPCallback([](FunctionPassManager &passes, auto) { passes.addPass(Tag()); });
  else
    builder.registerOptimizerLastEPCallback(tag);
  builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, auto...) { passes.addPass(Census()); });
}

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "tag-everything", "1", addPasses};
}
