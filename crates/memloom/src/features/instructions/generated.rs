//! The C and assembly that follow from the declared instructions.

use memloom_plan::instructions::{BUILTIN_PREFIX, Instruction, Type};
use memloom_records::instructions::{
    INSTRUCTIONS_SECTION, Immediate, Memory, Operand, RegisterField,
};

fn c_type(of: Option<Type>) -> String {
    match of {
        None => "void".to_owned(),
        Some(Type::Pointer) => "void *".to_owned(),
        Some(Type::Integer { bits: 1, .. }) => "__ML_BOOL".to_owned(),
        Some(Type::Integer { bits, is_signed: true }) => format!("int{bits}_t"),
        Some(Type::Integer { bits, .. }) => format!("uint{bits}_t"),
    }
}

fn prototype(name: &str, instruction: &Instruction) -> String {
    let meaning = &instruction.meaning;
    let parameter = |&each: &Type| match each {
        Type::Pointer => "const volatile void *".to_owned(),
        _ => c_type(Some(each)),
    };
    let parameters: Vec<String> = meaning.parameters.iter().map(parameter).collect();
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    format!("{} {name}({parameters})", c_type(meaning.result))
}

/// Arguments for clang.
pub fn builtins(all: &[Instruction]) -> Vec<String> {
    let (mut prototypes, mut arguments) = (String::new(), Vec::new());
    for instruction in all {
        let name = format!("{BUILTIN_PREFIX}{}", instruction.function);
        let declared = &instruction.declared;
        let purity = match declared.memory {
            _ if declared.has_state || !declared.has_result => "",
            Memory::None => ",__const__",
            Memory::At(access) if !access.stores => ",__pure__",
            _ => "",
        };
        // Merging two calls would make a variable of their immediates.
        let attributes = format!("__attribute__((__nothrow__,__leaf__,__nomerge__{purity}))");
        prototypes += &format!("{attributes} {};", prototype(&name, instruction));
        arguments.push(format!("-D{name}={name}"));
    }
    arguments.push(format!("-D__ML_BUILTINS={prototypes}"));
    arguments
}

pub fn records(all: &[Instruction]) -> String {
    let bytes = all.iter().flat_map(|instruction| instruction.declared.to_bytes());
    let bytes: Vec<String> = bytes.map(|byte| byte.to_string()).collect();
    format!(".section {INSTRUCTIONS_SECTION},\"\",@progbits\n.byte {}\n", bytes.join(","))
}

fn register(field: RegisterField) -> String {
    format!("x[word >> {} & 31]", field.lowest_bit())
}

fn immediate(field: &Immediate) -> String {
    let mut value = "0".to_owned();
    for (highest, lowest) in &field.runs {
        let length = highest - lowest + 1;
        value = format!("({value} << {length} | (word >> {lowest} & {}))", (1u32 << length) - 1);
    }
    let sign = -field.range().start();
    format!("((int32_t)({value} ^ {sign}) - {sign})")
}

fn perform(index: usize, instruction: &Instruction) -> String {
    let Instruction { declared, meaning, .. } = instruction;
    let argument = |(operand, &of): (&Operand, &Type)| {
        let value = match operand {
            Operand::Register(field) => register(*field),
            Operand::Immediate(field) => immediate(field),
            Operand::Address(offset) => {
                format!("{} + {}", register(RegisterField::Rs1), immediate(offset))
            }
        };
        let lowest_bit = if matches!(of, Type::Integer { bits: 1, .. }) { " & 1" } else { "" };
        format!("({})({value}{lowest_bit})", c_type(Some(of)))
    };
    let arguments: Vec<_> =
        declared.operands.iter().zip(&meaning.parameters).map(argument).collect();
    let call = format!("meaning_{index}({})", arguments.join(", "));
    let result = register(RegisterField::Rd);
    let statement = match meaning.result {
        None => call,
        // RV64 keeps 32-bit values extended with their highest bit, whatever their type.
        Some(Type::Integer { bits: 32, .. }) => format!("{result} = (int32_t){call}"),
        Some(_) => format!("{result} = (ml_word){call}"),
    };
    let (mask, bits) = (declared.mask, declared.bits);
    match meaning.may_use_floating_point {
        true => format!(
            "  if ((word & {mask:#x}) == {bits:#x}) {{ KEEPING_FLOATS({statement}); return 1; }}\n"
        ),
        false => format!("  if ((word & {mask:#x}) == {bits:#x}) {{ {statement}; return 1; }}\n"),
    }
}

/// Defines `__memloom_emulate_declared`.
pub fn emulation(all: &[Instruction]) -> String {
    let mut text = include_str!("../../../runtime/emulator/floats.h").to_owned();
    for (index, instruction) in all.iter().enumerate() {
        let prototype = prototype(&format!("meaning_{index}"), instruction);
        text += &format!("{prototype} __asm__(\"{}\");\n", instruction.meaning.symbol);
    }
    text += "int __memloom_emulate_declared(uint32_t word, ml_word x[32]) {\n  (void)x;\n";
    text.extend(all.iter().enumerate().map(|(index, each)| perform(index, each)));
    text + "  return 0;\n}\n"
}
