//! Turns the constants and initial data of a linked program into codewords.

use super::memories::{Region, overlap, without};
use super::memory_map::{Bounds, advice_on_code};
use super::program::Program;
use anyhow::{Result, ensure};
use memloom_codec::Encoder;
use memloom_objects::image::{add_loaded_section, read_loaded, unload, write_loaded};
use memloom_records::{Layout, symbols};
use std::ops::Range;

const SECOND_CELLS: &str = ".memloom.second";
const CELLS: &str = ".memloom.cells";
/// For the parts of [`Bounds::in_image`].
const NAME_ENDINGS: [&str; 2] = [".constants", ""];

fn narrow(region: &Region) -> Result<Range<u32>> {
    Ok(region.start.try_into()?..region.end.try_into()?)
}

pub fn encode(mut program: Program, layout: Layout, mut encoder: Encoder) -> Result<Vec<u8>> {
    let bounds = Bounds::of(&program)?;
    let word_bytes = if program.is_64_bit { 8 } else { 4 };
    let bytes_of = |cell: &u64| cell.to_le_bytes().into_iter().take(word_bytes);
    let mut elf = std::mem::take(&mut program.bytes);
    check_code(&program, &elf, &bounds, word_bytes, &mut encoder)?;
    if layout == Layout::Split {
        bounds.in_image().iter().for_each(|region| program.cover_padding(region, &mut elf));
    }
    for (region, ending) in bounds.in_image().iter().zip(NAME_ENDINGS) {
        if region.is_empty() {
            continue;
        }
        let (range, place) = (narrow(region)?, narrow(&bounds.cells(region, layout))?.start);
        let cells = encoder.encode(range.start, &read_loaded(&elf, range.clone())?)?;
        let (name, added): (_, Vec<u8>) = match layout {
            Layout::Split => {
                let first: Vec<u8> = cells.iter().flat_map(|[first, _]| bytes_of(first)).collect();
                elf = write_first_cells(elf, &program, region, &first)?;
                (SECOND_CELLS, cells.iter().flat_map(|[_, second]| bytes_of(second)).collect())
            }
            Layout::Interleaved => {
                let whole = if *region == bounds.constants { region } else { &bounds.protected };
                unload(&mut elf, narrow(whole)?)?;
                (CELLS, cells.iter().flatten().flat_map(bytes_of).collect())
            }
        };
        elf = add_loaded_section(&elf, &format!("{name}{ending}"), place, &added)?;
    }
    let state = program.address(symbols::RUNTIME_DATA)? - bounds.plain.start + bounds.plain_source;
    for (offset, byte) in encoder.state_changes() {
        write_loaded(&mut elf, (state + u64::from(offset)).try_into()?, &[byte])?;
    }
    Ok(elf)
}

/// The processor fetches first cells, so code in protected memory must be its own first cells.
fn check_code(
    program: &Program,
    elf: &[u8],
    bounds: &Bounds,
    word_bytes: usize,
    encoder: &mut Encoder,
) -> Result<()> {
    for code in program.pieces.iter().filter(|piece| piece.is_code) {
        let protected = bounds.in_use().into_iter().find(|used| overlap(used, &code.addresses));
        let (Some(protected), Some(loaded)) = (protected, code.loaded()) else { continue };
        let start = code.addresses.start.max(protected.start);
        let skipped = start - code.addresses.start;
        let mut words = vec![0; start as usize % word_bytes];
        let address = start - words.len() as u64;
        words.extend(read_loaded(elf, narrow(&(loaded.start + skipped..loaded.end))?)?);
        words.resize(words.len().next_multiple_of(word_bytes), 0);
        let cells = encoder.encode(address.try_into()?, &words)?;
        let mut pairs = cells.iter().zip(words.chunks(word_bytes));
        ensure!(
            pairs.all(|([first, _], word)| first.to_le_bytes().starts_with(word)),
            "{} holds code, which this codec would change along with the data around it: {}",
            code.describe(),
            advice_on_code(&program.pieces, &protected, code)
        );
    }
    Ok(())
}

/// Each gap between segments gets one of its own.
fn write_first_cells(
    mut elf: Vec<u8>,
    program: &Program,
    region: &Region,
    first: &[u8],
) -> Result<Vec<u8>> {
    let part = |part: &Region| {
        &first[(part.start - region.start) as usize..(part.end - region.start) as usize]
    };
    let unloaded = without(region, &program.segments);
    for loaded in without(region, &unloaded) {
        write_loaded(&mut elf, narrow(&loaded)?.start, part(&loaded))?;
    }
    for gap in &unloaded {
        let name = format!("{CELLS}.{:08x}", gap.start);
        elf = add_loaded_section(&elf, &name, narrow(gap)?.start, part(gap))?;
    }
    Ok(elf)
}
