//! Writes a declared instruction as inline assembly, which stock LLVM allocates and assembles.

use memloom_llvm::ir::{self, Builder, InlineAssembly, Module, Opcode, Shape, Value};
use memloom_plan::instructions::{Instruction, Type};
use memloom_records::instructions::{Access, Immediate, Memory, Operand, RegisterField};

/// The assembly ends with a comment, which is the instruction's name.
pub const BEFORE_NAME: &str = " # ";
/// On the call: which argument is the base, the offset, the access, and whether that is plain.
const ACCESS: &str = "memloom-access";

pub fn type_in(module: &Module, of: Type) -> ir::Type<'_> {
    match of {
        Type::Pointer => module.pointer_type(0),
        Type::Integer { bits, .. } => module.integer_type(bits),
    }
}

/// The low `bits` of a constant as a value of this field, with or without a sign.
pub fn fit(field: &Immediate, number: u64, bits: u32) -> Option<i64> {
    let unused = 64 - bits.min(64);
    let readings = [(number << unused) as i64 >> unused, (number << unused >> unused) as i64];
    readings.into_iter().find(|value| field.range().contains(value))
}

/// Takes an argument for each parameter of the meaning. An integer of another width is cut, or
/// extended as its parameter's type says. Returns the result, in the meaning's type.
pub fn emit<'a>(
    builder: &Builder<'a>,
    instruction: &Instruction,
    arguments: &[Value<'a>],
    is_volatile: bool,
) -> Result<Value<'a>, String> {
    emit_extending(builder, instruction, arguments, is_volatile, Extension::ByType)
}

/// What an argument gets in the bits that it lacks.
#[derive(PartialEq)]
pub enum Extension {
    ByType,
    /// They do not matter, so no instruction is spent on them.
    Any,
}

pub fn emit_extending<'a>(
    builder: &Builder<'a>,
    instruction: &Instruction,
    arguments: &[Value<'a>],
    is_volatile: bool,
    extension: Extension,
) -> Result<Value<'a>, String> {
    let Instruction { declared, meaning, .. } = instruction;
    let module = builder.module;
    if arguments.len() != declared.operands.len() {
        return Err(format!("`{}` takes {} operands", declared.name, declared.operands.len()));
    }
    let type_of = |of| type_in(module, of);
    let mut parts =
        Parts { bits: declared.bits, is_embedded: instruction.isa.is_embedded, ..Parts::default() };
    if declared.has_result {
        parts.constraints.push("=r");
        parts.registers.push((RegisterField::Rd, 0));
    }
    let (mut address, mut base) = (None, None);
    let inputs = declared.operands.iter().zip(&meaning.parameters).zip(arguments).enumerate();
    for (index, ((operand, &of), &argument)) in inputs {
        let value = match (of, argument.type_of().shape()) {
            (Type::Pointer, Shape::Pointer { address_space: 0 }) => argument,
            (Type::Pointer, Shape::Pointer { .. }) => {
                builder.cast(Opcode::LLVMAddrSpaceCast, argument, type_of(of))
            }
            (Type::Integer { bits, .. }, Shape::Integer { bits: own })
                if extension == Extension::Any && own < bits =>
            {
                // Constants are cheapest with their sign.
                if argument.is_constant() {
                    builder.resize(argument, type_of(of), true)
                } else {
                    argument
                }
            }
            (Type::Integer { is_signed, .. }, Shape::Integer { .. }) => {
                builder.resize(argument, type_of(of), is_signed)
            }
            _ => {
                return Err(format!(
                    "operand {} of `{}` has the wrong type",
                    index + 1,
                    declared.name
                ));
            }
        };
        let is_base = declared.base() == Some(index) && matches!(declared.memory, Memory::At(_));
        match operand {
            Operand::Immediate(field) => {
                let bits = value.type_of().integer_bits().unwrap_or(64);
                let number = value.as_small_integer().and_then(|number| fit(field, number, bits));
                parts.bits |= number.and_then(|number| field.write(number)).ok_or_else(|| {
                    let (range, name) = (field.range(), &declared.name);
                    let (least, most) = (range.start(), range.end());
                    format!(
                        "operand {} of `{name}` must be a constant from {least} to {most}",
                        index + 1
                    )
                })?;
            }
            Operand::Address(offset) => address = Some((value, offset)),
            Operand::Register(RegisterField::Rd) if declared.has_result => parts.add("0", value),
            Operand::Register(_) if value.as_small_integer() == Some(0) && !is_base => {}
            Operand::Register(field) => {
                base = is_base.then_some((parts.values.len(), 0)).or(base);
                parts.add_register(*field, value);
            }
        }
    }
    let access = if let Memory::At(access) = declared.memory { Some(access) } else { None };
    let mut text = None;
    if let Some((pointer, offset)) = address {
        base = Some((parts.values.len(), 0));
        text = access.and_then(|access| parts.in_memory(pointer, offset, access));
        if text.is_none() {
            let step = pointer.offset().filter(|step| step.terms.is_empty());
            let folded =
                step.and_then(|step| Some((pointer.operands()[0], offset.write(step.constant)?)));
            let (register, bits) = folded.unwrap_or((pointer, 0));
            base = Some((parts.values.len(), offset.read(bits)));
            parts.bits |= bits;
            parts.add_register(RegisterField::Rs1, register);
        }
    }
    if text.is_none() && declared.memory != Memory::None {
        parts.constraints.push("~{memory}");
    }
    let assembly = InlineAssembly {
        text: &format!("{}{BEFORE_NAME}{}", text.unwrap_or_else(|| parts.as_word()), declared.name),
        constraints: &parts.constraints.join(","),
        has_side_effects: is_volatile
            || declared.has_state
            || !declared.has_result && declared.memory == Memory::None,
    };
    let call = builder.assembly(
        assembly,
        meaning.result.map_or(module.void_type(), type_of),
        &parts.values,
    );
    for (index, bytes) in parts.in_memory {
        call.set_element_type(index, module.integer_type(8 * u32::from(bytes)));
    }
    call.add_call_attribute("nounwind");
    if let Some((access, (index, offset))) = access.zip(base) {
        call.set_call_text(
            ACCESS,
            &serde_json::json!((index, offset, access, meaning.is_plain_access)).to_string(),
        );
    }
    Ok(call)
}

