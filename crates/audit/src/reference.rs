//! The codec that the image itself contains, run in the simulator: the measure of everything else.

use crate::Error;
use crate::code::Code;
use crate::image::{Image, Layout};
use fastrand::Rng;
use memloom_riscv::{Instruction, Register};
use memloom_sim::{Bus, Hart, RETURN_SENTINEL, Trap};

const PAGE_BYTES: usize = 1024;
const INSTRUCTION_LIMIT: u64 = 100_000;
/// The audit's own stack lies below this address and its scratch space above, in the last pages
/// of the address space, which RISC-V boards leave unused.
pub(crate) const SCRATCH: u32 = 0xffff_8000;
/// Each specimen has another bit of every byte flipped, so between them they try all 64.
const SPECIMENS: u32 = 8;

pub(crate) type Cells = [u32; 2];

/// The loaded image, in an address space that is RAM throughout. Writes go to copies of pages.
pub(crate) struct Sandbox<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    pub layout: &'a Layout,
    pages: Vec<(u32, Box<[u8; PAGE_BYTES]>)>,
}

impl Bus for Sandbox<'_> {
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        if Some(address) == self.layout.fault {
            return None;
        }
        let line = &self.code.lines[self.code.index_of(address)?];
        Some((line.instruction()?, line.length))
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u32> {
        let mut word = [0; 4];
        self.for_each_byte(address, bytes, |index, byte| word[index] = *byte);
        Some(u32::from_le_bytes(word))
    }

    fn store(&mut self, address: u32, bytes: u8, value: u32) -> Option<()> {
        self.for_each_byte(address, bytes, |index, byte| *byte = value.to_le_bytes()[index]);
        Some(())
    }
}

impl<'a> Sandbox<'a> {
    pub fn new(image: &'a Image<'a>, code: &'a Code, layout: &'a Layout) -> Self {
        Self { image, code, layout, pages: Vec::new() }
    }

    fn for_each_byte(&mut self, address: u32, bytes: u8, mut visit: impl FnMut(usize, &mut u8)) {
        let mut done = 0;
        while done < usize::from(bytes) {
            let at = address.wrapping_add(done as u32);
            let offset = at as usize % PAGE_BYTES;
            for byte in
                self.page(at - offset as u32)[offset..].iter_mut().take(usize::from(bytes) - done)
            {
                visit(done, byte);
                done += 1;
            }
        }
    }

    fn page(&mut self, start: u32) -> &mut [u8; PAGE_BYTES] {
        let index = self.pages.iter().position(|page| page.0 == start).unwrap_or_else(|| {
            let mut page = Box::new([0; PAGE_BYTES]);
            for segment in &self.image.segments {
                let first = start.max(segment.address);
                let room = page.iter_mut().skip((first - start) as usize);
                room.zip(segment.tail(first).unwrap_or(&[])).for_each(|(to, from)| *to = *from);
            }
            self.pages.push((start, page));
            self.pages.len() - 1
        });
        &mut self.pages[index].1
    }

    /// Runs until `pc` is `end`, or until the fault handler is reached, which gives `false`.
    pub fn run_to(&mut self, hart: &mut Hart, end: u32) -> Result<bool, Trap> {
        for _ in 0..INSTRUCTION_LIMIT {
            if hart.pc == end || Some(hart.pc) == self.layout.fault {
                return Ok(hart.pc == end);
            }
            hart.step(self)?;
        }
        Err(Trap::Limit { limit: INSTRUCTION_LIMIT })
    }

    fn call(&mut self, function: u32, arguments: [u32; 3]) -> Result<Option<Cells>, Error> {
        let mut hart = Hart::default();
        hart.pc = function;
        hart.set(Register::RA, RETURN_SENTINEL);
        hart.set(Register::SP, SCRATCH);
        hart.set(Register::GP, self.layout.distance);
        for (register, value) in
            [Register::A0, Register::A1, Register::A2].into_iter().zip(arguments)
        {
            hart.set(register, value);
        }
        let returned = self.run_to(&mut hart, RETURN_SENTINEL);
        let returned = returned.map_err(|trap| Error::Codec(trap.to_string()))?;
        Ok(returned.then(|| [hart.get(Register::A0), hart.get(Register::A1)]))
    }

    pub fn encode(&mut self, value: u32, word: u32) -> Result<Cells, Error> {
        self.call(self.layout.encode, [value, word, 0])?
            .ok_or_else(|| Error::Codec(format!("ml_encode reports a fault for {value:#x}")))
    }

