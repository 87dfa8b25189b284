//! The benchmark's tables, in Markdown that also reads well in a terminal.

/// A row for each item, and one for the geometric means. It is filled column by column.
pub struct Table<Row> {
    rows: Vec<Row>,
    titles: Vec<String>,
    /// One for each row, and then that of the means.
    lines: Vec<Vec<String>>,
}

impl<Row> Table<Row> {
    pub fn new(title: &str, rows: Vec<Row>, name: impl Fn(&Row) -> &str) -> Self {
        let names = rows.iter().map(name).chain(["geometric mean"]);
        let lines = names.map(|name| vec![name.to_owned()]).collect();
        Self { rows, titles: vec![title.to_owned()], lines }
    }

    /// A column without a mean.
    pub fn amount(&mut self, title: &str, decimals: usize, value: impl Fn(&Row) -> f64) {
        self.push(title, decimals, self.rows.iter().map(value).collect());
    }

    /// A column with its mean, which it returns.
    pub fn with_mean(&mut self, title: &str, decimals: usize, value: impl Fn(&Row) -> f64) -> f64 {
        let mut values: Vec<f64> = self.rows.iter().map(value).collect();
        let mean = geometric_mean(&values);
        values.push(mean);
        self.push(title, decimals, values);
        mean
    }

    pub fn ratio(&mut self, title: &str, value: impl Fn(&Row) -> f64) {
        self.with_mean(title, 3, value);
    }

    fn push(&mut self, title: &str, decimals: usize, values: Vec<f64>) {
        self.titles.push(title.to_owned());
        let mut cells = values.iter().map(|value| format!("{value:.decimals$}"));
        for line in &mut self.lines {
            line.push(cells.next().unwrap_or_default());
        }
    }

    pub fn print(&self) {
        if !self.rows.is_empty() {
            println!("\n{}", markdown(&self.titles, self.lines.clone()));
        }
    }
}

/// Each row has a cell for each title: a name, and then numbers.
pub fn markdown(
    titles: impl IntoIterator<Item: AsRef<str>>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let titles: Vec<String> = titles.into_iter().map(|title| title.as_ref().to_owned()).collect();
    let rows: Vec<Vec<String>> = [titles].into_iter().chain(rows).collect();
    let mut lines = vec!["|".to_owned(); rows.len()];
    let mut rule = "|".to_owned();
    for column in 0..rows[0].len() {
        let cells = rows.iter().map(|row| &row[column]);
        let width = cells.clone().map(String::len).max().unwrap_or_default();
        let holds_names = column == 0;
        rule += &"-".repeat(width + 1);
        rule += if holds_names { "-|" } else { ":|" };
        for (line, cell) in lines.iter_mut().zip(cells) {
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
