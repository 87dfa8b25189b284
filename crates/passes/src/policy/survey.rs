//! Takes a policy apart: into its codec, its declarations, and the code that joins the program.

use super::ANCHOR;
use crate::encoding::prepare::forbid_speculation;
use crate::hooks::{guard, state::is_private};
use memloom_llvm::ir::{Kind, Linkage, Module, Opcode, Predicate, Symbol, Value};
use memloom_plan::{CODEC_FUNCTIONS, Declaration, ENTRY_FUNCTIONS, Field, Platform, Policy};
use std::collections::HashSet;
use std::path::Path;

const DECLARATION_PREFIX: &str = "__memloom_declaration_";
const OWN_PREFIX: &str = "__memloom_";
const CONSTRUCTORS: &str = "llvm.global_ctors";
const DESTRUCTORS: &str = "llvm.global_dtors";
const BYTEWISE: &str = "__memloom_bytewise";

fn is_local(symbol: Symbol) -> bool {
    matches!(symbol.linkage(), Linkage::Internal | Linkage::Private)
}

fn definitions(module: &Module) -> impl Iterator<Item = Symbol<'_>> {
    let has_own = |symbol: &Symbol| {
        !matches!(symbol.linkage(), Linkage::Appending | Linkage::AvailableExternally)
    };
    module.symbols().filter(|symbol| !symbol.is_declaration()).filter(has_own)
}

fn is_codec(symbol: &Symbol) -> bool {
    CODEC_FUNCTIONS.contains(&symbol.name().as_str()) || symbol.name() == BYTEWISE
}

/// All constants that these lead to, through code and initial values.
fn reached<'a>(roots: impl Iterator<Item = Symbol<'a>>) -> HashSet<Value<'a>> {
    let mut work: Vec<Value> = roots.map(Symbol::value).collect();
    let mut seen: HashSet<Value> = work.iter().copied().collect();
    while let Some(value) = work.pop() {
        let next = match value.kind() {
            Kind::Function(function) => {
                function.instructions().flat_map(Value::constant_operands).collect()
            }
            _ => value.constant_operands(),
        };
        work.extend(next.into_iter().filter(|&value| seen.insert(value)));
    }
    seen
}

/// The codec is built apart and runs unwoven, so the two parts would each get their own variables.
pub fn set_codec_aside(module: &Module, platform: Platform) -> Result<(), String> {
    if platform.isa().is_some() {
        forbid_speculation(module);
    }
    let of_codec = reached(definitions(module).filter(is_codec));
    let is_root = |symbol: &Symbol| {
        let name = symbol.name();
        ENTRY_FUNCTIONS.contains(&name.as_str()) || name.starts_with(DECLARATION_PREFIX)
    };
    if !definitions(module).any(|symbol| is_root(&symbol)) {
        return Ok(());
    }
    let others = module.symbols().filter(|symbol| {
        !symbol.is_declaration() && !is_local(*symbol) && !of_codec.contains(&symbol.value())
    });
    let of_rest = reached(others);
    let shared = module.globals().find(|global| {
        let value = global.value();
        !global.is_constant() && of_codec.contains(&value) && of_rest.contains(&value)
    });
    shared.map_or(Ok(()), |global| {
        Err(format!(
            "the codec shares the variable `{}` with the rest of its policy, but a codec's variables are its own",
            global.value().name()
        ))
    })
}

pub fn keep_codec(module: &mut Module) -> Result<(), String> {
    for list in [CONSTRUCTORS, DESTRUCTORS, "llvm.used", "llvm.compiler.used"] {
        module.erase(list);
    }
    let roots = definitions(module).filter(|symbol| symbol.name().starts_with(OWN_PREFIX));
    let wanted = reached(roots);
    for symbol in definitions(module).filter(|symbol| !wanted.contains(&symbol.value())) {
        symbol.set_linkage(Linkage::Internal);
    }
    module.run_passes("globaldce")
}

pub fn write(module: &mut Module, directory: &Path, prefix: &str) -> Result<(), String> {
    let write = |name: &str, bytes: Vec<u8>| {
        let path = directory.join(name);
        std::fs::write(&path, bytes).map_err(|error| format!("{}: {error}", path.display()))
    };
    let defines = definitions(module).filter(|&symbol| !is_local(symbol)).map(Symbol::name);
    let (lists, defines): (Vec<_>, Vec<_>) =
        defines.partition(|name| name.starts_with(DECLARATION_PREFIX));
    definitions(module).filter(is_codec).for_each(|symbol| symbol.set_linkage(Linkage::Internal));
    module.run_passes("globaldce")?;
    if module.is_for_library() {
        run_once(module, prefix);
        [CONSTRUCTORS, DESTRUCTORS]
            .iter()
            .for_each(|list| module.erase(&format!("{OWN_PREFIX}{list}")));
    }
    let private = definitions(module).filter(|&symbol| is_local(symbol) && is_private(symbol));
    let private_variables = private.map(|symbol| format!("{prefix}{}", symbol.name())).collect();
    publish(module, prefix);
    let declarations = lists.iter().map(|list| declaration(module, list));
    let declarations: Vec<_> =
        declarations.collect::<Option<_>>().ok_or("a declaration is malformed")?;
    crate::instructions::survey(module, &declarations, directory)?;
    lists.iter().for_each(|list| module.erase(list));
    let prefix = prefix.to_owned();
    let policy = Policy { prefix, defines, declarations, private_variables, ..Policy::default() };
    guard::wrap_hooks(module, &policy)?;
    write(Policy::SURVEY, serde_json::to_vec(&policy).map_err(|error| error.to_string())?)?;
    write(Policy::DEFINITIONS, module.to_bitcode())?;
    make_copies(module);
    write(Policy::COPIES, module.to_bitcode())
}

