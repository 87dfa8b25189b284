//! The report: one page of HTML, with no script and no other file.

use super::chart::{Point, chart};
use super::text::{estimate, lists, method, number};
use html_escape::encode_text;
use memloom_inject::{Build, Campaign, Outcome, Results};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const ROWS_SHOWN: usize = 15;
const FAILURES: [Outcome; 3] = [Outcome::Crash, Outcome::Hang, Outcome::Silent];

/// A campaign, with the number of its build.
type Column<'a> = (usize, &'a Campaign);

fn table(titles: impl IntoIterator<Item = String>, rows: impl Iterator<Item = String>) -> String {
    let titles: String = titles.into_iter().collect();
    let rows: String = rows.map(|row| format!("<tr>{row}</tr>\n")).collect();
    format!(
        "<div class=\"wide\"><table>\n<thead><tr>{titles}</tr></thead>\n<tbody>{rows}</tbody></table></div>\n"
    )
}

fn titles(class: &'static str, names: &[&'static str]) -> impl Iterator<Item = String> {
    names.iter().map(move |name| format!("<th class=\"{class}\">{name}</th>"))
}

fn name(number: usize, build: &Build) -> String {
    let file = Path::new(&build.program).file_name().unwrap_or_default();
    format!("<b>{number}</b> {}", encode_text(&file.to_string_lossy()))
}

fn count(campaign: &Campaign, faults: u64, below: &str) -> String {
    let class = if faults == 0 && below.is_empty() { "none" } else { "" };
    let text = estimate(campaign.is_sampled(), faults);
    format!("<td class=\"{class}\" title=\"{faults}\">{text}<small>{below}</small></td>")
}

pub fn page(results: &Results) -> String {
    let mut builds: Vec<&Build> = Vec::new();
    let mut columns: Vec<Column> = Vec::new();
    for campaign in &results.campaigns {
        builds.extend(Some(&campaign.build).filter(|build| !builds.contains(build)));
        columns
            .push((1 + builds.iter().take_while(|it| ***it != campaign.build).count(), campaign));
    }
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>Fault campaigns</title>\n\
         <style>\n{}</style>\n<h1>Fault campaigns</h1>\n\
         <p>Each figure is a number of faults, and a fault is a place and a time. A build that runs \
         longer in more memory meets more faults, so compare the numbers of failures and not their \
         shares. A failure is a crash, a hang or a silent corruption. A tilde marks an estimate from \
         samples, with its 95% interval below.</p>\n<h2>Builds</h2>\n",
        include_str!("page.css")
    );
    let Some(&first) = builds.first() else { return page };
    let cost = |build: &Build| build.instructions as f64 / first.instructions.max(1) as f64;
    let row = |(number, build): (usize, &&Build)| {
        let policy = encode_text(build.policy.as_deref().unwrap_or("none"));
        let (Build { instructions, code_bytes, .. }, time) = (build, cost(build));
        let size = *code_bytes as f64 / first.code_bytes.max(1) as f64;
        format!(
            "<th><b>{number}</b> {}</th><td class=\"text\">{policy}</td><td>{instructions}</td>\
             <td>{time:.2}×</td><td>{code_bytes}</td><td>{size:.2}×</td>",
            encode_text(&build.program)
        )
    };
    let heads = titles("text", &["build", "policy"])
        .chain(titles("", &["instructions", "", "bytes of code", ""]));
    page += &table(heads, (1..).zip(&builds).map(row));

    for model in BTreeSet::from_iter(columns.iter().map(|(_, campaign)| campaign.plan.model)) {
        let columns =
            Vec::from_iter(columns.iter().copied().filter(|(_, it)| it.plan.model == model));
        page += &format!("<h2>Model: {model}</h2>\n{}", outcomes(&columns));
        page += "<h3>Cost against protection</h3>\n<p>The failures of all of a build's rows above, \
                 added up. Lower and further left is better.</p>\n";
        let of_each_build = columns.chunk_by(|left, right| left.0 == right.0);
        page += &chart(&Vec::from_iter(of_each_build.map(|it| point(it, cost(&it[0].1.build)))));
        let failing = Vec::from_iter(columns.iter().copied().filter(|(_, it)| failures(it) != 0));
        if !failing.is_empty() {
            page.extend((0..3).map(|list| breakdown(&failing, list)));
            page += &examples(&failing);
        }
    }
    page + "</html>\n"
}

fn failures(campaign: &Campaign) -> u64 {
    campaign.outcomes.failures().total()
}

