//! The benchmark's tables, in Markdown that also reads well in a terminal.

use super::build_time::BuildTime;
use super::{Comparison, Measurement};

type Quantity = fn(&Measurement) -> f64;

pub fn print_instructions(comparisons: &[Comparison]) {
    let instructions: Quantity = |build| build.run.program.instructions as f64;
    let start_up: Quantity = |build| build.run.start_up.instructions as f64;
    let bound = |per_load: f64, per_store: f64| {
        move |comparison: &Comparison| {
            let plain = &comparison.plain.run.program;
            let added = per_load * plain.loads as f64 + per_store * plain.stores as f64;
            1.0 + added / plain.instructions as f64
        }
    };
    let mut table = Table::new(comparisons);
    table.plain_and_ratio("plain, millions", 1e6, "instructions", instructions);
    table.ratio("floor", bound(2.0, 1.0));
    table.ratio("midpoint", bound(2.5, 1.5));
    table.ratio("ceiling", bound(3.0, 2.0));
    table.amount("plain start-up", 0, |comparison| start_up(comparison.plain));
    table.amount("protected start-up", 0, |comparison| start_up(comparison.protected));
    println!("\n{}", table.render());
    println!("Instructions are counted from `main`; start-up is what runs before it. With the");
    println!("plain run's I instructions, L loads and S stores, the floor is (I + 2L + S) / I and");
    println!("the ceiling (I + 3L + 2S) / I.");
}

/// A row for each variant, by its name.
pub fn print_overview(variants: &[(&str, Vec<Comparison>)]) {
    let ratios = |comparisons: &[Comparison], quantity: Quantity| -> Vec<f64> {
        comparisons.iter().map(|each| quantity(each.protected) / quantity(each.plain)).collect()
    };
    let workloads = variants[0].1.iter().map(|comparison| comparison.workload);
    let titles = ["variant"].into_iter().chain(workloads).chain(["geometric mean", "code size"]);
    let mut columns: Vec<Vec<String>> = titles.map(|title| vec![title.to_owned()]).collect();
    for (name, comparisons) in variants {
        let mut row = ratios(comparisons, |build| build.run.program.instructions as f64);
        row.extend([
            geometric_mean(&row),
            geometric_mean(&ratios(comparisons, |build| build.size.code as f64)),
        ]);
        let cells =
            [name.to_string()].into_iter().chain(row.iter().map(|ratio| format!("{ratio:.2}")));
        columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
    }
    println!("\n{}", markdown(&columns));
}

pub fn print_sizes(comparisons: &[Comparison]) {
    let mut table = Table::new(comparisons);
    table.plain_and_ratio("plain code, KiB", 1024.0, "code", |build| build.size.code as f64);
    table.plain_and_ratio("plain image, KiB", 1024.0, "image", |build| build.size.image as f64);
    table.plain_and_ratio("plain RAM, KiB", 1024.0, "RAM", |build| build.size.static_ram as f64);
    println!("\n{}", table.render());
    println!(
        "The image is all that the ELF file loads, second cells included. RAM is data and bss"
    );
    println!("with their second cells and the runtime's plain data, without heap and stack.");
}

pub fn print_build_times(
    comparisons: &[Comparison],
    rounds: usize,
    (cold, warm): (BuildTime, BuildTime),
) {
    let mut table = Table::new(comparisons);
    table.plain_and_ratio("plain CPU, s", 1.0, "build CPU time", |build| build.build_time.cpu);
    table.plain_and_ratio("plain wall, s", 1.0, "build wall time", |build| build.build_time.wall);
    println!("\n{}", table.render());
    let threads = rayon::current_num_threads();
    println!(
        "Compiling and linking with a warm cache, {threads} files at a time, best of {rounds}."
    );
    println!(
        "A small program takes {:.2} s of CPU time with an empty cache, and then {:.2} s.",
        cold.cpu, warm.cpu
    );
}

/// A row for each workload, and one for the geometric means of the ratios.
struct Table<'a> {
    comparisons: &'a [Comparison<'a>],
    columns: Vec<Vec<String>>,
}

impl<'a> Table<'a> {
    fn new(comparisons: &'a [Comparison]) -> Self {
        let mut table = Self { comparisons, columns: Vec::new() };
        let names = comparisons.iter().map(|comparison| comparison.workload.to_owned());
        table.push("workload", names, "geometric mean".to_owned());
        table
    }

    fn plain_and_ratio(&mut self, plain_title: &str, unit: f64, title: &str, quantity: Quantity) {
        self.amount(plain_title, 1, |comparison| quantity(comparison.plain) / unit);
        self.ratio(title, |comparison| quantity(comparison.protected) / quantity(comparison.plain));
    }

    fn amount(&mut self, title: &str, decimals: usize, value: impl Fn(&Comparison) -> f64) {
        let values = self.comparisons.iter().map(value);
        self.push(title, values.map(|value| format!("{value:.decimals$}")), String::new());
    }

    fn ratio(&mut self, title: &str, value: impl Fn(&Comparison) -> f64) {
        let ratios: Vec<f64> = self.comparisons.iter().map(value).collect();
        let show = |ratio: &f64| format!("{ratio:.3}");
        self.push(title, ratios.iter().map(show), show(&geometric_mean(&ratios)));
    }

    fn push(&mut self, title: &str, cells: impl Iterator<Item = String>, summary: String) {
        self.columns.push([title.to_owned()].into_iter().chain(cells).chain([summary]).collect());
    }

    fn render(&self) -> String {
        markdown(&self.columns)
    }
}

/// Each column starts with its title. The first holds names, and the others numbers.
pub fn markdown(columns: &[Vec<String>]) -> String {
    let mut lines = vec!["|".to_owned(); columns[0].len()];
    let mut rule = "|".to_owned();
    for (index, column) in columns.iter().enumerate() {
        let width = column.iter().map(String::len).max().unwrap_or_default();
        let holds_names = index == 0;
        rule += &"-".repeat(width + 1);
        rule += if holds_names { "-|" } else { ":|" };
        for (line, cell) in lines.iter_mut().zip(column) {
            *line += &if holds_names {
                format!(" {cell:<width$} |")
            } else {
                format!(" {cell:>width$} |")
            };
        }
    }
    lines.insert(1, rule);
    lines.join("\n") + "\n"
}

/// As [`markdown`], from rows.
pub fn table<'a>(
    titles: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut columns = Vec::from_iter(titles.into_iter().map(|title| vec![title.to_owned()]));
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
    }
    markdown(&columns)
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_geometric() {
        assert!((geometric_mean(&[1.0, 2.0, 32.0]) - 4.0).abs() < 1e-12);
    }
}
