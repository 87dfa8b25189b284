//! Values of 1 to 8 bytes, held in a `u64`.

#[inline(always)]
pub fn truncate(value: u64, bytes: u8) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes)
}

#[inline(always)]
pub fn sign_extend(value: u64, bytes: u8) -> i64 {
    (value << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)
}

/// Turns an address or a length that is too large into one that no memory of the board serves.
pub(crate) fn saturate(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
