// Reads and edits a MachineFunction.
#include "bridge.h"
#include "llvm/CodeGen/LazyMachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/LivePhysRegs.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

struct FunctionFacts {
  const Function *ir;
  unsigned number, opcodeCount, registerCount;
  bool isOutlined, isOptimised, callersKnowItsRegisters;
  uint64_t frameBytes;
};

struct InstructionFacts {
  unsigned opcode, operandCount, memoryOperandCount;
  bool isMeta, isCall, isTerminator, isBarrier, isIndirectBranch, isInlineAssembly, touchesMemory,
      setsUpFrame, destroysFrame, isReturn, isPhi, isCopy, mayLoad, mayStore, hasSideEffects;
};

enum class OperandKind : uint8_t { Other, Register, Number, Block, Global, Name, Clobbers, Label, Slot };

struct OperandFacts {
  OperandKind kind;
  bool isDefinition, isImplicit, isUndefined;
  unsigned targetFlags;
  int64_t number;
  const void *pointer;
  Text name;
};

enum class Place : uint8_t { Unknown, Ir, Spill, Fixed, Local, Outgoing, JumpTable, Constants };

struct MemoryFacts {
  Place place;
  bool loads, stores, isVolatile, isAtomic;
  const Value *pointer;
  int64_t offset;
  unsigned addressSpace;
  uint64_t bytes;
};

static const TargetInstrInfo &instructions(MachineFunction *function) {
  return *function->getSubtarget().getInstrInfo();
}

static const TargetRegisterInfo &registers(MachineFunction *function) {
  return *function->getSubtarget().getRegisterInfo();
}

static Place placeOf(const MachineMemOperand &operand, const MachineFrameInfo &frame) {
  const PseudoSourceValue *pseudo = operand.getPseudoValue();
  if (!pseudo)
    return operand.getValue() ? Place::Ir : Place::Unknown;
  if (auto *slot = dyn_cast<FixedStackPseudoSourceValue>(pseudo)) {
    int index = slot->getFrameIndex();
    return frame.isSpillSlotObjectIndex(index) ? Place::Spill
           : frame.isFixedObjectIndex(index)   ? Place::Fixed
                                               : Place::Local;
  }
  return pseudo->isStack()          ? Place::Outgoing
         : pseudo->isJumpTable()    ? Place::JumpTable
         : pseudo->isConstantPool() ? Place::Constants
                                    : Place::Unknown;
}

