//! The benchmark's tables, in Markdown that also reads well in a terminal.

/// A row for each item, and one for the geometric means of the ratios.
pub struct Table<Row> {
    rows: Vec<Row>,
    columns: Vec<Vec<String>>,
}

impl<Row> Table<Row> {
    pub fn new(title: &str, rows: Vec<Row>, name: impl Fn(&Row) -> &str) -> Self {
        let names = rows.iter().map(|row| name(row).to_owned()).collect();
        let mut table = Self { rows, columns: Vec::new() };
        table.push(title, names, "geometric mean".to_owned());
        table
    }

    pub fn amount(&mut self, title: &str, decimals: usize, value: impl Fn(&Row) -> f64) {
        let cells = self.rows.iter().map(|row| format!("{:.decimals$}", value(row)));
        self.push(title, cells.collect(), String::new());
    }

    pub fn ratio(&mut self, title: &str, value: impl Fn(&Row) -> f64) {
        let ratios: Vec<f64> = self.rows.iter().map(value).collect();
        let show = |ratio: &f64| format!("{ratio:.3}");
        self.push(title, ratios.iter().map(show).collect(), show(&geometric_mean(&ratios)));
    }

    fn push(&mut self, title: &str, cells: Vec<String>, summary: String) {
        self.columns.push([vec![title.to_owned()], cells, vec![summary]].concat());
    }

    pub fn print(&self) {
        if !self.rows.is_empty() {
            println!("\n{}", markdown(&self.columns));
        }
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
