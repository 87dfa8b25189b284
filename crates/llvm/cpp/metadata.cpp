// Metadata on instructions, and annotations in debug information.
#include "bridge.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

enum class DatumKind : uint8_t { Other, Text, Integer };

struct Datum {
  DatumKind kind;
  int64_t number;
  Text words;
};

struct BitFieldNote {
  Text file, name, note;
  unsigned line;
};

struct Field {
  Text file, name;
  unsigned line;
  bool isBitField;
};

static Datum datumOf(const Metadata *operand) {
  if (auto *words = dyn_cast_or_null<MDString>(operand))
    return {DatumKind::Text, 0, text(words->getString())};
  auto *number = mdconst::dyn_extract_or_null<ConstantInt>(operand);
  if (number && number->getValue().isSignedIntN(64))
    return {DatumKind::Integer, number->getBitWidth() == 1 ? number->isOne() : number->getSExtValue(), text("")};
  return {DatumKind::Other, 0, text("")};
}

extern "C" {

bool ml_metadata_read(Instruction *instruction, Text kind, void *sink, Sink<Datum> add) {
  MDNode *node = instruction->getMetadata(kind.ref());
  if (node)
    for (const MDOperand &operand : node->operands())
      add(sink, datumOf(operand));
  return node != nullptr;
}

void ml_metadata_write(Instruction *instruction, Text kind, const Datum *data, size_t count) {
  LLVMContext &context = instruction->getContext();
  SmallVector<Metadata *> operands;
  for (const Datum &datum : ArrayRef(data, count))
    if (datum.kind == DatumKind::Text)
      operands.push_back(MDString::get(context, datum.words.ref()));
    else
      operands.push_back(ConstantAsMetadata::get(ConstantInt::getSigned(Type::getInt64Ty(context), datum.number)));
  instruction->setMetadata(kind.ref(), MDNode::get(context, operands));
}

void ml_metadata_bearers(BasicBlock *const *blocks, size_t count, Text kind, void *sink, Sink<Value *> add) {
  // To ask for a kind's number would register it. One that is not registered has no bearers.
  SmallVector<StringRef, 64> kinds;
  if (count)
    blocks[0]->getContext().getMDKindNames(kinds);
  unsigned number = find(kinds, kind.ref()) - kinds.begin();
  if (number == kinds.size())
    return;
  for (BasicBlock *block : ArrayRef(blocks, count))
    for (Instruction &instruction : *block)
      if (instruction.hasMetadata(number))
        add(sink, &instruction);
}

void ml_module_fields(Module *module, void *sink, Sink<Field> add) {
  DebugInfoFinder finder;
  finder.processModule(*module);
  for (DIType *type : finder.types())
    if (type->getTag() == dwarf::DW_TAG_member)
      add(sink, {text(type->getFilename()), text(type->getName()), type->getLine(), type->isBitField()});
}

void ml_module_bit_field_notes(Module *module, void *sink, Sink<BitFieldNote> add) {
  DebugInfoFinder finder;
  finder.processModule(*module);
  for (DIType *type : finder.types())
    if (auto *field = dyn_cast<DIDerivedType>(type); field && field->isBitField() && field->getAnnotations())
      for (const MDOperand &each : field->getAnnotations()->operands())
        if (auto *pair = dyn_cast_or_null<MDNode>(each.get()); pair && pair->getNumOperands() == 2)
          add(sink, {text(field->getFilename()), text(field->getName()), datumOf(pair->getOperand(1)).words,
                     field->getLine()});
}
}