extern "C" {

FunctionFacts ml_function_facts(MachineFunction *function) {
  const TargetMachine &target = function->getTarget();
  return {&function->getFunction(),
          function->getFunctionNumber(),
          instructions(function).getNumOpcodes(),
          registers(function).getNumRegs(),
          function->isOutlined(),
          target.getOptLevel() != CodeGenOptLevel::None,
          target.Options.EnableIPRA != 0,
          function->getFrameInfo().getStackSize()};
}

void ml_function_diagnose(MachineFunction *function, const MachineInstr *at, Text message, bool isError) {
  const Function &ir = function->getFunction();
  ir.getContext().diagnose(DiagnosticInfoUnsupported(ir, message.ref(), at ? at->getDebugLoc() : DebugLoc(),
                                                     isError ? DS_Error : DS_Warning));
}

bool ml_function_has_exact_flow(MachineFunction *function) {
  return function->getProperties().hasTracksLiveness() && !function->getProperties().hasFailsVerification();
}

void ml_function_stop_verifying(MachineFunction *function) {
  function->getProperties().setFailsVerification();
}

Text ml_function_architecture(MachineFunction *function) {
  return text(Triple::getArchTypeName(function->getTarget().getTargetTriple().getArch()));
}

Text ml_opcode_name(MachineFunction *function, unsigned opcode) {
  return text(instructions(function).getName(opcode));
}

Text ml_register_name(MachineFunction *function, unsigned reg) {
  return text(registers(function).getName(reg));
}

bool ml_registers_overlap(MachineFunction *function, unsigned a, unsigned b) {
  return registers(function).regsOverlap(a, b);
}

bool ml_register_is_reserved(MachineFunction *function, unsigned reg) {
  return function->getRegInfo().isReserved(reg);
}

bool ml_target_flag(MachineFunction *function, Text name, unsigned *flag) {
  for (auto [value, known] : instructions(function).getSerializableDirectMachineOperandTargetFlags())
    if (name.ref() == known) {
      *flag = value;
      return true;
    }
  return false;
}

Text ml_symbol_name(MachineFunction *function, const GlobalValue *global) {
  return text(function->getTarget().getSymbol(global)->getName());
}

void ml_function_blocks(MachineFunction *function, void *sink, Sink<MachineBasicBlock *> add) {
  for (MachineBasicBlock &block : *function)
    add(sink, &block);
}

void ml_function_table_targets(MachineFunction *function, void *sink, Sink<MachineBasicBlock *> add) {
  if (const MachineJumpTableInfo *info = function->getJumpTableInfo())
    for (const MachineJumpTableEntry &table : info->getJumpTables())
      for (MachineBasicBlock *block : table.MBBs)
        add(sink, block);
}

void ml_block_successors(MachineBasicBlock *block, void *sink, Sink<MachineBasicBlock *> add) {
  for (MachineBasicBlock *successor : block->successors())
    add(sink, successor);
}

void ml_block_instructions(MachineBasicBlock *block, void *sink, Sink<MachineInstr *> add) {
  for (MachineInstr &instruction : block->instrs())
    add(sink, &instruction);
}

void ml_block_live(MachineBasicBlock *block, bool atEnd, void *sink, Sink<unsigned> add) {
  LivePhysRegs live(registers(block->getParent()));
  atEnd ? live.addLiveOuts(*block) : live.addLiveIns(*block);
  for (MCPhysReg reg : live)
    add(sink, reg);
}

// From the last bundle to the first: the registers that are live before it, and a zero.
void ml_block_liveness(MachineBasicBlock *block, void *sink, Sink<unsigned> add) {
  LivePhysRegs live(registers(block->getParent()));
  live.addLiveOuts(*block);
  for (MachineInstr &bundle : reverse(*block)) {
    live.stepBackward(bundle);
    for (MCPhysReg reg : live)
      add(sink, reg);
    add(sink, 0);
  }
}

bool ml_instruction_is_inside_bundle(const MachineInstr *instruction) { return instruction->isInsideBundle(); }

bool ml_block_is_entered_indirectly(MachineBasicBlock *block) {
  return block->hasAddressTaken() || block->isEHPad() || block->isInlineAsmBrIndirectTarget();
}

// All at once, because the lazy analysis starts afresh each time it is asked.
void ml_function_frequencies(MachineFunction *function, Pass *pass, void *sink, Sink<double> add) {
  auto &frequencies = pass->getAnalysis<LazyMachineBlockFrequencyInfoPass>().getBFI();
  for (MachineBasicBlock &block : *function)
    add(sink, frequencies.getBlockFreqRelativeToEntryBlock(&block));
}

MachineBasicBlock *ml_block_add_behind(MachineBasicBlock *block) {
  MachineBasicBlock *added = block->getParent()->CreateMachineBasicBlock();
  block->getParent()->insert(std::next(block->getIterator()), added);
  return added;
}

InstructionFacts ml_instruction_facts(const MachineInstr *instruction) {
  return {instruction->getOpcode(),
          instruction->getNumOperands(),
          instruction->getNumMemOperands(),
          instruction->isMetaInstruction(),
          instruction->isCall(),
          instruction->isTerminator(),
          instruction->isBarrier(),
          instruction->isIndirectBranch(),
          instruction->isInlineAsm(),
          instruction->mayLoadOrStore(),
          instruction->getFlag(MachineInstr::FrameSetup),
          instruction->getFlag(MachineInstr::FrameDestroy),
          instruction->isReturn(),
          instruction->isPHI(),
          instruction->isCopy(),
          instruction->mayLoad(),
          instruction->mayStore(),
          instruction->hasUnmodeledSideEffects()};
}

MachineBasicBlock *ml_instruction_block(MachineInstr *instruction) { return instruction->getParent(); }

MachineInstr *ml_instruction_next(MachineInstr *instruction) { return instruction->getNextNode(); }

unsigned ml_instruction_bytes(MachineFunction *function, const MachineInstr *instruction) {
  return instructions(function).getInstSizeInBytes(*instruction);
}

OperandFacts ml_instruction_operand(const MachineInstr *instruction, unsigned index) {
  const MachineOperand &operand = instruction->getOperand(index);
  OperandFacts facts{OperandKind::Other, false, false, false, operand.getTargetFlags(), 0, nullptr, text("")};
  if (operand.isReg()) {
    facts.kind = OperandKind::Register;
    facts.isDefinition = operand.isDef();
    facts.isImplicit = operand.isImplicit();
    facts.isUndefined = operand.isUndef();
    facts.number = operand.getReg().id();
  } else if (operand.isFI()) {
    facts.kind = OperandKind::Slot;
    facts.number = operand.getIndex();
  } else if (operand.isImm()) {
    facts.kind = OperandKind::Number;
    facts.number = operand.getImm();
  } else if (operand.isMBB()) {
    facts.kind = OperandKind::Block;
    facts.pointer = operand.getMBB();
  } else if (operand.isGlobal()) {
    facts.kind = OperandKind::Global;
    facts.pointer = static_cast<const Value *>(operand.getGlobal());
  } else if (operand.isSymbol()) {
    facts.kind = OperandKind::Name;
    facts.name = text(operand.getSymbolName());
  } else if (operand.isMCSymbol()) {
    facts.kind = OperandKind::Name;
    facts.name = text(operand.getMCSymbol()->getName());
  } else if (operand.isRegMask()) {
    facts.kind = OperandKind::Clobbers;
    facts.pointer = operand.getRegMask();
  }
  return facts;
}

bool ml_mask_clobbers(const uint32_t *mask, unsigned reg) {
  return MachineOperand::clobbersPhysReg(mask, reg);
}

MemoryFacts ml_instruction_memory(MachineFunction *function, const MachineInstr *instruction,
                                  unsigned index) {
  const MachineMemOperand &operand = *instruction->memoperands()[index];
  LocationSize size = operand.getSize();
  bool isSized = size.hasValue() && !size.isScalable();
  return {placeOf(operand, function->getFrameInfo()), operand.isLoad(), operand.isStore(),
          operand.isVolatile(), operand.isAtomic(), operand.getValue(), operand.getOffset(), operand.getAddrSpace(),
          isSized ? size.getValue().getFixedValue() : 0};
}

// An instruction without operands. It takes its source line and frame role from `like`.
MachineInstr *ml_instruction_insert(MachineBasicBlock *block, MachineInstr *before, unsigned opcode,
                                    const MachineInstr *like) {
  MachineFunction *function = block->getParent();
  MachineInstr *made = function->CreateMachineInstr(instructions(function).get(opcode),
                                                    like ? like->getDebugLoc() : DebugLoc());
  if (like)
    made->setFlags(like->getFlags() & (MachineInstr::FrameSetup | MachineInstr::FrameDestroy));
  block->insert(before ? before->getIterator() : block->instr_end(), made);
  return made;
}

// Its memory stays until the function goes, so a handle to it never dangles.
void ml_instruction_remove(MachineInstr *instruction) { instruction->removeFromBundle(); }

static MachineOperand make(MachineFunction *function, const OperandFacts &facts) {
  switch (facts.kind) {
  case OperandKind::Register:
    return MachineOperand::CreateReg(facts.number, facts.isDefinition, facts.isImplicit);
  case OperandKind::Block:
    return MachineOperand::CreateMBB(static_cast<MachineBasicBlock *>(const_cast<void *>(facts.pointer)));
  case OperandKind::Name: {
    // It must outlive the function, since the outliner may move the instruction to another.
    auto *name = static_cast<char *>(function->getContext().allocate(facts.name.length + 1, 1));
    *llvm::copy(facts.name.ref(), name) = 0;
    auto made = MachineOperand::CreateES(name, facts.targetFlags);
    made.setOffset(facts.number);
    return made;
  }
  case OperandKind::Label:
    return MachineOperand::CreateMCSymbol(function->getContext().getOrCreateSymbol(facts.name.ref()));
  default:
    return MachineOperand::CreateImm(facts.number);
  }
}

void ml_operand_add(MachineFunction *function, MachineInstr *instruction, const OperandFacts *facts) {
  instruction->addOperand(*function, make(function, *facts));
}

void ml_operand_copy(MachineFunction *function, MachineInstr *to, const MachineInstr *from,
                     unsigned index) {
  to->addOperand(*function, from->getOperand(index));
}

void ml_operand_retarget(MachineFunction *function, MachineInstr *instruction, unsigned index,
                         const OperandFacts *facts) {
  MachineOperand &operand = instruction->getOperand(index);
  MachineOperand made = make(function, *facts);
  if (made.isMCSymbol())
    operand.ChangeToMCSymbol(made.getMCSymbol());
  else
    operand.ChangeToES(made.getSymbolName(), made.getTargetFlags());
  // A block has no offset, and the change leaves whatever bytes lie in its place.
  operand.setOffset(0);
}

void ml_operand_remove(MachineInstr *instruction, unsigned index) { instruction->removeOperand(index); }

void ml_operand_set_register(MachineInstr *instruction, unsigned index, unsigned reg) {
  instruction->getOperand(index).setReg(reg);
}

void ml_operand_set_number(MachineInstr *instruction, unsigned index, int64_t number) {
  instruction->getOperand(index).setImm(number);
}

void ml_instruction_set_opcode(MachineFunction *function, MachineInstr *instruction, unsigned opcode) {
  instruction->setDesc(instructions(function).get(opcode));
}

void ml_instruction_add_memory(MachineFunction *function, MachineInstr *to, const MachineInstr *from) {
  for (MachineMemOperand *operand : SmallVector<MachineMemOperand *>(from->memoperands()))
    to->addMemOperand(*function, operand);
}

MachineInstr *ml_instruction_previous(MachineInstr *instruction) { return instruction->getPrevNode(); }

void ml_instruction_print(const MachineInstr *instruction, void *sink, Sink<char> add) {
  std::string words;
  raw_string_ostream stream(words);
  instruction->print(stream, true, false, true, false);
  say(sink, add, words);
}

void ml_block_predecessors(MachineBasicBlock *block, void *sink, Sink<MachineBasicBlock *> add) {
  for (MachineBasicBlock *predecessor : block->predecessors())
    add(sink, predecessor);
}

void ml_block_add_live_in(MachineBasicBlock *block, unsigned reg) {
  block->addLiveIn(reg);
  block->sortUniqueLiveIns();
}

const TargetRegisterClass *ml_class_named(MachineFunction *function, Text name) {
  for (const TargetRegisterClass *each : registers(function).regclasses())
    if (name.ref() == registers(function).getRegClassName(each))
      return each;
  return nullptr;
}

Text ml_class_name(MachineFunction *function, const TargetRegisterClass *of) {
  return text(registers(function).getRegClassName(of));
}

void ml_class_members(MachineFunction *function, const TargetRegisterClass *of, void *sink, Sink<unsigned> add) {
  for (MCPhysReg reg : of->getRawAllocationOrder(*function))
    add(sink, reg);
}

bool ml_class_contains(const TargetRegisterClass *of, unsigned reg) { return of->contains(reg); }

bool ml_class_includes(const TargetRegisterClass *whole, const TargetRegisterClass *part) {
  return whole->hasSubClassEq(part);
}

bool ml_class_is_allocatable(const TargetRegisterClass *of) { return of->isAllocatable(); }

unsigned ml_virtual_count(MachineFunction *function) { return function->getRegInfo().getNumVirtRegs(); }

unsigned ml_virtual_new(MachineFunction *function, const TargetRegisterClass *of) {
  return function->getRegInfo().createVirtualRegister(of);
}

const TargetRegisterClass *ml_virtual_class(MachineFunction *function, unsigned reg) {
  return function->getRegInfo().getRegClassOrNull(reg);
}

bool ml_virtual_constrain(MachineFunction *function, unsigned reg, const TargetRegisterClass *to) {
  return function->getRegInfo().constrainRegClass(reg, to) != nullptr;
}

MachineInstr *ml_virtual_definition(MachineFunction *function, unsigned reg) {
  return function->getRegInfo().getUniqueVRegDef(reg);
}

void ml_register_readers(MachineFunction *function, unsigned reg, void *sink, Sink<MachineInstr *> add) {
  for (MachineInstr &reader : function->getRegInfo().use_nodbg_instructions(reg))
    add(sink, &reader);
}

void ml_register_forget_last_uses(MachineFunction *function, unsigned reg) {
  function->getRegInfo().clearKillFlags(reg);
}

void ml_virtual_replace(MachineFunction *function, unsigned from, unsigned to) {
  function->getRegInfo().replaceRegWith(from, to);
}

void ml_virtual_forget_in_debug_information(MachineFunction *function, unsigned reg) {
  function->getRegInfo().markUsesInDebugValueAsUndef(reg);
}
}