fn publish(module: &Module, prefix: &str) {
    for (index, symbol) in definitions(module).enumerate() {
        let name = symbol.name();
        if is_local(symbol) || ENTRY_FUNCTIONS.contains(&name.as_str()) {
            let name = if name.is_empty() { index.to_string() } else { name };
            symbol.rename(&format!("{prefix}{name}"));
            symbol.set_linkage(Linkage::External);
            symbol.set_near(!module.is_for_library());
        }
        if let Kind::Function(function) = symbol.value().kind() {
            function.set_text_attribute(Policy::ATTRIBUTE, prefix);
        }
    }
}

/// The executable and each shared library have the policy, and all use the first one's state. So
/// a constructor runs when the first of them starts, and a destructor when the last one ends.
fn run_once(module: &Module, prefix: &str) {
    let (number, void) = (module.integer_type(32), module.void_type().function(&[]));
    let entries = |list: &str| {
        let list = module.global(list).and_then(|list| list.initial_value());
        list.into_iter().flat_map(Value::operands).map(Value::operands).collect::<Vec<_>>()
    };
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    let lists = [(CONSTRUCTORS, true), (DESTRUCTORS, false)];
    let all = lists.into_iter().flat_map(|(list, is_constructor)| {
        entries(list).into_iter().map(move |entry| (entry, is_constructor))
    });
    for (index, (entry, is_constructor)) in all.enumerate() {
        let [priority, wrapped, data] = entry[..] else { continue };
        let users = module.add_global(&format!("users.{index}"), number);
        users.set_initial_value(number.zero());
        users.symbol().set_linkage(Linkage::Internal);
        let wrapper = |name: &str, step: i32, calls: bool| {
            let function = module.declare(&format!("{prefix}{name}.{index}"), void);
            function.set_text_attribute(Policy::ATTRIBUTE, prefix);
            let builder = module.build_in(function.add_block());
            let before = builder.load(number, users.value(), 4);
            let after = builder.binary(Opcode::LLVMAdd, before, number.integer(step as u64));
            builder.store(after, users.value(), 4);
            let fewer = if step > 0 { before } else { after };
            let is_alone = builder.compare(Predicate::LLVMIntEQ, fewer, number.zero());
            let end = builder.give_back(None);
            if calls {
                module.build_before(end.only_if(module, is_alone)).call_through(void, wrapped, &[]);
            }
            module.constant_struct(&[priority, function.value(), data])
        };
        starts.push(wrapper("start", 1, is_constructor));
        ends.extend((!is_constructor).then(|| wrapper("end", -1, true)));
    }
    for (list, entries) in [(CONSTRUCTORS, starts), (DESTRUCTORS, ends)] {
        let Some(first) = entries.first() else { continue };
        if let Some(old) = module.global(list) {
            old.symbol().rename(&format!("{OWN_PREFIX}{list}"));
        }
        let entries = first.type_of().constant_array(&entries);
        let new = module.add_global(list, entries.type_of());
        new.set_initial_value(entries);
        new.symbol().set_linkage(Linkage::Appending);
    }
}

fn declaration(module: &Module, list: &str) -> Option<Declaration> {
    let field = |value: Value| match value.kind() {
        Kind::Integer(number) => Some(Field::Number(number)),
        Kind::Cast(number) => match number.kind() {
            Kind::Integer(number) => Some(Field::Number(number)),
            _ => None,
        },
        _ => value.as_text().map(Field::Text).or(Some(Field::Symbol(value.as_symbol()?.name()))),
    };
    let values = module.global(list)?.initial_value()?.operands();
    let fields: Vec<Field> = values.into_iter().map(field).collect::<Option<_>>()?;
    let [Field::Text(kind), Field::Text(file), Field::Number(line), fields @ .., _] = &fields[..]
    else {
        return None;
    };
    Some(Declaration { kind: kind.clone(), place: format!("{file}:{line}"), fields: fields.into() })
}

fn make_copies(module: &mut Module) {
    let lists = module.symbols().filter(|symbol| symbol.linkage() == Linkage::Appending);
    lists.map(Symbol::name).collect::<Vec<_>>().iter().for_each(|list| module.erase(list));
    // Inlined code then counts as the line that it was inlined at.
    module.strip_debug_information(false);
    module.drop_named_metadata();
    module.clear_assembly();
    // The program may replace a weak definition.
    let weak = definitions(module).filter(|symbol| symbol.linkage() == Linkage::Weak);
    weak.map(Symbol::name).collect::<Vec<_>>().iter().for_each(|name| module.undefine(name));
    let copies: Vec<Symbol> = definitions(module).collect();
    copies.iter().for_each(|symbol| symbol.set_linkage(Linkage::AvailableExternally));
    let copies: Vec<Value> = copies.into_iter().map(Symbol::value).collect();
    let copies = module.pointer_type(0).constant_array(&copies);
    module.add_global(ANCHOR, copies.type_of()).set_initial_value(copies);
}
