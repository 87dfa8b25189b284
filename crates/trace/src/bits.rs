//! Fields of any width, from each byte's lowest bit upwards.

/// Past its end it gives zeros, so that one check after a record serves all its fields.
pub struct Bits<'a> {
    pub bytes: &'a [u8],
    pub position: usize,
}

impl Bits<'_> {
    /// What one unaligned word always holds.
    const WIDEST: u32 = 56;

    #[inline]
    pub fn take(&mut self, width: u32) -> u64 {
        if width > Self::WIDEST {
            return self.take_narrow(32) | self.take_narrow(width - 32) << 32;
        }
        self.take_narrow(width)
    }

    #[inline]
    fn take_narrow(&mut self, width: u32) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let field = word >> (self.position % 8) & ((1 << width) - 1);
        self.position += width as usize;
        field
    }

    /// A width in six bits, of which 63 stands for 64, and then a number of that width.
    #[inline]
    pub fn number(&mut self) -> u64 {
        let width = self.take(6) as u32;
        self.take(if width == 63 { 64 } else { width })
    }
}
