//! A module, and the values in it. Nothing here deletes a value, so a handle stays valid for as
//! long as its module or function is borrowed.

use crate::ffi::{self, Text};
use llvm_sys::core as c;
use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMOpcode};
use std::ffi::{CStr, CString};
use std::iter::successors;
use std::marker::PhantomData;

pub struct Module(LLVMModuleRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'a>(LLVMValueRef, PhantomData<&'a ()>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Global<'a>(Value<'a>);

#[derive(Clone, Copy)]
pub struct Function<'a>(Value<'a>);

/// How a value came about.
pub enum Kind<'a> {
    Global(Global<'a>),
    Function(Function<'a>),
    Local,
    Integer(u64),
    /// An integer cast to a pointer.
    Cast(Value<'a>),
    Comparison,
    /// A pointer cast to an integer.
    Address,
    /// An addition, a subtraction or an `or` of integers.
    Sum([Value<'a>; 2]),
    /// An offset from a pointer.
    Offset(Value<'a>),
    /// A phi, a select, or a cast that keeps the value.
    OneOf(Vec<Value<'a>>),
    Call {
        callee: Value<'a>,
        arguments: Vec<Value<'a>>,
    },
    Load {
        is_volatile: bool,
    },
    Store {
        value: Value<'a>,
        is_volatile: bool,
    },
    Other,
}

impl Module {
    /// # Safety
    /// The module must outlive the result.
    pub(crate) unsafe fn new(module: LLVMModuleRef) -> Self {
        Self(module)
    }

    pub(crate) fn error(&self, message: &str) {
        // SAFETY: the module is alive, and LLVM is done with the text when it returns.
        unsafe { ffi::ml_module_error(self.0, message.into()) }
    }

    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        // SAFETY: the module is alive, and each step starts from one of its globals.
        unsafe {
            let first = Value::new(c::LLVMGetFirstGlobal(self.0));
            successors(first, |global| Value::new(c::LLVMGetNextGlobal(global.0))).map(Global)
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        // SAFETY: the module is alive, and each step starts from one of its functions.
        unsafe {
            let first = Value::new(c::LLVMGetFirstFunction(self.0));
            successors(first, |function| Value::new(c::LLVMGetNextFunction(function.0)))
                .map(Function)
        }
    }

    pub fn append_assembly(&self, text: &str) {
        // SAFETY: the module is alive, and LLVM copies the text.
        unsafe { c::LLVMAppendModuleInlineAsm(self.0, text.as_ptr().cast(), text.len()) }
    }

    /// The compiler flags that its debug information records.
    pub fn debug_flags(&self) -> String {
        // SAFETY: the module is alive, and the text is copied at once.
        unsafe { ffi::ml_module_debug_flags(self.0).as_str().to_owned() }
    }

    pub fn strip_debug_information(&self, keep_line_tables: bool) {
        // SAFETY: the module is alive. Debug records are not values, so no handle refers to one.
        unsafe {
            if keep_line_tables {
                ffi::ml_module_keep_only_line_tables(self.0);
            } else {
                llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.0);
            }
        }
    }
}

impl<'a> Value<'a> {
    /// # Safety
    /// The value must be null, or stay alive for `'a`.
    pub(crate) unsafe fn new(value: LLVMValueRef) -> Option<Self> {
        (!value.is_null()).then_some(Self(value, PhantomData))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: the value is alive, and the name is copied at once.
        unsafe {
            let data = c::LLVMGetValueName2(self.0, &mut length).cast();
            Text { data, length }.as_str().to_owned()
        }
    }

    pub fn kind(self) -> Kind<'a> {
        let value = self.0;
        // SAFETY: the value is alive, each accessor follows the test for its class, and every
        // operand index is one that the opcode has.
        unsafe {
            let operand = |index: u32| Self(c::LLVMGetOperand(value, index), PhantomData);
            let opcode = if !c::LLVMIsAInstruction(value).is_null() {
                c::LLVMGetInstructionOpcode(value)
            } else if !c::LLVMIsAConstantExpr(value).is_null() {
                c::LLVMGetConstOpcode(value)
            } else if !c::LLVMIsAGlobalVariable(value).is_null() {
                return Kind::Global(Global(self));
            } else if !c::LLVMIsAFunction(value).is_null() {
                return Kind::Function(Function(self));
            } else if !c::LLVMIsAConstantPointerNull(value).is_null() {
                return Kind::Integer(0);
            } else if !c::LLVMIsAConstantInt(value).is_null()
                && c::LLVMGetTypeKind(c::LLVMTypeOf(value))
                    == llvm_sys::LLVMTypeKind::LLVMIntegerTypeKind
                && c::LLVMGetIntTypeWidth(c::LLVMTypeOf(value)) <= 64
            {
                return Kind::Integer(c::LLVMConstIntGetZExtValue(value));
            } else {
                return Kind::Other;
            };
            match opcode {
                LLVMOpcode::LLVMAlloca => Kind::Local,
                LLVMOpcode::LLVMLoad => Kind::Load { is_volatile: c::LLVMGetVolatile(value) != 0 },
                LLVMOpcode::LLVMStore => {
                    Kind::Store { value: operand(0), is_volatile: c::LLVMGetVolatile(value) != 0 }
                }
                LLVMOpcode::LLVMIntToPtr => Kind::Cast(operand(0)),
                LLVMOpcode::LLVMICmp => Kind::Comparison,
                LLVMOpcode::LLVMPtrToInt => Kind::Address,
                LLVMOpcode::LLVMAdd | LLVMOpcode::LLVMSub | LLVMOpcode::LLVMOr => {
                    Kind::Sum([operand(0), operand(1)])
                }
                LLVMOpcode::LLVMGetElementPtr => Kind::Offset(operand(0)),
                LLVMOpcode::LLVMBitCast | LLVMOpcode::LLVMZExt | LLVMOpcode::LLVMSExt => {
                    Kind::OneOf(vec![operand(0)])
                }
                LLVMOpcode::LLVMSelect => Kind::OneOf(vec![operand(1), operand(2)]),
                LLVMOpcode::LLVMPHI => {
                    Kind::OneOf((0..c::LLVMCountIncoming(value)).map(operand).collect())
                }
                LLVMOpcode::LLVMCall => Kind::Call {
                    callee: Self(c::LLVMGetCalledValue(value), PhantomData),
                    arguments: (0..c::LLVMGetNumArgOperands(value)).map(operand).collect(),
                },
                _ => Kind::Other,
            }
        }
    }

    /// The instructions and constants that have this as an operand. Numbers keep no such list.
    pub fn users(self) -> impl Iterator<Item = Self> {
        let present = |each: llvm_sys::prelude::LLVMUseRef| (!each.is_null()).then_some(each);
        // SAFETY: the value is alive and, unless it is plain data, has a list of its uses.
        unsafe {
            let has_list = c::LLVMIsAConstant(self.0).is_null()
                || !self.constant_operands().is_empty()
                || !c::LLVMIsAGlobalValue(self.0).is_null();
            let first = has_list.then(|| c::LLVMGetFirstUse(self.0)).and_then(present);
            successors(first, move |&each| present(c::LLVMGetNextUse(each)))
                .map(|each| Self(c::LLVMGetUser(each), PhantomData))
        }
    }

    /// Those of an instruction or a constant. A global variable's is its initial value.
    pub fn constant_operands(self) -> Vec<Self> {
        // SAFETY: the value is alive, only a user is asked for operands, and only for those it has.
        unsafe {
            let count = if c::LLVMIsAUser(self.0).is_null() {
                0
            } else {
                c::LLVMGetNumOperands(self.0) as u32
            };
            let operands =
                (0..count).filter_map(|index| Self::new(c::LLVMGetOperand(self.0, index)));
            operands.filter(|operand| !c::LLVMIsAConstant(operand.0).is_null()).collect()
        }
    }

    /// Whether this is a weak symbol that the link may leave undefined.
    pub fn may_be_null(self) -> bool {
        // SAFETY: the value is alive, and only a global is asked for its linkage.
        unsafe {
            !c::LLVMIsAGlobalValue(self.0).is_null()
                && c::LLVMGetLinkage(self.0) == LLVMLinkage::LLVMExternalWeakLinkage
        }
    }
}

impl<'a> Global<'a> {
    pub fn value(self) -> Value<'a> {
        self.0
    }

    pub(crate) fn raw(self) -> LLVMValueRef {
        self.0.0
    }

    /// Whether it is defined here, and the link cannot put a different definition in its place.
    pub fn has_final_definition(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { ffi::ml_global_has_final_definition(self.raw()) }
    }

    /// Whether it has storage of its own here, one for all threads, that can go in any section.
    pub fn can_take_section(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMIsDeclaration(self.raw()) == 0 && c::LLVMIsThreadLocal(self.raw()) == 0 }
    }

    pub fn is_declaration(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMIsDeclaration(self.raw()) != 0 }
    }

    pub fn is_constant(self) -> bool {
        // SAFETY: this is a live global variable.
        unsafe { c::LLVMIsGlobalConstant(self.raw()) != 0 }
    }

    pub fn section(self) -> Option<String> {
        // SAFETY: this is a live global variable, and the name is null or copied at once.
        let name = unsafe {
            let name = c::LLVMGetSection(self.raw());
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        name.filter(|name| !name.is_empty())
    }

    /// A common symbol has no section, so it becomes a weak one, which links alike.
    pub fn set_section(self, name: &str) {
        let name = CString::new(name.replace('\0', "")).unwrap_or_default();
        // SAFETY: this is a live global variable, and LLVM copies the name.
        unsafe {
            if c::LLVMGetLinkage(self.raw()) == LLVMLinkage::LLVMCommonLinkage {
                c::LLVMSetLinkage(self.raw(), LLVMLinkage::LLVMWeakAnyLinkage);
            }
            c::LLVMSetSection(self.raw(), name.as_ptr());
        }
    }

    /// The DWARF tags of its type in the source, from the outside in: `const int[3]` gives array,
    /// const and base type. Empty without debug information.
    pub fn source_type_tags(self) -> impl Iterator<Item = u32> {
        let present = |node: ffi::Handle| (!node.is_null()).then_some(node);
        // SAFETY: this is a live global variable, and metadata lives as long as its context.
        unsafe {
            let outermost = present(ffi::ml_global_source_type(self.raw()));
            successors(outermost, move |&node| present(ffi::ml_source_type_base(node)))
                .map(|node| ffi::ml_source_type_tag(node))
        }
    }
}

impl<'a> Function<'a> {
    /// # Safety
    /// The value must be a function that stays alive for `'a`.
    pub(crate) unsafe fn new(function: LLVMValueRef) -> Self {
        Self(Value(function, PhantomData))
    }

    /// The address in a pointer, if the compiler knows it as a number.
    pub fn fixed_address(self, pointer: Value<'a>) -> Option<u64> {
        let mut address = 0;
        // SAFETY: this is a live function, and the pointer may be any live value.
        unsafe { ffi::ml_value_fixed_address(self.0.0, pointer.0, &mut address) }.then_some(address)
    }

    pub fn value(self) -> Value<'a> {
        self.0
    }

    pub fn parameter(self, index: usize) -> Option<Value<'a>> {
        // SAFETY: this is a live function, and it is asked only for a parameter that it has.
        unsafe {
            let exists = index < c::LLVMCountParams(self.0.0) as usize;
            Value::new(exists.then(|| c::LLVMGetParam(self.0.0, index as u32))?)
        }
    }

    /// Runs `inspect` on the module that the function is in.
    pub fn in_module<R>(self, inspect: impl FnOnce(&Module) -> R) -> R {
        // SAFETY: this is a live function, so its module outlives the call.
        inspect(&unsafe { Module::new(c::LLVMGetGlobalParent(self.0.0)) })
    }

    pub fn has_attribute(self, name: &str) -> bool {
        // SAFETY: this is a live function, and LLVM only reads the name.
        unsafe {
            let kind = c::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            kind != 0
                && !c::LLVMGetEnumAttributeAtIndex(self.0.0, LLVMAttributeFunctionIndex, kind)
                    .is_null()
        }
    }

    /// One without a value. An unknown name does nothing.
    pub fn add_attribute(self, name: &str) {
        // SAFETY: this is a live function, LLVM only reads the name, and the kind is one it knows.
        unsafe {
            let kind = c::LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            if kind != 0 {
                let attribute = c::LLVMCreateEnumAttribute(
                    c::LLVMGetTypeContext(c::LLVMTypeOf(self.0.0)),
                    kind,
                    0,
                );
                c::LLVMAddAttributeAtIndex(self.0.0, LLVMAttributeFunctionIndex, attribute);
            }
        }
    }

    pub fn text_attribute(self, name: &str) -> Option<String> {
        // SAFETY: this is a live function, LLVM only reads the name, and the text is copied at once.
        unsafe {
            let (index, mut length) = (LLVMAttributeFunctionIndex, 0);
            let found = c::LLVMGetStringAttributeAtIndex(
                self.0.0,
                index,
                name.as_ptr().cast(),
                name.len() as u32,
            );
            let data =
                (!found.is_null()).then(|| c::LLVMGetStringAttributeValue(found, &mut length))?;
            Some(Text { data: data.cast(), length: length as usize }.as_str().to_owned())
        }
    }

    pub fn set_text_attribute(self, name: &str, text: &str) {
        let [name, text] = [name, text].map(|each| (each.as_ptr().cast(), each.len() as u32));
        // SAFETY: this is a live function, and LLVM copies both texts.
        unsafe {
            let context = c::LLVMGetTypeContext(c::LLVMTypeOf(self.0.0));
            let attribute = c::LLVMCreateStringAttribute(context, name.0, name.1, text.0, text.1);
            c::LLVMAddAttributeAtIndex(self.0.0, LLVMAttributeFunctionIndex, attribute);
        }
    }

    pub fn is_variadic(self) -> bool {
        // SAFETY: this is a live function, so its value type is a function type.
        unsafe { c::LLVMIsFunctionVarArg(c::LLVMGlobalGetValueType(self.0.0)) != 0 }
    }

    pub fn instructions(self) -> impl Iterator<Item = Value<'a>> {
        let present =
            |block: llvm_sys::prelude::LLVMBasicBlockRef| (!block.is_null()).then_some(block);
        // SAFETY: this is a live function, and each step starts from a part of it.
        unsafe {
            let first = present(c::LLVMGetFirstBasicBlock(self.0.0));
            successors(first, move |&block| present(c::LLVMGetNextBasicBlock(block))).flat_map(
                |block| {
                    let first = Value::new(c::LLVMGetFirstInstruction(block));
                    successors(first, |instruction| {
                        Value::new(c::LLVMGetNextInstruction(instruction.0))
                    })
                },
            )
        }
    }
}
