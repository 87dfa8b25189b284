//! `memloom trace`, on a program whose accesses can be worked out from its text.

use super::build;
use crate::sandbox::Sandbox;
use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Elf, Platform};
use serde_json::{Value, json};

const TRACE: &str = "program.mltrace";
const STORE: &str = r#"blocks[index][0] = index; /* <b>&"it's" */"#;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        exports_list_every_access,
        filters_choose_accesses,
        the_summary_is_what_the_program_implies,
        accesses_are_grouped_by_call_path,
        the_picture_shows_each_pass,
        texts_stay_texts,
        bad_input_gets_an_error_and_no_output
    ]
}

/// Returns the address of the blocks.
fn record(sandbox: &Sandbox, source: &str) -> Result<u64> {
    build(sandbox, Platform::Rv32, &format!("--policy=trace-values {source}"))?().succeed()?;
    Ok(Elf::read(sandbox.path("program"))?.address("blocks")?.into())
}

fn trace(sandbox: &Sandbox, arguments: &str) -> Result<String> {
    let output = sandbox.run(&format!("trace {arguments} {TRACE}"))?;
    ensure!(output.stderr.is_empty(), "{output}");
    Ok(output.stdout)
}

fn exports_list_every_access(sandbox: &Sandbox) -> Result<()> {
    let start = record(sandbox, "traces/cycle.c")?;
    let all = || (0..10 * 1024).map(|number| (number, number < 1024, start + number % 1024 * 64));
    let lines = |kinds: [&str; 2], ending: &str| -> String {
        all()
            .map(|(_, is_store, at)| format!("{}{at:x}{ending}\n", kinds[usize::from(is_store)]))
            .collect()
    };
    ensure!(trace(sandbox, "export --format dinero")? == lines(["r ", "w "], " 8"));
    trace(sandbox, "export --format ramulator -o lines")?;
    ensure!(sandbox.read("lines")? == lines(["LD 0x", "ST 0x"], "").as_bytes());

    let csv = sandbox.tool("trace export -").stdin(sandbox.read(TRACE)?).succeed()?.stdout;
    ensure!(csv.lines().count() == 1 + 10 * 1024);
    for (line, (number, is_store, address)) in csv.lines().skip(1).zip(all()) {
        let (kind, place) = if is_store { ("store", "6,22,fill") } else { ("load", "12,12,add") };
        let start = format!("{number},1,{kind},{address:#x},8,{:#x},0x0,0x", number % 1024);
        let end = format!(",traces/cycle.c,{place},program,volatile,");
        ensure!(line.starts_with(&start) && line.ends_with(&end), "{line} is not {start}…{end}");
    }
    Ok(())
}

fn filters_choose_accesses(sandbox: &Sandbox) -> Result<()> {
    let start = record(sandbox, "traces/cycle.c")?;
    let last_byte = format!("--addresses {:#x}..{:#x}", start + 71, start + 128);
    for (filter, expected) in [
        ("--accesses 2046..2050", (2046..2050).collect::<Vec<u64>>()),
        ("--accesses 10238.. --thread 1", vec![10238, 10239]),
        (&format!("{last_byte} --accesses ..3000"), vec![1, 1025, 2049]),
        (&format!("{last_byte} --kind store"), vec![1]),
        ("--function fill --file cycle.c", (0..1024).collect()),
    ] {
        let printed = trace(sandbox, &format!("print {filter}"))?;
        let numbers =
            printed.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok());
        ensure!(numbers.collect::<Vec<u64>>() == expected, "{filter} gave\n{printed}");
    }
    for filter in ["--thread 2", "--file ycle.c", "--function add --kind store"] {
        let output = sandbox.run(&format!("trace export --format dinero {filter} {TRACE}"))?;
        ensure!(output.stdout.is_empty() && output.stderr.contains("no access passes"), "{output}");
    }
    Ok(())
}

