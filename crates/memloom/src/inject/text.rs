//! Results as a table for the terminal, and as CSV.

use anyhow::Result;
use memloom_inject::{Campaign, Failures, Method, Outcome, Results};
use memloom_trace::export::spreadsheet_text;
use std::collections::BTreeMap;

pub const ROWS_SHOWN: usize = 5;

/// Up to seven digits, or else three and an exponent.
pub fn number(count: u64) -> String {
    if count < 10_000_000 { count.to_string() } else { format!("{:.2e}", count as f64) }
}

/// With a tilde if it is an estimate.
pub fn estimate(is_sampled: bool, count: u64) -> String {
    format!("{}{}", if is_sampled { "~" } else { "" }, number(count))
}

pub fn method(campaign: &Campaign) -> String {
    match campaign.plan.method {
        Method::Exhaustive => "exhaustive".to_owned(),
        Method::Sampled { samples, .. } => format!("{samples} samples"),
        Method::BruteForce => "brute force".to_owned(),
    }
}

/// The lists of failures, with their titles.
pub fn lists(campaign: &Campaign) -> [(&'static str, &BTreeMap<String, Failures>); 3] {
    let tally = &campaign.tally;
    [
        ("variable", &tally.by_variable),
        ("function", &tally.by_function),
        ("origin", &tally.by_origin),
    ]
}

/// The first `names` columns are set to the left, and the rest to the right.
fn align(rows: &[Vec<String>], names: usize) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| match width(column) {
            width if column < names => format!("{cell:<width$}"),
            width => format!("{cell:>width$}"),
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn table(results: &Results) -> String {
    let has_samples = results.campaigns.iter().any(Campaign::is_sampled);
    let titles = ["program", "model", "where", "method"].into_iter();
    let titles = titles.chain(Outcome::ALL.map(Outcome::name));
    let mut rows =
        vec![Vec::from_iter(titles.chain(has_samples.then_some("silent, 95%")).map(String::from))];
    let mut details = String::new();
    for campaign in &results.campaigns {
        let (program, plan) = (campaign.build.program.escape_debug().to_string(), campaign.plan);
        let mut row =
            vec![program, plan.model.to_string(), plan.scope.name().into(), method(campaign)];
        let title = row[..3].join(" ");
        row.extend(Outcome::ALL.map(|it| estimate(campaign.is_sampled(), campaign.outcomes[it])));
        let interval = campaign.intervals.as_ref().map(|it| it[Outcome::Silent].map(number));
        row.extend(interval.map(|bounds| bounds.join(" to ")));
        rows.push(row);

        let mut failures = Outcome::ALL.into_iter().rev().filter(|outcome| outcome.is_failure());
        let example =
            failures.find_map(|it| Some((it.name(), campaign.tally.examples[it].first()?)));
        if let Some((outcome, fault)) = example {
            let mut variables = Vec::from_iter(&campaign.tally.by_variable);
            variables.sort_by_key(|(_, failures)| std::cmp::Reverse(failures.total()));
            let rows = variables.iter().take(ROWS_SHOWN).map(|(name, failures)| {
                let faults = campaign.faults(failures.total());
                vec![format!("  {}", name.escape_debug()), estimate(campaign.is_sampled(), faults)]
            });
            details += &format!("\n{title}: most failures; --replay {fault} is {outcome}\n");
            details += &align(&Vec::from_iter(rows), 1);
        }
    }
    align(&rows, 4) + &details
}

/// A row for each outcome of each campaign, and for each failure by variable, function and origin.
pub fn csv(results: &Results) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let titles = "program policy instructions model scope method by name outcome faults low high";
    writer.write_record(titles.split(' '))?;
    for campaign in &results.campaigns {
        let (build, plan) = (&campaign.build, campaign.plan);
        let mut write =
            |by: &str, name: &str, outcome: Outcome, faults, bounds: Option<[u64; 2]>| {
                let [low, high] = bounds.unwrap_or([faults; 2]);
                let policy =
                    build.policy.as_deref().unwrap_or("none").trim_start_matches("--policy=");
                let [program, policy, name] = [&build.program, policy, name].map(spreadsheet_text);
                let about =
                    (program, policy, build.instructions, plan.model, plan.scope, method(campaign));
                writer.serialize((about, by, name, outcome, faults, low, high))
            };
        for outcome in Outcome::ALL {
            let bounds = campaign.intervals.as_ref().map(|intervals| intervals[outcome]);
            write("total", "", outcome, campaign.outcomes[outcome], bounds)?;
        }
        for (by, list) in lists(campaign) {
            for (name, &Failures { crash, hang, silent }) in list {
                let weights =
                    [(Outcome::Crash, crash), (Outcome::Hang, hang), (Outcome::Silent, silent)];
                for (outcome, weight) in weights.into_iter().filter(|&(_, weight)| weight != 0) {
                    write(by, name, outcome, campaign.faults(weight), campaign.interval(weight))?;
                }
            }
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
