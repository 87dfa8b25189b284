//! Draws a picture. Cells of one colour share a path, which keeps the file small.

use super::regions::{self, Region};
use super::{COLUMNS, Cell, Picture};
use crate::units;
use std::io::{self, Write};

/// In pixels.
const LEFT: u32 = 150;
const TOP: u32 = 56;
const WIDTH: u32 = COLUMNS as u32;
const RIGHT: u32 = 80;
const BETWEEN_REGIONS: u32 = 10;
const BOTTOM: u32 = 46;

const SHADES: usize = 4;
/// Told apart with any kind of colour blindness. Each goes from few accesses to many.
const COLOURS: [(&str, [&str; SHADES]); 3] = [
    ("loads", ["#9cc7e8", "#5ba3d6", "#1f74b8", "#0a4479"]),
    ("stores", ["#fbc78d", "#f5a04a", "#e0730c", "#a34d00"]),
    ("both", ["#b9b9b9", "#8a8a8a", "#555555", "#1a1a1a"]),
];

/// The shade goes by the logarithm of the count.
fn colour([loads, stores]: Cell, most: u32) -> Option<(usize, usize)> {
    let kind = match (loads, stores) {
        (0, 0) => return None,
        (_, 0) => 0,
        (0, _) => 1,
        _ => 2,
    };
    let share = f64::from(loads.saturating_add(stores)).ln_1p() / f64::from(most).ln_1p();
    Some((kind, ((share * SHADES as f64) as usize).min(SHADES - 1)))
}

impl Picture {
    /// Writes one `svg` element, which serves as a file and within a page.
    pub fn write_svg(&self, title: &str, out: &mut impl Write) -> io::Result<()> {
        let regions = regions::of(self);
        let plot: u32 = regions.iter().map(|region| region.height + BETWEEN_REGIONS).sum();
        let (width, height) = (LEFT + WIDTH + RIGHT, TOP + plot + BOTTOM);
        let title = html_escape::encode_text(title);
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="22" font-size="15" font-weight="bold">{title}</text>"##
        )?;
        let Some((first, last)) = self.numbers else {
            return writeln!(out, r#"<text x="{LEFT}" y="{TOP}">No accesses.</text></svg>"#);
        };
        write_legend(out)?;
        let columns = ((last - first) >> self.column_bits) as usize + 1;
        let cells = regions.iter().flat_map(|region| &region.rows).flat_map(|row| row.iter());
        let most = cells.map(|[loads, stores]| loads.saturating_add(*stores)).max().unwrap_or(1);
        let mut top = TOP;
        for region in regions.iter().rev() {
            write_region(region, top, columns, most, out)?;
            top += region.height + BETWEEN_REGIONS;
        }
        let accesses = (columns as u64) << self.column_bits;
        write_time_axis(first, accesses, top - BETWEEN_REGIONS, out)?;
        writeln!(out, "</svg>")
    }
}

fn write_legend(out: &mut impl Write) -> io::Result<()> {
    let (mut left, line) = (LEFT, TOP - 10);
    for (name, shades) in COLOURS {
        for shade in shades {
            let top = line - 10;
            write!(out, r#"<rect x="{left}" y="{top}" width="10" height="11" fill="{shade}"/>"#)?;
            left += 10;
        }
        writeln!(out, r#"<text x="{}" y="{line}">{name}</text>"#, left + 5)?;
        left += 65;
    }
    writeln!(out, r##"<text x="{left}" y="{line}" fill="#666">darker is more</text>"##)
}

fn write_region(
    region: &Region,
    top: u32,
    columns: usize,
    most: u32,
    out: &mut impl Write,
) -> io::Result<()> {
    let Region { first_address, last_address, height, rows } = region;
    let (edge, size) = (LEFT - 6, (last_address - first_address).saturating_add(1));
    writeln!(
        out,
        r##"<g transform="translate(0 {top})"><rect x="{LEFT}" width="{WIDTH}" height="{height}" fill="none" stroke="#bbb"/>
<g text-anchor="end" font-family="monospace"><text x="{edge}" y="10">{last_address:#x}</text><text x="{edge}" y="{height}">{first_address:#x}</text></g>
<text x="{}" y="{}" fill="#666">{}</text>
<svg x="{LEFT}" width="{WIDTH}" height="{height}" viewBox="0 -.5 {columns} {}" preserveAspectRatio="none" fill="none" shape-rendering="crispEdges">"##,
        LEFT + WIDTH + 6,
        height / 2 + 4,
        if size > 1 { units::bytes(size) } else { String::new() },
        rows.len()
    )?;
    let mut paths: [[Vec<u8>; SHADES]; COLOURS.len()] = Default::default();
    for (line, row) in rows.iter().rev().enumerate() {
        let colours: Vec<_> = row[..columns].iter().map(|cell| colour(*cell, most)).collect();
        let mut column = 0;
        for run in colours.chunk_by(PartialEq::eq) {
            if let Some((kind, shade)) = run[0] {
                write!(paths[kind][shade], "M{column} {line}h{}", run.len())?;
            }
            column += run.len();
        }
    }
    let shades = COLOURS.iter().flat_map(|(_, shades)| shades);
    for (path, shade) in paths.iter().flatten().zip(shades).filter(|(path, _)| !path.is_empty()) {
        writeln!(out, r#"<path stroke="{shade}" d="{}"/>"#, String::from_utf8_lossy(path))?;
    }
    writeln!(out, "</svg></g>")
}

fn write_time_axis(first: u64, accesses: u64, top: u32, out: &mut impl Write) -> io::Result<()> {
    let power = 10u64.pow((accesses / 7).max(1).ilog10());
    let mut steps = [1, 2, 5].into_iter().map(|digit| digit * power);
    let step = steps.find(|step| accesses / step <= 7).unwrap_or(10 * power);
    writeln!(out, r#"<g transform="translate({LEFT} {top})" text-anchor="middle">"#)?;
    for number in (first.next_multiple_of(step)..first + accesses).step_by(step as usize) {
        let left = f64::from(WIDTH) * (number - first) as f64 / accesses as f64;
        let label = units::count(number);
        write!(out, r##"<path stroke="#666" d="M{left:.1} 0v5"/>"##)?;
        writeln!(out, r#"<text x="{left:.1}" y="19">{label}</text>"#)?;
    }
    writeln!(out, r##"<text x="{}" y="40" fill="#666">access number</text></g>"##, WIDTH / 2)
}