fn the_summary_is_what_the_program_implies(sandbox: &Sandbox) -> Result<()> {
    record(sandbox, "traces/cycle.c")?;
    let summary = |options| -> Result<Value> {
        Ok(serde_json::from_str(&trace(sandbox, &format!("summary --json {options}"))?)?)
    };
    let bucket = |bits| json!({"below": 1 << bits, "uses": if bits == 10 { 9216 } else { 0 }});
    let expected = json!({
        "version": 1, "program": "program", "cut_short": false, "warning": null, "threads": 1,
        "loads": 9216, "stores": 1024, "bytes": 81920, "misses": 10240, "cache_bytes": 32768,
        "grouped_by": "line", "group_count": 2, "ungrouped": 0,
        "groups": [
            {"name": "traces/cycle.c:12", "detail": ["sum += blocks[index % 1024][0];"],
             "loads": 9216, "stores": 0, "bytes": 73728, "misses": 9216},
            {"name": "traces/cycle.c:6", "detail": [STORE],
             "loads": 0, "stores": 1024, "bytes": 8192, "misses": 1024},
        ],
        "block_bytes": 64, "blocks": 1024, "sampling": 1, "exact_below": 65536,
        "working_sets": [{"accesses": 1000, "mean_blocks": 1000, "most_blocks": 1000}],
        "reuse_distances": (0..=10).map(bucket).collect::<Vec<_>>(),
    });
    ensure!(summary("")? == expected, "{:#}", summary("")?);
    let roomy = summary("--cache 64K --by function --top 1")?;
    let add = json!({"name": "add", "detail": [], "loads": 9216, "stores": 0, "bytes": 73728, "misses": 0});
    ensure!(roomy["misses"] == 1024 && roomy["groups"] == json!([add]), "{roomy:#}");
    ensure!(summary("--block 4")?["blocks"] == 2048);
    Ok(())
}

fn accesses_are_grouped_by_call_path(sandbox: &Sandbox) -> Result<()> {
    let call = |function, line| format!("from {function} at traces/callers.c:{line}");
    let expected = json!([
        ["fill", 300, [call("twice", 11), call("main", 15)]],
        ["fill", 100, [call("main", 16)]],
        ["fill", 10, [call("twice", 10), call("main", 15)]],
    ]);
    for platform in [Platform::X86_64, Platform::Rv32] {
        build(sandbox, platform, "--policy=trace --policy=call-path traces/callers.c")?()
            .succeed()?;
        let summary: Value =
            serde_json::from_str(&trace(sandbox, "summary --json --by call-path")?)?;
        let groups = summary["groups"].as_array().context("no groups")?.iter();
        let found: Value =
            groups.map(|it| json!([it["name"], it["stores"], it["detail"]])).collect();
        ensure!(found == expected, "{found:#}");
    }
    std::fs::rename(sandbox.path("memloom.paths"), sandbox.path("moved"))?;
    ensure!(trace(sandbox, "summary --by call-path --paths moved")?.contains(&call("main", 16)));
    let output = sandbox.tool(&format!("trace summary --by call-path {TRACE}")).run()?;
    ensure!(output.expect_status(1)?.stderr.contains("there is no memloom.paths"));
    Ok(())
}

/// Time runs to the right and addresses upwards, so each of the ten passes is a rising line.
fn the_picture_shows_each_pass(sandbox: &Sandbox) -> Result<()> {
    let start = record(sandbox, "traces/cycle.c")?;
    trace(sandbox, "draw -o picture.svg")?;
    let picture = String::from_utf8(sandbox.read("picture.svg")?)?;
    ensure!(picture.contains(&format!(">{start:#x}<")), "the lowest address is not named");
    let scale = picture.split_once("viewBox=\"0 -.5 ").context("no region")?.1;
    let numbers = |text: &str| -> Vec<f64> {
        text.split([' ', 'h', '"']).map_while(|number| number.parse().ok()).collect()
    };
    let [columns, rows] = numbers(scale)[..] else { anyhow::bail!("no scale") };
    let (mut marks, region) = (0, scale.split("</svg>").next().unwrap_or_default());
    for path in region.split("<path stroke=\"#").skip(1) {
        let is_orange = path[..2] > path[4..6];
        for mark in path.split('M').skip(1).map(numbers) {
            let passes = 10.0 * (mark[0] + mark[2] / 2.0) / columns;
            let height = 1.0 - (mark[1] + 0.5) / rows;
            ensure!((passes.fract() - height).abs() < 0.02, "{mark:?} is off the line");
            ensure!(is_orange == (passes < 1.0), "{mark:?} has the wrong colour");
            marks += 1;
        }
    }
    ensure!(f64::from(marks) >= 10.0 * rows, "there are only {marks} marks");
    Ok(())
}

