//! What holds for any value.

use super::{Function, Global, Symbol, Type, present};
use crate::ffi::Text;
use llvm_sys::core as c;
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMLinkage, LLVMOpcode};
use std::iter::successors;
use std::marker::PhantomData;

/// An instruction, a parameter, a constant or a symbol's address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'a>(pub(crate) LLVMValueRef, PhantomData<&'a ()>);

/// How a value came about.
pub enum Kind<'a> {
    /// The address of a global variable.
    Global(Global<'a>),
    /// The address of a function.
    Function(Function<'a>),
    /// The address of a local variable.
    Local,
    /// A constant of up to 64 bits, extended with zeros, or the null pointer.
    Integer(u64),
    /// An integer cast to a pointer.
    Cast(Value<'a>),
    /// Of integers or pointers.
    Comparison,
    /// A pointer cast to an integer.
    Address,
    /// An addition, a subtraction or an `or` of integers.
    Sum([Value<'a>; 2]),
    /// An offset from a pointer.
    Offset(Value<'a>),
    /// A phi, a select, or a cast that keeps the value.
    OneOf(Vec<Value<'a>>),
    /// A call that is no invoke. [`Value::is_call`] covers both.
    Call {
        /// A function, a pointer or inline assembly.
        callee: Value<'a>,
        /// In their order.
        arguments: Vec<Value<'a>>,
    },
    /// A load, whose address is its only operand.
    Load {
        /// It is volatile.
        is_volatile: bool,
    },
    /// A store, whose address is its second operand.
    Store {
        /// What it stores.
        value: Value<'a>,
        /// It is volatile.
        is_volatile: bool,
    },
    /// Anything else. See [`Value::opcode`].
    Other,
}

impl<'a> Value<'a> {
    /// # Safety
    /// The value must be null, or stay alive for `'a`.
    pub(crate) unsafe fn new(value: LLVMValueRef) -> Option<Self> {
        (!value.is_null()).then_some(Self(value, PhantomData))
    }

    /// # Safety
    /// The value must stay alive for `'a`.
    pub(crate) unsafe fn of(value: LLVMValueRef) -> Self {
        // SAFETY: the caller vouches for the value.
        unsafe { Self::new(value) }.expect("LLVM gave no value")
    }

    /// That of an instruction without a result is void.
    pub fn type_of(self) -> Type<'a> {
        // SAFETY: the value is alive, and types last as long as their context.
        unsafe { Type::of(c::LLVMTypeOf(self.0)) }
    }

    /// The addresses of symbols count as constants.
    pub fn is_constant(self) -> bool {
        // SAFETY: the value is alive.
        unsafe { !c::LLVMIsAConstant(self.0).is_null() }
    }

    /// Undefined or poison.
    pub fn is_undefined(self) -> bool {
        // SAFETY: the value is alive.
        unsafe { !c::LLVMIsAUndefValue(self.0).is_null() }
    }

    /// The function, variable or alias that it is the address of.
    pub fn as_symbol(self) -> Option<Symbol<'a>> {
        // SAFETY: the value is alive.
        unsafe { Self::new(c::LLVMIsAGlobalValue(self.0)) }.map(Symbol)
    }

    /// The text of the C string that this is, or points to.
    pub fn as_text(self) -> Option<String> {
        let array = match self.kind() {
            Kind::Global(global) => global.initial_value().filter(|_| global.is_constant())?,
            _ => self,
        };
        let mut length = 0;
        // SAFETY: the value is alive, and only an array of bytes is asked for them.
        let bytes = unsafe {
            if !c::LLVMIsAConstantAggregateZero(array.0).is_null() {
                return Some(String::new());
            }
            present(c::LLVMIsAConstantDataArray(array.0))
                .filter(|&array| c::LLVMIsConstantString(array) != 0)?;
            let data = c::LLVMGetAsString(array.0, &mut length).cast::<u8>();
            std::slice::from_raw_parts(data, length)
        };
        Some(String::from_utf8_lossy(bytes.strip_suffix(b"\0").unwrap_or(bytes)).into_owned())
    }

    /// Of an instruction or a constant expression.
    pub fn opcode(self) -> Option<LLVMOpcode> {
        // SAFETY: the value is alive, and each accessor follows the test for its class.
        unsafe {
            if self.block().is_some() {
                Some(c::LLVMGetInstructionOpcode(self.0))
            } else {
                present(c::LLVMIsAConstantExpr(self.0)).map(|it| c::LLVMGetConstOpcode(it))
            }
        }
    }

    /// Those of an instruction or a constant, in LLVM's order. A global variable's is its initial
    /// value, and a call's last is its callee.
    pub fn operands(self) -> Vec<Self> {
        // SAFETY: the value is alive, only a user is asked for operands, and only for those it has.
        unsafe {
            let count = present(c::LLVMIsAUser(self.0)).map_or(0, |it| c::LLVMGetNumOperands(it));
            let operand = |index| Self::new(c::LLVMGetOperand(self.0, index));
            (0..count as u32).filter_map(operand).collect()
        }
    }

    /// Of an instruction or a parameter.
    pub fn replace_uses_with(self, other: Self) {
        assert!(!self.is_constant(), "replacing a constant would free those that contain it");
        assert!(self != other && self.type_of() == other.type_of(), "not a replacement");
        // SAFETY: both are alive, of one type, and no constant can contain the first.
        unsafe { c::LLVMReplaceAllUsesWith(self.0, other.0) }
    }

    /// A symbol's name. Other values seldom have one.
    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: the value is alive, and the name is copied at once.
        unsafe {
            let data = c::LLVMGetValueName2(self.0, &mut length).cast();
            Text { data, length }.as_str().to_owned()
        }
    }

    /// How it came about, for the cases that most passes tell apart.
    pub fn kind(self) -> Kind<'a> {
        let value = self.0;
        // SAFETY: the value is alive, each accessor follows the test for its class, and every
        // operand index is one that the opcode has.
        unsafe {
            let operand = |index: u32| Self(c::LLVMGetOperand(value, index), PhantomData);
            let opcode = if let Some(opcode) = self.opcode() {
                opcode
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

    /// Those of its [operands](Self::operands) that are constants.
    pub fn constant_operands(self) -> Vec<Self> {
        let mut operands = self.operands();
        operands.retain(|operand| operand.is_constant());
        operands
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

/// As it reads in a `.ll` file.
impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // SAFETY: the value is alive, and the text is copied before it is given back.
        unsafe {
            let text = c::LLVMPrintValueToString(self.0);
            let written = out.write_str(&std::ffi::CStr::from_ptr(text).to_string_lossy());
            c::LLVMDisposeMessage(text);
            written
        }
    }
}
