//! What an access reaches, and who made it, from what the code generator remembers.
//!
//! Whatever is not known for certain counts as reaching anything, and as volatile. That is always
//! right, and costs a range check.

use memloom_llvm::ir::{self, Global, Kind, Value};
use memloom_llvm::machine::{Function, Instruction, Memory, Place};
use memloom_records::{Origin, symbols};
use memloom_weaver::Reach;

/// How many values the search for a pointer's objects looks at.
const SEARCH_LIMIT: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target<'a> {
    Protected,
    PlainObject(Global<'a>),
    Device(u32),
    Object,
    Anything,
}

impl Target<'_> {
    pub fn reach(self) -> Reach {
        match self {
            Self::Protected => Reach::Protected,
            Self::PlainObject(_) | Self::Device(_) => Reach::Plain,
            Self::Object => Reach::Object,
            Self::Anything => Reach::Anything,
        }
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Anything | Self::Device(_), _) | (_, Self::Anything | Self::Device(_)) => {
                Self::Anything
            }
            _ => Self::Object,
        }
    }
}

pub struct Classified<'a> {
    pub target: Target<'a>,
    pub origin: Origin,
    pub is_ordered: bool,
}

pub fn classify<'a>(
    function: &'a Function,
    access: Instruction<'a>,
    on_stack: bool,
    is_store: bool,
    plain_constants: bool,
) -> Classified<'a> {
    let (facts, memory) = (access.facts(), access.memory());
    let is_frame = facts.sets_up_frame || facts.destroys_frame;
    let is_ordered = !is_frame
        && (memory.is_empty() || memory.iter().any(|each| each.is_volatile || each.is_atomic));
    let target = match memory
        .iter()
        .map(|each| target(function.ir(), each, plain_constants))
        .reduce(Target::or)
    {
        _ if on_stack => Target::Protected,
        None => Target::Anything,
        Some(Target::Object) if memory.iter().any(|each| each.is_volatile) => Target::Anything,
        Some(target) => target,
    };
    let origin = match memory.first().map(|each| each.place) {
        _ if function.is_outlined() => Origin::Outlined,
        _ if is_frame => Origin::Frame,
        Some(Place::Spill) => Origin::Spill,
        Some(Place::Fixed) if is_store && function.ir().is_variadic() => Origin::Varargs,
        Some(Place::Fixed | Place::OutgoingArgument) => Origin::StackArgument,
        Some(Place::JumpTable) => Origin::JumpTable,
        Some(Place::Constants) => Origin::ConstantPool,
        _ => Origin::Program,
    };
    Classified { target, origin, is_ordered }
}

fn target<'a>(
    function: ir::Function<'a>,
    memory: &Memory<'a>,
    plain_constants: bool,
) -> Target<'a> {
    match memory.place {
        Place::Unknown => Target::Object,
        Place::JumpTable | Place::Constants if plain_constants => Target::Object,
        Place::Ir { pointer, offset } => match function.fixed_address(pointer) {
            Some(address) => u32::try_from(address.wrapping_add_signed(offset))
                .map_or(Target::Anything, Target::Device),
            None if is_out_of_bounds(function, pointer, offset) => Target::Anything,
            None => objects_of(pointer, plain_constants),
        },
        _ => Target::Protected,
    }
}

/// Such an access is valid in code that never runs, and the audit may know where it would land.
fn is_out_of_bounds<'a>(function: ir::Function<'a>, pointer: Value<'a>, further: i64) -> bool {
    let (base, offset) = function.constant_offset(pointer);
    let Kind::Global(global) = base.kind() else { return false };
    let size = global.size().filter(|_| global.has_final_definition());
    size.is_some_and(|size| offset.wrapping_add(further) as u64 >= size)
}