fn texts_stay_texts(sandbox: &Sandbox) -> Result<()> {
    let name = "=é <i>,\u{1b}.c";
    let source = String::from_utf8(sandbox.read("traces/cycle.c")?)?.replace('\n', "\r\n");
    sandbox.write(name, format!("\u{feff}{source}"))?;
    sandbox.write("named.c", format!("#line 1 \"{name}\"\n{source}"))?;
    record(sandbox, "named.c")?;

    let printed = trace(sandbox, "print --accesses ..1")?;
    ensure!(printed.ends_with(&format!("  =é <i>, .c:6 fill [volatile]  {STORE}\n")), "{printed}");
    let csv = trace(sandbox, "export --accesses ..1")?;
    ensure!(csv.contains(&format!(",\"'{name}\",6,")), "{csv}");
    trace(sandbox, "draw -o page.html")?;
    let page = String::from_utf8(sandbox.read("page.html")?)?;
    ensure!(page.contains("=é &lt;i&gt;, .c:6") && page.contains("/* &lt;b&gt;&amp;"));
    ensure!(!page.contains("<i>") && !page.contains("<b>"));
    Ok(())
}

fn bad_input_gets_an_error_and_no_output(sandbox: &Sandbox) -> Result<()> {
    record(sandbox, "traces/cycle.c")?;
    let whole = sandbox.read(TRACE)?;
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    sandbox.write("newer", changed(8))?;
    sandbox.write("damaged", changed(whole.len() - 40))?;
    sandbox.write("empty", "")?;
    sandbox.write("older.svg", "older")?;
    let files = || Ok::<_, std::io::Error>(std::fs::read_dir(sandbox.path(""))?.count());
    let before = files()?;
    for (arguments, message) in [
        ("summary program", "cannot read program: it is not a trace"),
        ("summary missing", "cannot read missing: No such file"),
        ("summary .", "cannot read .: Is a directory"),
        ("print empty", "cannot read empty: it was cut short within its header"),
        ("print newer", "it has format version 3, and this memloom reads version 1"),
        ("export damaged -o new", "cannot read damaged: it is damaged in the chunk at byte "),
        ("draw damaged -o older.svg", "its contents do not match their checksum"),
        ("draw program.mltrace -o new.png", "new.png: the name must end in .svg or .html"),
        ("export program.mltrace -o ./program.mltrace", "it is the trace itself"),
        ("export program.mltrace -o missing/new", "cannot write missing/new"),
        ("summary program.mltrace --block 48", "--block must be a power of two"),
    ] {
        let output = sandbox.tool(&format!("trace {arguments}")).run()?.expect_status(1)?;
        ensure!(output.stdout.is_empty() && output.stderr.contains(message), "{output}");
    }
    ensure!(files()? == before && sandbox.read("older.svg")? == b"older");
    ensure!(sandbox.read(TRACE)? == whole);

    sandbox.write("half", &whole[..whole.len() / 2])?;
    let output = sandbox.run("trace export --format dinero half")?;
    let is_start = trace(sandbox, "export --format dinero")?.starts_with(&output.stdout);
    ensure!(is_start && output.stdout.lines().count() > 3000);
    ensure!(output.stderr.contains("half: the trace was cut short"), "{}", output.stderr);
    Ok(())
}
