//! Numbers as people read them.

/// As `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// As `64 B`, `32 KiB` or `1.5 MiB`.
pub fn bytes(number: u64) -> String {
    let power = number.max(1).ilog2() / 10;
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    let digits = usize::from(!number.is_multiple_of(1 << (10 * power)));
    format!("{:.digits$} {unit}", number as f64 / (1u64 << (10 * power)) as f64)
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}
