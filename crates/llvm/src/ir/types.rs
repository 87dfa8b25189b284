//! Types, and the constants that they have.

use super::{Module, Value};
use llvm_sys::prelude::{LLVMContextRef, LLVMTypeRef};
use llvm_sys::{LLVMTypeKind, core as c, target};
use std::marker::PhantomData;

/// A type of the IR. Those of equal shape are equal, apart from named structs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type<'a>(pub(crate) LLVMTypeRef, PhantomData<&'a ()>);

/// What a [`Type`] is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    /// No value.
    Void,
    /// An integer, which has no sign of its own.
    Integer {
        /// Its width.
        bits: u32,
    },
    /// A floating-point number of any width.
    Float,
    /// A pointer, which says nothing of what it points to.
    Pointer {
        /// Zero for an ordinary one.
        address_space: u32,
    },
    /// A scalable one has some multiple of that length.
    Vector {
        /// The type of each lane.
        element: Type<'a>,
        /// The number of lanes.
        length: u32,
        /// The hardware decides the multiple.
        is_scalable: bool,
    },
    /// An array.
    Array {
        /// The type of each element.
        element: Type<'a>,
        /// The number of elements.
        length: u64,
    },
    /// A struct, with the types of its fields.
    Struct(Vec<Type<'a>>),
    /// A function's type. See [`Type::parts`].
    Function,
    /// A label, a token, metadata, or a type of the target's own.
    Other,
}

impl Module {
    /// The result of a function that returns nothing.
    pub fn void_type(&self) -> Type<'_> {
        // SAFETY: the context outlives the module.
        unsafe { Type::of(c::LLVMVoidTypeInContext(self.context())) }
    }

    /// Of 1 to 2^23 bits.
    pub fn integer_type(&self, bits: u32) -> Type<'_> {
        assert!((1..=1 << 23).contains(&bits), "LLVM has no such integer");
        // SAFETY: the context outlives the module, and the width is in range.
        unsafe { Type::of(c::LLVMIntTypeInContext(self.context(), bits)) }
    }

    /// Of 32 or 64 bits.
    pub fn float_type(&self, bits: u32) -> Type<'_> {
        assert!(bits == 32 || bits == 64, "neither a float nor a double");
        let of = if bits == 32 { c::LLVMFloatTypeInContext } else { c::LLVMDoubleTypeInContext };
        // SAFETY: the context outlives the module.
        unsafe { Type::of(of(self.context())) }
    }

    /// Ordinary pointers are in address space 0.
    pub fn pointer_type(&self, address_space: u32) -> Type<'_> {
        assert!(address_space < 1 << 24, "LLVM has no such address space");
        // SAFETY: the context outlives the module, and the address space is in range.
        unsafe { Type::of(c::LLVMPointerTypeInContext(self.context(), address_space)) }
    }

    /// The integer that is as wide as a pointer.
    pub fn word_type(&self) -> Type<'_> {
        self.integer_type(self.bits_of(self.pointer_type(0)) as u32)
    }

    fn layout_of(&self, of: Type) -> target::LLVMTargetDataRef {
        assert!(of.is_sized(), "the type has no size");
        assert!(!matches!(of.shape(), Shape::Vector { is_scalable: true, .. }), "it varies");
        // SAFETY: the module is alive.
        unsafe { target::LLVMGetModuleDataLayout(self.raw()) }
    }

    /// The size of a type whose size is fixed, without padding behind it.
    pub fn bits_of(&self, of: Type) -> u64 {
        // SAFETY: the type has a fixed size.
        unsafe { target::LLVMSizeOfTypeInBits(self.layout_of(of), of.0) }
    }

    /// How many bytes a store of it writes.
    pub fn store_size(&self, of: Type) -> u64 {
        // SAFETY: the type has a fixed size.
        unsafe { target::LLVMStoreSizeOfType(self.layout_of(of), of.0) }
    }

    /// The distance between two of them in an array.
    pub fn stride_of(&self, of: Type) -> u64 {
        // SAFETY: the type has a fixed size.
        unsafe { target::LLVMABISizeOfType(self.layout_of(of), of.0) }
    }

    /// In bytes, from the start of its struct.
    pub fn field_offset(&self, of: Type, field: usize) -> u64 {
        assert!(matches!(of.shape(), Shape::Struct(fields) if field < fields.len()));
        // SAFETY: the type is a struct with that field.
        unsafe { target::LLVMOffsetOfElement(self.layout_of(of), of.0, field as u32) }
    }

    /// An array of the bytes, with a closing NUL.
    pub fn constant_text(&self, text: &str) -> Value<'_> {
        let (data, length) = (text.as_ptr().cast(), text.len());
        // SAFETY: the context outlives the module, and LLVM copies the text.
        unsafe { Value::of(c::LLVMConstStringInContext2(self.context(), data, length, 0)) }
    }

    /// A struct of constants, laid out as in C.
    pub fn constant_struct<'a>(&'a self, fields: &[Value<'a>]) -> Value<'a> {
        assert!(fields.iter().all(|field| field.is_constant()), "not a constant");
        let mut fields: Vec<_> = fields.iter().map(|field| field.0).collect();
        let (first, count) = (fields.as_mut_ptr(), fields.len() as u32);
        // SAFETY: all are constants of this context.
        unsafe { Value::of(c::LLVMConstStructInContext(self.context(), first, count, 0)) }
    }
}

impl<'a> Type<'a> {
    /// # Safety
    /// It must be a type whose context stays alive for `'a`.
    pub(crate) unsafe fn of(raw: LLVMTypeRef) -> Self {
        Self(raw, PhantomData)
    }

