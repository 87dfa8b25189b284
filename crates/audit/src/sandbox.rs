//! The image's own runtime, run in the simulator.

use crate::Error;
use crate::access::Span;
use crate::code::Code;
use crate::image::Image;
use crate::memory_map::MemoryMap;
use memloom_riscv::{Instruction, Register};
use memloom_sim::{Bus, Hart, RETURN_SENTINEL, Trap};

const PAGE_BYTES: usize = 1024;
const INSTRUCTION_LIMIT: u64 = 100_000;
/// The audit's own stack lies below this address and its scratch space above, in the last pages
/// below 4 GiB, which RISC-V boards leave unused.
pub(crate) const SCRATCH: u32 = 0xffff_8000;
const STACK_BYTES: u32 = 0x8000;

/// Those of a [`Span`].
pub(crate) type Cells = [u64; 2];

/// The image as start-up leaves it, but for the fill, in an address space that is RAM throughout.
/// Writes go to copies of pages.
pub(crate) struct Sandbox<'a> {
    image: &'a Image<'a>,
    code: &'a Code,
    pub map: &'a MemoryMap,
    pages: Vec<(u32, Box<[u8; PAGE_BYTES]>)>,
    /// One for all calls of the codec, so that a codec that reads a counter sees it move.
    hart: Option<Box<Hart>>,
    pub wrote_runtime_data: bool,
    /// The addresses of the latest run's stores, other than to its stack or the runtime's data.
    pub other_stores: Vec<u32>,
    /// Whether the codec has repaired a word since this was cleared.
    pub has_repaired: bool,
}

impl Bus for Sandbox<'_> {
    fn fetch(&mut self, address: u32) -> Option<(Instruction, u32)> {
        let line = &self.code.lines[self.code.index_of(address)?];
        Some((line.instruction()?, line.length))
    }

    fn load(&mut self, address: u32, bytes: u8) -> Option<u64> {
        let mut word = [0; 8];
        self.for_each_byte(address, bytes, |index, byte| word[index] = *byte);
        Some(u64::from_le_bytes(word))
    }

    fn store(&mut self, address: u32, bytes: u8, value: u64) -> Option<()> {
        if self.map.runtime_data.contains(&address) {
            self.wrote_runtime_data = true;
        } else if !(SCRATCH - STACK_BYTES..SCRATCH).contains(&address) {
            self.other_stores.push(address);
        }
        self.for_each_byte(address, bytes, |index, byte| *byte = value.to_le_bytes()[index]);
        Some(())
    }
}

impl<'a> Sandbox<'a> {
    pub fn new(image: &'a Image<'a>, code: &'a Code, map: &'a MemoryMap) -> Self {
        Self {
            image,
            code,
            map,
            pages: Vec::new(),
            hart: None,
            wrote_runtime_data: false,
            other_stores: Vec::new(),
            has_repaired: false,
        }
    }

    /// Puts the codec's state back, so that no verdict depends on which came before it.
    pub fn reset(&mut self) {
        if std::mem::take(&mut self.wrote_runtime_data) {
            self.pages.clear();
        }
    }

    /// A core that is ready to run woven code.
    pub fn new_hart(&self) -> Hart {
        let mut hart = Hart::new(self.image.isa);
        hart.set(Register::GP, self.map.distance.into());
        hart
    }

    pub fn has(&self, register: Register) -> bool {
        self.image.isa.has(register)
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
        self.other_stores.clear();
        for _ in 0..INSTRUCTION_LIMIT {
            if hart.pc == end || Some(hart.pc) == self.map.fault {
                return Ok(hart.pc == end);
            }
            self.has_repaired |= Some(hart.pc) == self.map.repair;
            hart.step(self)?;
        }
        Err(Trap::Limit { limit: INSTRUCTION_LIMIT })
    }

    fn call(&mut self, function: u32, arguments: [u64; 3]) -> Result<Option<[u64; 2]>, Error> {
        let mut hart = self.hart.take().unwrap_or_else(|| Box::new(self.new_hart()));
        hart.pc = function;
        hart.set(Register::RA, RETURN_SENTINEL.into());
        hart.set(Register::SP, SCRATCH.into());
        hart.set(Register::GP, self.map.distance.into());
        for (register, value) in
            [Register::A0, Register::A1, Register::A2].into_iter().zip(arguments)
        {
            hart.set(register, value);
        }
        let returned = self.run_to(&mut hart, RETURN_SENTINEL);
        let results = [hart.get(Register::A0), hart.get(Register::A1)];
        self.hart = Some(hart);
        Ok(returned.map_err(|trap| Error::Codec(trap.to_string()))?.then_some(results))
    }

    pub fn encode(&mut self, value: u64, span: Span) -> Result<Cells, Error> {
        let mut cells = [0; 2];
        for (word, shift) in span.words() {
            let value = span.word_of(value, shift);
            let [first, second] = (self.call(self.map.encode, [value, word.into(), 0])?)
                .ok_or_else(|| Error::Codec(format!("ml_encode reports a fault for {value:#x}")))?;
            cells = [cells[0] | first << shift, cells[1] | second << shift];
        }
        Ok(cells)
    }

    /// `None` if the codec reports a fault.
    pub fn decode(&mut self, cells: Cells, span: Span) -> Result<Option<u64>, Error> {
        let mut value = 0;
        for (word, shift) in span.words() {
            let [first, second] = cells.map(|cell| span.word_of(cell, shift));
            match self.call(self.map.decode, [first, second, word.into()])? {
                Some([part, _]) => value |= part << shift,
                None => return Ok(None),
            }
        }
        Ok(Some(value))
    }
}
