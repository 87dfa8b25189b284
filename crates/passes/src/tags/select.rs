//! Puts the custom instructions that a tag selects in the place of an access.

use super::named;
use crate::instructions::emit;
use memloom_llvm::ir::{Builder, Module, Opcode, Shape, Type, Value};
use memloom_plan::Plan;
use memloom_plan::tags::Choice;
use memloom_records::tags::Tag;

fn selections<'p>(plan: &'p Plan, tags: &[Tag]) -> impl Iterator<Item = &'p [Choice]> {
    let all = plan.tags.as_ref().map(|tags| &tags.selections);
    tags.iter().filter_map(move |tag| Some(all?.get(&tag.to_string())?.as_slice()))
}

pub fn is_selecting(plan: &Plan, tags: &[Tag]) -> bool {
    selections(plan, tags).next().is_some()
}

pub fn choices<'p>(plan: &'p Plan, tags: &[Tag], is_store: bool) -> Vec<&'p Choice> {
    selections(plan, tags).flatten().filter(|choice| choice.is_store == is_store).collect()
}

/// A tag that selects only stores leaves loads as they are, and the other way round.
pub fn applies(plan: &Plan, access: Value, tags: &[Tag]) -> Result<bool, String> {
    if selections(plan, tags).any(<[Choice]>::is_empty) {
        return Err(format!(
            "{} names an instruction that is neither a load nor a store; that comes from fusion, or from its builtin",
            named(tags)
        ));
    }
    let is_among = |choice: &Choice| {
        access.opcode() != Some(if choice.is_store { Opcode::LLVMLoad } else { Opcode::LLVMStore })
    };
    let selecting = selections(plan, tags).filter_map(|all| all.iter().find(|it| is_among(it)));
    match selecting.map(|choice| &choice.instruction).collect::<Vec<_>>()[..] {
        [] => Ok(false),
        [one] if access.is_atomic() => {
            Err(format!("{} selects `{one}`, which cannot make an atomic access", named(tags)))
        }
        [_] => Ok(true),
        [first, second, ..] => {
            Err(format!("{} select both `{first}` and `{second}` for one access", named(tags)))
        }
    }
}

pub fn replace<'a>(
    module: &'a Module,
    plan: &Plan,
    access: Value<'a>,
    tags: &[Tag],
) -> Result<(), String> {
    let (operands, is_store) = (access.operands(), access.opcode() == Some(Opcode::LLVMStore));
    let splitter = Splitter {
        builder: module.build_before(access),
        plan,
        tags,
        choices: choices(plan, tags, is_store),
        pointer: operands[usize::from(is_store)],
        alignment: access.alignment().unwrap_or(1).into(),
    };
    if is_store {
        splitter.store(0, operands[0])?;
    } else {
        access.replace_uses_with(splitter.load(0, access.type_of())?);
    }
    access.erase();
    Ok(())
}

struct Splitter<'a, 'p> {
    builder: Builder<'a>,
    plan: &'p Plan,
    tags: &'p [Tag],
    choices: Vec<&'p Choice>,
    pointer: Value<'a>,
    alignment: u64,
}

/// The offset and the type of each part of a struct or an array.
fn parts<'a>(module: &Module, of: Type<'a>) -> Option<Vec<(u64, Type<'a>)>> {
    match of.shape() {
        Shape::Struct(fields) => {
            let placed = |(index, field)| (module.field_offset(of, index), field);
            Some(fields.into_iter().enumerate().map(placed).collect())
        }
        Shape::Array { element, length } => {
            Some((0..length).map(|index| (index * module.stride_of(element), element)).collect())
        }
        _ => None,
    }
}

impl<'a> Splitter<'a, '_> {
    /// The widest that fit, with their offsets from `start`.
    fn pieces(&self, start: u64, bytes: u64) -> Result<Vec<(u64, &Choice)>, String> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        while done < bytes {
            let alignment = 1 << (self.alignment | (start + done)).trailing_zeros();
            let fitting =
                self.choices.iter().filter(|it| it.bytes <= (bytes - done).min(alignment));
            let Some(&choice) = fitting.max_by_key(|choice| choice.bytes) else {
                let widths =
                    self.choices.iter().map(|it| format!("`{}` of {}", it.instruction, it.bytes));
                return Err(format!(
                    "{} selects {} bytes, which cannot make an access of {} with alignment {alignment}",
                    named(self.tags),
                    widths.collect::<Vec<_>>().join(" or "),
                    bytes - done,
                ));
            };
            pieces.push((done, choice));
            done += choice.bytes;
        }
        Ok(pieces)
    }

    /// With side effects, so that it stays between its markers.
    fn emit(
        &self,
        choice: &Choice,
        offset: u64,
        value: Option<Value<'a>>,
    ) -> Result<Value<'a>, String> {
        let all = self.plan.instructions.as_ref();
        let instruction = all.and_then(|all| all.named(&choice.instruction));
        let instruction =
            instruction.ok_or("internal error: a selected instruction is not declared")?;
        let address = match offset {
            0 => self.pointer,
            _ => self.builder.offset(self.pointer, self.builder.module.word_type().integer(offset)),
        };
        let arguments: Vec<Value> = [address].into_iter().chain(value).collect();
        emit(&self.builder, instruction, &arguments, true)
    }

    fn integer(&self, bytes: u64) -> Type<'a> {
        self.builder.module.integer_type(8 * bytes as u32)
    }

    fn store(&self, start: u64, value: Value<'a>) -> Result<(), String> {
        let (builder, module) = (&self.builder, self.builder.module);
        if let Some(parts) = parts(module, value.type_of()) {
            let mut parts = parts.into_iter().zip(0..);
            return parts.try_for_each(|((at, _), index)| {
                self.store(start + at, builder.extract(value, index))
            });
        }
        let bytes = module.store_size(value.type_of());
        let whole = builder.resize(builder.bits_of(value), self.integer(bytes), false);
        for (at, choice) in self.pieces(start, bytes)? {
            let shifted = match at {
                0 => whole,
                _ => builder.binary(Opcode::LLVMLShr, whole, whole.type_of().integer(8 * at)),
            };
            let piece = builder.resize(shifted, self.integer(choice.bytes), false);
            self.emit(choice, start + at, Some(piece))?;
        }
        Ok(())
    }

    fn load(&self, start: u64, of: Type<'a>) -> Result<Value<'a>, String> {
        let (builder, module) = (&self.builder, self.builder.module);
        if let Some(parts) = parts(module, of) {
            return parts.into_iter().zip(0..).try_fold(
                of.poison(),
                |whole, ((at, part), index)| {
                    Ok(builder.insert(whole, self.load(start + at, part)?, index))
                },
            );
        }
        let bytes = module.store_size(of);
        let mut whole = self.integer(bytes).zero();
        for (at, choice) in self.pieces(start, bytes)? {
            let piece = builder.resize(
                self.emit(choice, start + at, None)?,
                self.integer(choice.bytes),
                false,
            );
            let piece = builder.resize(piece, whole.type_of(), false);
            whole = match at {
                0 => piece,
                _ => {
                    let shifted =
                        builder.binary(Opcode::LLVMShl, piece, whole.type_of().integer(8 * at));
                    builder.binary(Opcode::LLVMOr, whole, shifted)
                }
            };
        }
        let bits = builder.resize(whole, module.integer_type(module.bits_of(of) as u32), false);
        Ok(builder.reinterpret(bits, of))
    }
}