fn point(columns: &[Column], cost: f64) -> Point {
    let (mut total, mut bounds) = (0_u64, [0_u64; 2]);
    for (_, campaign) in columns {
        let own = campaign.interval(campaign.tally.weights.failures().total());
        let own = own.unwrap_or([failures(campaign); 2]);
        total = total.saturating_add(failures(campaign));
        bounds = [0, 1].map(|end| bounds[end].saturating_add(own[end]));
    }
    let bounds = columns.iter().any(|(_, campaign)| campaign.is_sampled()).then_some(bounds);
    Point {
        number: columns[0].0,
        name: columns[0].1.build.program.clone(),
        cost,
        failures: total,
        bounds,
    }
}

fn outcomes(columns: &[Column]) -> String {
    let most = columns.iter().map(|(_, campaign)| failures(campaign)).max().unwrap_or(0).max(1);
    let row = |&(build, campaign): &Column| {
        let (name, scope) = (name(build, &campaign.build), campaign.plan.scope.name());
        let mut row = format!(
            "<th>{name}</th><td class=\"text\">{scope}<small>{}</small></td>",
            method(campaign)
        );
        for outcome in Outcome::ALL {
            let bounds = campaign.intervals.as_ref().map(|it| it[outcome].map(number).join(" to "));
            row += &count(campaign, campaign.outcomes[outcome], &bounds.unwrap_or_default());
        }
        let parts = FAILURES.map(|outcome| {
            let share = 100.0 * campaign.outcomes[outcome] as f64 / most as f64;
            format!("<span class=\"{}\" style=\"width:{share:.2}%\"></span>", outcome.name())
        });
        row + &format!("<td><div class=\"bar\">{}</div></td>", parts.concat())
    };
    let heads = Outcome::ALL.map(|outcome| match outcome.name() {
        name if outcome.is_failure() => {
            format!("<th><span class=\"key {name}\"></span>{name}</th>")
        }
        name => format!("<th>{name}</th>"),
    });
    let heads =
        titles("text", &["build", "where"]).chain(heads).chain(titles("text", &["failures"]));
    table(heads, columns.iter().map(row))
}

/// The rows are those that have the largest share of some column's failures.
fn breakdown(columns: &[Column], list: usize) -> String {
    let mut shares = BTreeMap::<&str, f64>::new();
    for (_, campaign) in columns {
        let total = campaign.tally.weights.failures().total().max(1) as f64;
        for (name, failures) in lists(campaign)[list].1 {
            let share = shares.entry(name).or_default();
            *share = share.max(failures.total() as f64 / total);
        }
    }
    let mut names = Vec::from_iter(shares.keys().copied());
    names.sort_by(|left, right| shares[right].total_cmp(&shares[left]));
    let (shown, rest) = names.split_at(names.len().min(ROWS_SHOWN));
    let row = |title: &str, names: &[&str]| {
        let cell = |(_, campaign): &Column| {
            let found = names.iter().filter_map(|&name| lists(campaign)[list].1.get(name));
            let (all, silent) = found.fold((0_u64, 0_u64), |(all, silent), failures| {
                (all.saturating_add(failures.total()), silent.saturating_add(failures.silent))
            });
            let below = (all != 0).then(|| format!("{} silent", number(campaign.faults(silent))));
            count(campaign, campaign.faults(all), &below.unwrap_or_default())
        };
        format!("<th>{}</th>{}", encode_text(title), columns.iter().map(cell).collect::<String>())
    };
    let last = (!rest.is_empty()).then(|| row(&format!("{} more", rest.len()), rest));
    let title = lists(columns[0].1)[list].0;
    let heads = columns.iter().map(|&(number, campaign)| {
        format!(
            "<th>{}<small>{}</small></th>",
            name(number, &campaign.build),
            campaign.plan.scope.name()
        )
    });
    let heads = [format!("<th>{title}</th>")].into_iter().chain(heads);
    let rows = shown.iter().map(|name| row(name, &[name])).chain(last);
    format!("<h3>Failures by {title}</h3>\n{}", table(heads, rows))
}

fn examples(columns: &[Column]) -> String {
    let row = |&(number, campaign): &Column| {
        let cells = FAILURES.map(|outcome| {
            let ids =
                campaign.tally.examples[outcome].iter().map(|it| format!("<code>{it}</code><br>"));
            format!("<td class=\"text\">{}</td>", ids.collect::<String>())
        });
        let scope = campaign.plan.scope.name();
        format!(
            "<th>{}<small>{scope}</small></th>{}",
            name(number, &campaign.build),
            cells.concat()
        )
    };
    let table =
        table(titles("text", &["build", "crash", "hang", "silent"]), columns.iter().map(row));
    format!(
        "<details><summary>Faults for <code>memloom inject PROGRAM --replay ID</code></summary>\n{table}</details>\n"
    )
}