fn objects_of(pointer: Value<'_>, plain_constants: bool) -> Target<'_> {
    let (mut seen, mut next) = (vec![pointer], 0);
    let mut found = None;
    while let Some(&value) = seen.get(next) {
        next += 1;
        let (sources, target) = match value.kind() {
            _ if seen.len() > SEARCH_LIMIT => (vec![], Some(Target::Object)),
            Kind::Offset(base) => (vec![base], None),
            Kind::OneOf(values) => (values, None),
            _ if value.opcode() == Some(ir::Opcode::LLVMAddrSpaceCast) => (value.operands(), None),
            Kind::Local => (vec![], Some(Target::Protected)),
            Kind::Global(global) => (vec![], Some(object(global, plain_constants))),
            Kind::Function(_) => (vec![], Some(Target::Anything)),
            Kind::Cast(number) if is_device_number(number, LOWEST_ACCESSED_ADDRESS) => {
                (vec![], Some(Target::Anything))
            }
            _ => (vec![], Some(Target::Object)),
        };
        found = found.into_iter().chain(target).reduce(Target::or);
        add_unseen(&mut seen, sources);
    }
    found.unwrap_or(Target::Object)
}

/// Below these, a number that is cast to a pointer is taken for a marker such as `(void *)1`: where
/// it is accessed, and where it is only handed on or added to, as programs do with plain numbers.
const LOWEST_ACCESSED_ADDRESS: u64 = 1 << 8;
pub const LOWEST_PASSED_ADDRESS: u64 = 1 << 16;

/// Whether an integer is a fixed address, perhaps with something added that is not a pointer.
pub fn is_device_number(number: Value, lowest: u64) -> bool {
    let (mut seen, mut next) = (vec![number], 0);
    let (mut largest, mut is_sum) = (0, false);
    while let Some(&value) = seen.get(next).filter(|_| next < SEARCH_LIMIT) {
        next += 1;
        let sources = match value.kind() {
            Kind::Address => return false,
            Kind::Integer(constant) => {
                let signed =
                    u32::try_from(constant).map_or(constant as i64, |low| (low as i32).into());
                largest = signed.unsigned_abs().max(largest);
                continue;
            }
            Kind::OneOf(values) => values,
            Kind::Sum(terms) => {
                is_sum = true;
                terms.into()
            }
            _ => continue,
        };
        add_unseen(&mut seen, sources);
    }
    largest >= if is_sum { LOWEST_PASSED_ADDRESS } else { lowest }
}

fn add_unseen<'a>(seen: &mut Vec<Value<'a>>, values: Vec<Value<'a>>) {
    for value in values.into_iter().take(SEARCH_LIMIT + 1) {
        seen.extend((!seen.contains(&value)).then_some(value));
    }
}

fn object(global: Global<'_>, plain_constants: bool) -> Target<'_> {
    match global.section() {
        _ if !global.has_final_definition() => Target::Object,
        None if plain_constants && global.is_constant() => Target::PlainObject(global),
        None => Target::Protected,
        Some(name) if name.starts_with(symbols::PLAIN_SECTION_PREFIX) => {
            Target::PlainObject(global)
        }
        Some(_) => Target::Object,
    }
}

/// Without optimisation a pointer variable lives in memory, where the search cannot follow it.
pub fn hides_device_pointer(function: &Function) -> bool {
    let stores_device = |instruction: Value| match instruction.kind() {
        Kind::Store { value, .. } => {
            objects_of(value, false) == Target::Anything
                && !matches!(value.kind(), Kind::Function(_))
        }
        _ => false,
    };
    !function.is_optimised() && function.ir().instructions().any(stores_device)
}

/// Whether a `memcpy`, `memmove` or `memset` in this function is volatile or names a device.
pub fn copies_with_devices(function: ir::Function) -> bool {
    function.instructions().any(|instruction| {
        let Kind::Call { callee, arguments } = instruction.kind() else { return false };
        let name = callee.name();
        let routine = name.strip_prefix("llvm.").unwrap_or(&name).split('.').next();
        let is_volatile =
            matches!(arguments.get(3).map(|flag| flag.kind()), Some(Kind::Integer(1)));
        routine.is_some_and(|routine| COPYING_ROUTINES.contains(&routine))
            && (is_volatile
                || arguments.iter().any(|&pointer| objects_of(pointer, false) == Target::Anything))
    })
}

/// The runtime has a twin of each, with this prefix, that range-checks every access.
pub const COPYING_ROUTINES: [&str; 3] = ["memcpy", "memmove", "memset"];
pub const RANGE_CHECKED_PREFIX: &str = "__memloom_volatile_";