    /// `None` if the codec reports a fault.
    pub fn decode(&mut self, [first, second]: Cells, word: u32) -> Result<Option<u32>, Error> {
        Ok(self.call(self.layout.decode, [first, second, word])?.map(|[value, _]| value))
    }
}

/// A codeword with bits flipped in one byte of either cell or of both, and the codec's opinion.
pub(crate) struct Corruption {
    pub byte: u32,
    pub is_single: bool,
    pub cells: Cells,
    pub decoded: Option<u32>,
}

/// A word of protected memory to try things on.
pub(crate) struct Specimen {
    pub number: u32,
    pub word: u32,
    pub value: u32,
    pub cells: Cells,
    pub corruptions: Vec<Corruption>,
}

impl Specimen {
    /// Specimens spread over protected memory, from its first word to the last that a range check
    /// must accept; or all of them at `only_word`.
    pub fn all(sandbox: &mut Sandbox<'_>, only_word: Option<u32>) -> Result<Vec<Self>, Error> {
        let &Layout { protected_start, protected_end, distance, .. } = sandbox.layout;
        let mut random = Rng::with_seed(0x5eed);
        let specimen = |number: u32| {
            let word = match number {
                0 => protected_start,
                last if last == SPECIMENS - 1 => protected_start + distance - 4,
                _ => random.u32(protected_start..protected_end) & !3,
            };
            // Every byte and halfword is tried with either sign.
            let signs = if number < SPECIMENS / 2 { 0x8080_8080 } else { 0 };
            Self::new(
                sandbox,
                number,
                only_word.unwrap_or(word),
                random.u32(..) & 0x7f7f_7f7f | signs,
            )
        };
        (0..SPECIMENS).map(specimen).collect()
    }

    fn new(sandbox: &mut Sandbox<'_>, number: u32, word: u32, value: u32) -> Result<Self, Error> {
        let cells = sandbox.encode(value, word)?;
        if sandbox.decode(cells, word)? != Some(value) {
            let message =
                format!("ml_decode does not undo ml_encode for {value:#x} at {word:#010x}");
            return Err(Error::Codec(message));
        }
        let mut corruptions = Vec::new();
        for byte in 0..4 {
            let [bit, other] = [number, number + 3].map(|bit| 1u32 << (8 * byte + bit % 8));
            // A codec that repairs single flips only shows its failure path for double ones.
            for flips in [[bit, 0], [0, bit], [bit | other, 0], [other, bit]] {
                let cells = [cells[0] ^ flips[0], cells[1] ^ flips[1]];
                let is_single = flips[0] | flips[1] == bit;
                let decoded = sandbox.decode(cells, word)?;
                corruptions.push(Corruption { byte, is_single, cells, decoded });
            }
        }
        Ok(Self { number, word, value, cells, corruptions })
    }

    /// Where to make an access of this many bytes, so that the specimens try every aligned place.
    pub fn address(&self, bytes: u32) -> u32 {
        self.word + self.number * bytes % 4
    }
}

/// One word of plain memory, on which the simulator shows what an instruction means.
pub(crate) struct PlainWord {
    pub address: u32,
    pub value: u32,
}

impl PlainWord {
    /// The shift and the mask of an access, if it lies within the word.
    fn field(&self, address: u32, bytes: u8) -> Option<(u32, u32)> {
        let (offset, bytes) = (address.wrapping_sub(self.address), u32::from(bytes));
        (offset <= 4 - bytes).then(|| (8 * offset, u32::MAX >> (32 - 8 * bytes) << (8 * offset)))
    }
}

impl Bus for PlainWord {
    fn fetch(&mut self, _: u32) -> Option<(Instruction, u32)> {
        None
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u32> {
        self.field(address, bytes).map(|(shift, mask)| (self.value & mask) >> shift)
    }

    fn store(&mut self, address: u32, bytes: u8, value: u32) -> Option<()> {
        let (shift, mask) = self.field(address, bytes)?;
        self.value = self.value & !mask | value << shift & mask;
        Some(())
    }
}

/// How many bytes an instruction reads or writes, if any.
pub(crate) fn width(instruction: Instruction) -> Option<u32> {
    use memloom_riscv::Memory::{Atomic, Load, Store};
    let (Load { bytes, .. } | Store { bytes } | Atomic { bytes }) = instruction.op.memory()?;
    Some(bytes.into())
}

/// What an access adds to its base. An atomic's immediate holds its ordering instead.
pub(crate) fn displacement(instruction: Instruction) -> u32 {
    match instruction.op.memory() {
        Some(memloom_riscv::Memory::Atomic { .. }) => 0,
        _ => instruction.imm as u32,
    }
}