    pub(crate) fn context(self) -> LLVMContextRef {
        // SAFETY: the type is alive.
        unsafe { c::LLVMGetTypeContext(self.0) }
    }

    /// What it is made of.
    pub fn shape(self) -> Shape<'a> {
        use LLVMTypeKind::*;
        let raw = self.0;
        // SAFETY: the type is alive, and each accessor follows the test for its class.
        unsafe {
            let element = || Self::of(c::LLVMGetElementType(raw));
            match c::LLVMGetTypeKind(raw) {
                LLVMVoidTypeKind => Shape::Void,
                LLVMIntegerTypeKind => Shape::Integer { bits: c::LLVMGetIntTypeWidth(raw) },
                LLVMHalfTypeKind
                | LLVMBFloatTypeKind
                | LLVMFloatTypeKind
                | LLVMDoubleTypeKind
                | LLVMX86_FP80TypeKind
                | LLVMFP128TypeKind
                | LLVMPPC_FP128TypeKind => Shape::Float,
                LLVMPointerTypeKind => {
                    Shape::Pointer { address_space: c::LLVMGetPointerAddressSpace(raw) }
                }
                kind @ (LLVMVectorTypeKind | LLVMScalableVectorTypeKind) => Shape::Vector {
                    element: element(),
                    length: c::LLVMGetVectorSize(raw),
                    is_scalable: kind == LLVMScalableVectorTypeKind,
                },
                LLVMArrayTypeKind => {
                    Shape::Array { element: element(), length: c::LLVMGetArrayLength2(raw) }
                }
                LLVMStructTypeKind => {
                    let field = |index| Self::of(c::LLVMStructGetTypeAtIndex(raw, index));
                    Shape::Struct((0..c::LLVMCountStructElementTypes(raw)).map(field).collect())
                }
                LLVMFunctionTypeKind => Shape::Function,
                _ => Shape::Other,
            }
        }
    }

    /// Whether memory can hold a value of it.
    pub fn is_sized(self) -> bool {
        // SAFETY: the type is alive.
        unsafe { c::LLVMTypeIsSized(self.0) != 0 }
    }

    /// Whether it is one pointer, of any address space.
    pub fn is_pointer(self) -> bool {
        matches!(self.shape(), Shape::Pointer { .. })
    }

    /// The type of a vector's lanes, or else the type itself.
    pub fn lane_type(self) -> Self {
        if let Shape::Vector { element, .. } = self.shape() { element } else { self }
    }

    /// Its width, if it is an integer type.
    pub fn integer_bits(self) -> Option<u32> {
        if let Shape::Integer { bits } = self.shape() { Some(bits) } else { None }
    }

    /// The type of a function that returns this.
    pub fn function(self, parameters: &[Self]) -> Self {
        let mut parameters: Vec<_> = parameters.iter().map(|each| each.0).collect();
        let (first, count) = (parameters.as_mut_ptr(), parameters.len() as u32);
        // SAFETY: all the types are alive.
        unsafe { Self::of(c::LLVMFunctionType(self.0, first, count, 0)) }
    }

    /// Of a function's type: the result and the parameters.
    pub fn parts(self) -> (Self, Vec<Self>) {
        assert!(self.shape() == Shape::Function, "not a function's type");
        // SAFETY: it is a function's type, and the vector has room for its parameters.
        unsafe {
            let mut parameters = vec![self.0; c::LLVMCountParamTypes(self.0) as usize];
            c::LLVMGetParamTypes(self.0, parameters.as_mut_ptr());
            let parameters = parameters.into_iter().map(|each| Self::of(each)).collect();
            (Self::of(c::LLVMGetReturnType(self.0)), parameters)
        }
    }

    /// An array of this type.
    pub fn array(self, length: u64) -> Self {
        assert!(self.is_sized(), "the type has no size");
        // SAFETY: the type has a size.
        unsafe { Self::of(c::LLVMArrayType2(self.0, length)) }
    }

    /// A vector of this type, which must be a number or a pointer.
    pub fn vector(self, length: u32) -> Self {
        let is_scalar = self.is_pointer() || self.integer_bits().is_some();
        assert!(length > 0 && (is_scalar || self.shape() == Shape::Float), "no such vector");
        // SAFETY: the type can be an element.
        unsafe { Self::of(c::LLVMVectorType(self.0, length)) }
    }

    /// An integer of this type, cut or extended with zeros.
    pub fn integer(self, value: u64) -> Value<'a> {
        let bits = self.integer_bits().expect("not an integer type");
        // SAFETY: it is an integer type, and the value fits.
        unsafe { Value::of(c::LLVMConstInt(self.0, value & u64::MAX >> (64 - bits.min(64)), 0)) }
    }

    /// The constant whose bits are all zero.
    pub fn zero(self) -> Value<'a> {
        assert!(self.is_sized(), "the type has no values");
        // SAFETY: the type has values.
        unsafe { Value::of(c::LLVMConstNull(self.0)) }
    }

    /// The constant that stands for no value.
    pub fn poison(self) -> Value<'a> {
        // SAFETY: the type is alive.
        unsafe { Value::of(c::LLVMGetPoison(self.0)) }
    }

    /// An array of constants of this type.
    pub fn constant_array(self, elements: &[Value<'a>]) -> Value<'a> {
        assert!(elements.iter().all(|each| each.is_constant() && each.type_of() == self));
        let mut elements: Vec<_> = elements.iter().map(|each| each.0).collect();
        // SAFETY: all are constants of this type.
        unsafe {
            Value::of(c::LLVMConstArray2(self.0, elements.as_mut_ptr(), elements.len() as u64))
        }
    }
}
