//! A trace in the text formats of other tools.

use crate::{Batch, Recording, Site, Source};
use std::io::{self, Write};

/// Several times as fast as `{:x}`, which is most of an export's time.
#[inline]
fn hexadecimal(before: &str, number: u64, out: &mut impl Write) -> io::Result<()> {
    let digit = |place: usize| b"0123456789abcdef"[(number >> (60 - 4 * place) & 15) as usize];
    let digits: [u8; 16] = std::array::from_fn(digit);
    out.write_all(before.as_bytes())?;
    out.write_all(&digits[(number | 1).leading_zeros() as usize / 4..])
}

/// Dinero IV's extended din (`-informat D`), in which both numbers are hexadecimal.
pub fn dinero(batch: Batch, out: &mut impl Write) -> io::Result<()> {
    batch.accesses.iter().try_for_each(|access| {
        hexadecimal(if access.is_store { "w " } else { "r " }, access.address, out)?;
        out.write_all(&[b' ', b'0' + access.size, b'\n'])
    })
}

/// For Ramulator 2's `LoadStoreTrace`, which takes an address without `0x` as decimal.
pub fn ramulator(batch: Batch, out: &mut impl Write) -> io::Result<()> {
    batch.accesses.iter().try_for_each(|access| {
        hexadecimal(if access.is_store { "ST 0x" } else { "LD 0x" }, access.address, out)?;
        out.write_all(b"\n")
    })
}

pub struct Csv {
    has_values: bool,
    /// The end of each site's lines.
    endings: Vec<Vec<u8>>,
}

impl Csv {
    /// Writes the line that names the columns.
    pub fn begin(recording: &Recording, out: &mut impl Write) -> io::Result<Self> {
        out.write_all(b"number,thread,kind,address,size,value,context,")?;
        out.write_all(b"site,file,line,column,function,origin,flags,tag\n")?;
        Ok(Self { has_values: recording.has_values, endings: Vec::new() })
    }

    pub fn write(&mut self, batch: Batch, out: &mut impl Write) -> io::Result<()> {
        for site in &batch.sites[self.endings.len()..] {
            self.endings.push(ending(site)?);
        }
        for (number, access) in (batch.first..).zip(batch.accesses) {
            write!(out, "{number},{},{}", batch.thread, access.kind())?;
            hexadecimal(",0x", access.address, out)?;
            out.write_all(&[b',', b'0' + access.size, b','])?;
            if self.has_values {
                hexadecimal("0x", access.value, out)?;
            }
            hexadecimal(",0x", access.context, out)?;
            out.write_all(b",")?;
            out.write_all(&self.endings[access.site as usize])?;
        }
        Ok(())
    }
}

/// The words for a site's flags, but for the one that tells a store from a load.
pub fn flag_names(source: &Source) -> impl Iterator<Item = &'static str> {
    let names =
        [(Source::VOLATILE, "volatile"), (Source::ATOMIC, "atomic"), (Source::PART, "part")];
    names.into_iter().filter(|(flag, _)| source.flags & flag != 0).map(|(_, name)| name)
}

/// A spreadsheet would run a text that starts as a formula does.
pub fn spreadsheet_text(text: &str) -> String {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}

fn ending(Site { id, source }: &Site) -> io::Result<Vec<u8>> {
    let text = spreadsheet_text;
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        format!("{id:#018x}"),
        text(&source.file),
        source.line.to_string(),
        source.column.to_string(),
        text(&source.function),
        source.origin.name().to_owned(),
        flag_names(source).collect::<Vec<_>>().join(" "),
        text(&source.tag),
    ])?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
