//! A summary in words and tables, for the terminal and the page alike.

use super::options::Grouping;
use super::summary::Summary;
use memloom_trace::units::{bytes, count, percent};
use std::io::{self, Write};

/// Of one path.
const MOST_CALLS: usize = 8;
const LONGEST_DIRECTORY: usize = 20;

pub struct Table {
    pub title: String,
    pub notes: Vec<String>,
    pub columns: Vec<&'static str>,
    /// How many columns hold numbers. They come first.
    pub numbers: usize,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub cells: Vec<String>,
    /// From 0 to 1, for a bar.
    pub share: f64,
}

fn row<const CELLS: usize>(cells: [String; CELLS], part: u64, whole: u64) -> Row {
    Row { cells: cells.into(), share: part as f64 / whole.max(1) as f64 }
}

pub fn totals(summary: &Summary) -> String {
    let Summary { total, threads, .. } = summary;
    format!(
        "{} loads and {} stores, of {} in all, by {threads} thread{}",
        count(total.loads),
        count(total.stores),
        bytes(total.bytes),
        if *threads == 1 { "" } else { "s" }
    )
}

pub fn all(summary: &Summary) -> Vec<Table> {
    match summary.total.accesses() {
        0 => Vec::new(),
        _ => vec![hottest(summary), working_set(summary), reuse_distance(summary)],
    }
}

/// With its last slash, if it is long enough to crowd the table.
fn shared_directory(summary: &Summary) -> Option<String> {
    let first = &summary.groups.first()?.file;
    let mut directories = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    let shared =
        directories.find(|it| summary.groups.iter().all(|group| group.file.starts_with(it)))?;
    let names_files =
        [Grouping::Line, Grouping::File, Grouping::CallPath].contains(&summary.grouped_by);
    (names_files && shared.len() > LONGEST_DIRECTORY).then(|| shared.to_owned())
}

fn hottest(summary: &Summary) -> Table {
    let what = match summary.grouped_by {
        Grouping::Line => "line",
        Grouping::Function => "function",
        Grouping::File => "file",
        Grouping::Thread => "thread",
        Grouping::Origin => "origin",
        Grouping::Tag => "tag",
        Grouping::Context => "context",
        Grouping::CallPath => "call path",
    };
    let (all, mut rows) = (summary.total.accesses(), Vec::new());
    let directory = shared_directory(summary);
    let short =
        |text: &str| directory.as_ref().map_or(text.to_owned(), |it| text.replacen(it, "", 1));
    for group in &summary.groups {
        let counts = &group.counts;
        let (beside, calls) = match summary.grouped_by {
            Grouping::CallPath => (None, &group.detail[..]),
            _ => (group.detail.first(), &[][..]),
        };
        let name = if group.name.is_empty() { "(none)" } else { &group.name };
        let cells = [
            percent(counts.accesses(), all),
            count(counts.loads),
            count(counts.stores),
            count(counts.misses),
            short(name),
            beside.cloned().unwrap_or_default(),
        ];
        rows.push(row(cells, counts.accesses(), all));
        let rest =
            (calls.len() > MOST_CALLS).then(|| format!("and {} more", calls.len() - MOST_CALLS));
        for call in calls.iter().take(MOST_CALLS).chain(&rest) {
            let cells = ["", "", "", "", &format!("  {}", short(call))].map(str::to_owned);
            rows.push(row(cells, 0, all));
        }
    }
    let (misses, cache) = (count(summary.total.misses), bytes(summary.cache_bytes));
    let mut notes = vec![format!("{misses} misses in a fully associative LRU cache of {cache}")];
    notes.extend(directory.map(|directory| format!("The files are in {directory}")));
    if summary.ungrouped > 0 {
        let ungrouped = count(summary.ungrouped);
        notes.push(format!(
            "There are too many {what}s: {ungrouped} accesses of cold ones count in none"
        ));
    }
    Table {
        title: format!(
            "Hot {what}s, {} of {}",
            summary.groups.len(),
            count(summary.group_count as u64)
        ),
        notes,
        columns: vec!["share", "loads", "stores", "misses", what, ""],
        numbers: 4,
        rows,
    }
}

fn estimate(summary: &Summary) -> Option<String> {
    let locality = &summary.locality;
    (locality.sampling > 1).then(|| {
        let exact = count(locality.exact_below);
        format!("Beyond {exact} blocks this is estimated, from one block in {}", locality.sampling)
    })
}

fn working_set(summary: &Summary) -> Table {
    let locality = &summary.locality;
    let size = |blocks: u64| bytes(blocks.saturating_mul(locality.block_bytes));
    let windows = locality.working_sets.iter();
    let windows = windows.map(|set| (count(set.accesses), set.mean_blocks, set.most_blocks));
    let rows = windows
        .chain([("all".to_owned(), locality.blocks, locality.blocks)])
        .map(|(name, mean, most)| row([name, size(mean), size(most)], mean, locality.blocks));
    let note = format!("The different blocks of {} in each run of so many accesses", size(1));
    Table {
        title: "Working set".to_owned(),
        notes: [note].into_iter().chain(estimate(summary)).collect(),
        columns: vec!["accesses", "mean", "largest"],
        numbers: 3,
        rows: rows.collect(),
    }
}

fn reuse_distance(summary: &Summary) -> Table {
    let locality = &summary.locality;
    let all = locality.blocks + locality.reuse_distances.iter().map(|it| it.uses).sum::<u64>();
    let (mut rows, mut hits) = (Vec::new(), 0);
    for bucket in locality.reuse_distances.iter().filter(|bucket| bucket.uses > 0) {
        hits += bucket.uses;
        let distance = match bucket.below {
            1 | 2 => count(bucket.below - 1),
            below => format!("{} to {}", count(below / 2), count(below - 1)),
        };
        let cache = bytes(bucket.below.saturating_mul(locality.block_bytes));
        let uses = bucket.uses;
        let cells = [distance, count(uses), percent(uses, all), cache, percent(hits, all)];
        rows.push(row(cells, uses, all));
    }
    let first = locality.blocks;
    rows.push(row(["first use".to_owned(), count(first), percent(first, all)], first, all));
    let note =
        "The other blocks touched since a block's last use, and the LRU cache that still has it";
    Table {
        title: "Reuse distance".to_owned(),
        notes: [note.to_owned()].into_iter().chain(estimate(summary)).collect(),
        columns: vec!["distance", "uses", "share", "cache", "hit rate"],
        numbers: 5,
        rows,
    }
}

pub fn write_text(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}: {}", summary.title, totals(summary))?;
    for table in all(summary) {
        writeln!(out, "\n{}", table.title)?;
        table.notes.iter().try_for_each(|note| writeln!(out, "{note}."))?;
        let head: Vec<String> = table.columns.iter().map(|name| (*name).to_owned()).collect();
        let lines = || [&head].into_iter().chain(table.rows.iter().map(|row| &row.cells));
        let width = |column| {
            lines().filter_map(|cells| Some(cells.get(column..)?.first()?.chars().count())).max()
        };
        let widths: Vec<usize> = (0..head.len()).filter_map(width).collect();
        for cells in lines() {
            let aligned = |(column, (cell, &width)): (usize, (&String, &usize))| match column
                < table.numbers
            {
                true => format!("  {cell:>width$}"),
                false => format!("  {cell:<width$}"),
            };
            let line: String = cells.iter().zip(&widths).enumerate().map(aligned).collect();
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    Ok(())
}
