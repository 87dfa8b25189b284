//! Addresses over time.
//!
//! Neither the length of a trace nor its addresses are known in advance. So the grid starts with a
//! column for each access and a row for each byte that is touched, and merges neighbours whenever
//! it has too many of either.

mod regions;
mod svg;

use crate::Batch;
use rustc_hash::FxHashMap;

const COLUMNS: usize = 900;
/// More than are drawn, so that a small region keeps some detail beside a large one.
const MOST_ROWS: usize = 4096;

/// Loads and stores.
type Cell = [u32; 2];
type Row = Box<[Cell; COLUMNS]>;

fn blank_row() -> Row {
    Box::new([Cell::default(); COLUMNS])
}

fn merge_cell(cell: &mut Cell, other: Cell) {
    *cell = [cell[0].saturating_add(other[0]), cell[1].saturating_add(other[1])];
}

fn merge_row(row: &mut Row, other: &Row) {
    row.iter_mut().zip(other.iter()).for_each(|(cell, other)| merge_cell(cell, *other));
}

#[derive(Default)]
pub struct Picture {
    /// The numbers of the first and the last access.
    numbers: Option<(u64, u64)>,
    /// A column has 2 to this power of accesses.
    column_bits: u32,
    /// A row has 2 to this power of bytes.
    row_bits: u32,
    rows: FxHashMap<u64, Row>,
}

impl Picture {
    /// Batches must come in their order.
    pub fn add(&mut self, batch: Batch) {
        let first = self.numbers.map_or(batch.first, |(first, _)| first);
        for (number, access) in (batch.first..).zip(batch.accesses) {
            while (number - first) >> self.column_bits >= COLUMNS as u64 {
                self.merge_columns();
            }
            let row = self.rows.entry(access.address >> self.row_bits).or_insert_with(blank_row);
            let cell = &mut row[((number - first) >> self.column_bits) as usize];
            let count = &mut cell[usize::from(access.is_store)];
            *count = count.saturating_add(1);
            while self.rows.len() > MOST_ROWS {
                self.merge_rows();
            }
            self.numbers = Some((first, number));
        }
    }

    #[cold]
    fn merge_columns(&mut self) {
        self.column_bits += 1;
        for row in self.rows.values_mut() {
            for column in 1..COLUMNS {
                let cell = std::mem::take(&mut row[column]);
                merge_cell(&mut row[column / 2], cell);
            }
        }
    }

    #[cold]
    fn merge_rows(&mut self) {
        self.row_bits += 1;
        for (key, row) in std::mem::take(&mut self.rows) {
            self.rows.entry(key / 2).and_modify(|other| merge_row(other, &row)).or_insert(row);
        }
    }
}
