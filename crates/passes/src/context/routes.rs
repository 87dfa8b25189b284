//! How a direct call gets past its callee's outer entry.

use memloom_llvm::ir::{Function, Linkage, Module};
use memloom_plan::context;
use rustc_hash::FxHashSet;

const ATTRIBUTE: &str = "memloom-context-route";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Only this module's direct calls reach it, so it has no outer entry.
    Direct,
    /// The definition is here, and stays: call its inner entry.
    Inner,
    /// Call the inner entry's symbol, and define that weakly as a stub, which sets the token and
    /// goes to the outer entry. If the link finds a real inner entry, that wins.
    Stub,
    /// Call the outer entry with the token, as an indirect call does.
    Token,
}

impl Route {
    const NAMES: [(Self, &str); 4] = [
        (Self::Direct, "direct"),
        (Self::Inner, "inner"),
        (Self::Stub, "stub"),
        (Self::Token, "token"),
    ];

    pub fn of(function: Function) -> Self {
        let noted = function.text_attribute(ATTRIBUTE);
        match Self::NAMES.iter().find(|(_, name)| Some(*name) == noted.as_deref()) {
            Some(&(route, _)) => route,
            // The code generator has added it.
            None if function.symbol().is_local() => Self::Token,
            None => Self::Stub,
        }
    }
}

/// Whether code for it comes out of this module.
pub fn is_emitted(function: Function) -> bool {
    !function.is_declaration() && function.symbol().linkage() != Linkage::AvailableExternally
}

/// Notes each function's route, for the passes that see one function at a time.
pub fn choose(module: &Module) {
    let inline = module.functions().flat_map(Function::instructions);
    let inline = inline.filter_map(|each| each.called_assembly()).map(|[text, _]| text);
    let assembly: Vec<String> = inline.chain([module.assembly()]).collect();
    // Assembly may define a symbol for this file alone, and a stub is shared with other files.
    let in_assembly: FxHashSet<&str> =
        assembly.iter().flat_map(|text| text.split(|letter| !context::is_plain(letter))).collect();
    for function in module.functions().filter(|function| !function.is_intrinsic()) {
        let (symbol, name) = (function.symbol(), function.value().name());
        let is_final =
            is_emitted(function) && symbol.linkage() != Linkage::Weak && symbol.is_near();
        let is_named = in_assembly.contains(name.as_str());
        let route = match () {
            _ if symbol.is_local() && !function.has_address_taken() && !is_named => Route::Direct,
            _ if !context::can_have_inner_entry(&name) => Route::Token,
            // The form of call that AArch64 has for these takes no bare symbol.
            _ if function.has_attribute("returns_twice") => Route::Token,
            _ if is_final => Route::Inner,
            _ if is_named || function.value().may_be_null() => Route::Token,
            _ if !function.convention().has_usual_temporaries() => Route::Token,
            _ => Route::Stub,
        };
        let text = Route::NAMES.iter().find(|(each, _)| *each == route).map(|(_, text)| *text);
        function.set_text_attribute(ATTRIBUTE, text.unwrap_or_default());
        // A stub does what -fno-plt asks for, and only a plain call can be sent to it.
        function.remove_attribute("nonlazybind");
    }
    module.clear_flag("RtLibUseGOT");
}