/// What a call that [`emit`] made does to memory.
pub struct CustomAccess<'a> {
    pub base: Value<'a>,
    pub offset: i64,
    pub access: Access,
    /// If it moves a register's low bits as they are: that register.
    pub value: Option<Value<'a>>,
}

pub fn access_of(call: Value) -> Option<CustomAccess> {
    let facts = serde_json::from_str(&call.call_text(ACCESS)?).ok()?;
    let (base, offset, access, is_plain): (usize, _, Access, bool) = facts;
    let mut arguments = call.arguments();
    let base = (base < arguments.len()).then(|| arguments.remove(base))?;
    let value = if access.loads { Some(call) } else { arguments.pop() };
    Some(CustomAccess { base, offset, access, value: value.filter(|_| is_plain) })
}

#[derive(Default)]
struct Parts<'a> {
    /// The word, but for the registers that the compiler picks.
    bits: u32,
    is_embedded: bool,
    constraints: Vec<&'static str>,
    values: Vec<Value<'a>>,
    /// With the number of its operand in the assembly.
    registers: Vec<(RegisterField, usize)>,
    /// Indices of values, and the bytes that they point to.
    in_memory: Vec<(usize, u8)>,
}

impl<'a> Parts<'a> {
    fn add(&mut self, constraint: &'static str, value: Value<'a>) {
        self.constraints.push(constraint);
        self.values.push(value);
    }

    fn add_register(&mut self, field: RegisterField, value: Value<'a>) {
        self.registers.push((field, self.constraints.len()));
        self.add("r", value);
    }

    /// The modifier `N` gives a register's number.
    fn as_word(&self) -> String {
        let fields = self.registers.iter();
        let fields = fields.map(|(field, at)| format!(" | ${{{at}:N}} << {}", field.lowest_bit()));
        format!(".insn 4, {:#x}{}", self.bits, fields.collect::<String>())
    }

    /// As an operand in memory, the address gets any offset that the compiler finds: into a
    /// frame, from a symbol, or from a pointer. That needs the syntax of a load or a store.
    fn in_memory(
        &mut self,
        pointer: Value<'a>,
        offset: &Immediate,
        access: Access,
    ) -> Option<String> {
        let (form, other) = match offset.runs.len() {
            1 => ('i', RegisterField::Rd),
            _ => ('s', RegisterField::Rs2),
        };
        let number = self.bits >> other.lowest_bit() & 31;
        // A number in a register's field is written as a register, and RV32E has only 16.
        let has_register = number < 16 || !self.is_embedded;
        if self.registers.iter().any(|&(field, _)| field != other) || !has_register {
            return None;
        }
        let register =
            self.registers.first().map_or(format!("x{number}"), |(_, at)| format!("${at}"));
        let at = self.constraints.len();
        // It is an input in any case. The clobber says that it is also written.
        self.in_memory.push((self.values.len(), access.bytes));
        self.add("*m", pointer);
        self.constraints.extend(access.stores.then_some("~{memory}"));
        Some(format!(
            ".insn {form} {:#x}, {}, {register}, ${at}",
            self.bits & 0x7f,
            self.bits >> 12 & 7
        ))
    }
}
