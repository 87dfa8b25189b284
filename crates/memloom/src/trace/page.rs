//! The picture and the summary as one HTML file, which has no script and fetches nothing.

use super::summary::Summary;
use super::tables::{self, Table};
use html_escape::encode_text;
use memloom_trace::picture::Picture;
use std::io::{self, Write};

const STYLE: &str = include_str!("page.css");

pub fn write(summary: &Summary, picture: &Picture, out: &mut impl Write) -> io::Result<()> {
    let title = encode_text(&summary.title);
    writeln!(
        out,
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
<h1>{title}</h1>
<p>{}.</p>"#,
        tables::totals(summary)
    )?;
    if let Some(warning) = &summary.warning {
        writeln!(out, r#"<p class="warning">Warning: {}.</p>"#, encode_text(warning))?;
    }
    writeln!(out, "<figure>")?;
    picture.write_svg("Addresses over time", out)?;
    writeln!(out, "</figure>")?;
    tables::all(summary).iter().try_for_each(|table| write_table(table, out))?;
    writeln!(out, "</html>")
}

fn write_table(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let class = |column| if column < table.numbers { "number" } else { "text" };
    writeln!(out, "<section><h2>{}</h2>", encode_text(&table.title))?;
    table.notes.iter().try_for_each(|note| writeln!(out, "<p>{}.</p>", encode_text(note)))?;
    write!(out, "<table><tr><th></th>")?;
    for (column, name) in table.columns.iter().enumerate() {
        write!(out, r#"<th class="{}">{name}</th>"#, class(column))?;
    }
    writeln!(out, "</tr>")?;
    for row in &table.rows {
        let width = 100.0 * row.share.min(1.0);
        write!(out, r#"<tr><td class="bar"><div style="width: {width:.1}%"></div></td>"#)?;
        for column in 0..table.columns.len() {
            let cell = encode_text(row.cells.get(column).map_or("", String::as_str));
            write!(out, r#"<td class="{}">{cell}</td>"#, class(column))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</table></section>")
}
