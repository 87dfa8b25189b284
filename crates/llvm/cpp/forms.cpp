// What the target says that an instruction's operands must be, and LLVM's own checks.
#include "bridge.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/TargetInstrInfo.h"

using namespace llvm;

struct Form {
  unsigned opcode, operandCount, wantedCount, resultCount;
  bool isVariadic, isPseudo, isOfTarget, isCall, isDirectBranch;
};

struct OperandForm {
  const TargetRegisterClass *registers;
  bool isOfTargetType, isOptional, isTied, isPart, isLabel;
};

extern "C" {

// It reads no operand, so the instruction may lack some.
Form ml_instruction_form(const MachineInstr *instruction) {
  const MCInstrDesc &wanted = instruction->getDesc();
  return {wanted.getOpcode(),
          instruction->getNumOperands(),
          wanted.getNumOperands(),
          wanted.getNumDefs(),
          wanted.isVariadic(),
          wanted.isPseudo(),
          isTargetSpecificOpcode(wanted.getOpcode()),
          wanted.isCall(),
          wanted.isBranch() && !wanted.isIndirectBranch()};
}

OperandForm ml_operand_form(MachineFunction *function, const MachineInstr *instruction, unsigned index) {
  const MachineOperand &operand = instruction->getOperand(index);
  OperandForm form{nullptr, false, false, operand.isReg() && operand.isTied(),
                   operand.isReg() && operand.getSubReg(), operand.isMCSymbol()};
  if (const MCInstrDesc &wanted = instruction->getDesc(); index < wanted.getNumOperands()) {
    const MCOperandInfo &info = wanted.operands()[index];
    form.registers = function->getSubtarget().getInstrInfo()->getRegClass(wanted, index);
    form.isOfTargetType = info.OperandType >= MCOI::OPERAND_FIRST_TARGET;
    form.isOptional = info.isOptionalDef() || info.isPredicate();
  }
  return form;
}

bool ml_instruction_suits_target(MachineFunction *function, const MachineInstr *instruction, Text *complaint) {
  StringRef words;
  bool suits = function->getSubtarget().getInstrInfo()->verifyInstruction(*instruction, words);
  *complaint = text(words);
  return suits;
}

void ml_function_verify(MachineFunction *function, void *sink, Sink<char> complain) {
  std::string problems;
  raw_string_ostream stream(problems);
  if (!function->verify(static_cast<Pass *>(nullptr), nullptr, &stream, false))
    say(sink, complain, problems);
}
}
