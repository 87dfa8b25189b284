//! Gives each of memloom's readers damaged files, under a cap on time and memory.
//!
//! A reader may accept a file or refuse it. It must not panic, crash, hang or run out of memory.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use memloom_testkit::{Memloom, Output, Status, Tool, repository_root};
use rayon::prelude::*;

use super::Options;
use crate::workspace::fresh_directory;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MEMORY_LIMIT_KIB: usize = 2 << 20;
const FILES: usize = 300;

struct Reader {
    name: &'static str,
    /// Commands that make `sample`, in a shell in which `$R` is the repository.
    preparation: &'static str,
    /// Commands that read `input`, of which each damaged file gets one.
    commands: &'static [&'static str],
    damage: fn(&mut Vec<u8>, &mut Rng),
    /// Damaged files, for each one of the slowest reader's.
    share: usize,
}

const LINK: &[&str] = &["cp input input.o && memloom cc --policy=an input.o -o out"];
const TRACE_COMMANDS: &[&str] = &[
    "memloom trace print input",
    "memloom trace summary input",
    "memloom trace export input",
    "memloom trace draw input -o out.svg",
];

const READERS: [Reader; 8] = [
    Reader {
        name: "foreign objects",
        preparation: "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 --specs=picolibc.specs \
            -O1 -g -c $R/crates/memloom/tests/programs/loops.c -o sample",
        commands: LINK,
        damage: damage_bytes,
        share: 1,
    },
    Reader {
        name: "woven objects",
        preparation: "memloom cc -O1 --policy=an -c $R/crates/memloom/tests/programs/loops.c -o sample",
        commands: LINK,
        damage: damage_bytes,
        share: 1,
    },
    Reader {
        name: "programs",
        preparation: "memloom cc -O1 -g --policy=duplicate --ram=0x80100000:64K \
            --flash=0x80000000:256K $R/crates/memloom/tests/programs/loops.c -o sample",
        commands: &[
            "memloom audit input",
            "memloom disasm input",
            // Any status but those of a crash may be the program's.
            "memloom run input --stats --limit 1000000; case $? in 134|135|139) exit 2; esac",
        ],
        damage: damage_bytes,
        share: 4,
    },
    Reader {
        name: "declarations",
        preparation: "cd $R/crates/memloom && cat policies/sladdi.c policies/tagged-stores.c \
            policies/csr-window.c $R/xtask/src/soak/depth.c > $OLDPWD/sample",
        commands: &["cp input policy.c && echo 'int f(int *p) { return ++*p; }' \
            | memloom cc -O1 --policy=policy.c -xc -c - -o out"],
        damage: damage_declarations,
        share: 1,
    },
    Reader {
        name: "stored traces",
        preparation: "cp $R/crates/trace/tests/samples/walk.mltrace sample",
        commands: TRACE_COMMANDS,
        damage: damage_bytes,
        share: 4,
    },
    Reader {
        name: "new traces",
        preparation: "memloom cc -O1 --policy=trace-values $R/crates/memloom/tests/programs/loops.c \
            -o loops && memloom run loops --allow . && mv loops.mltrace sample",
        commands: TRACE_COMMANDS,
        damage: damage_bytes,
        share: 4,
    },
    Reader {
        name: "results",
        preparation: "cp $R/crates/memloom/tests/campaigns/version-1.json sample",
        commands: &[
            "memloom inject --merge input",
            "memloom inject --merge input --csv",
            "memloom inject --merge input --html out.html",
        ],
        damage: damage_numbers,
        share: 4,
    },
    Reader {
        name: "call paths",
        preparation: "cp $R/crates/memloom/tests/context/version-1.paths sample",
        commands: &[
            "memloom path --paths input $(grep -om1 '0x[0-9a-f]*' $R/crates/memloom/tests/context/version-1.txt)",
        ],
        damage: damage_bytes,
        share: 2,
    },
];

const EDGES: [u64; 10] =
    [0, 1, 31, 32, 0x80, 0xffff, 0x7fff_ffff, 0xffff_fffc, u32::MAX as u64, u64::MAX];

fn damage_bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    // Headers and tables lie at the two ends.
    let near = random.usize(..bytes.len().min(1500));
    let at = [near, bytes.len() - 1 - near, random.usize(..bytes.len())][random.usize(..3)];
    let edge = EDGES[random.usize(..EDGES.len())].to_le_bytes();
    match random.u8(..16) {
        0 => bytes.truncate(at + 1),
        1..8 => bytes[at] ^= 1 << random.u8(..8),
        8..11 => bytes[at] = random.u8(..),
        _ => bytes[at & !3..].iter_mut().zip(&edge[..4]).for_each(|(to, from)| *to = *from),
    }
}

/// Most other damage to a text only reaches the parser of its language.
fn damage_numbers(text: &mut Vec<u8>, random: &mut Rng) {
    let from = random.usize(..text.len());
    let Some(start) = (from..text.len()).find(|&at| text[at].is_ascii_digit()) else { return };
    let length = text[start..].iter().take_while(|it| it.is_ascii_alphanumeric()).count();
    text.splice(start..start + length, EDGES[random.usize(..EDGES.len())].to_string().bytes());
}

fn damage_declarations(text: &mut Vec<u8>, random: &mut Rng) {
    const LETTERS: &[u8] = b" .=[]-0129xrs";
    let starts = (0..text.len()).filter(|&at| text[at..].starts_with(b"\nML_"));
    let Some(start) = random.choice(starts.collect::<Vec<_>>()) else { return };
    let length = text[start + 1..].iter().take_while(|&&byte| byte != b'\n').count();
    let mut line = text[start..=start + length].to_vec();
    let quotes: Vec<usize> = (0..line.len()).filter(|&at| line[at] == b'"').collect();
    match quotes[..] {
        [open, close] if open + 1 < close && random.bool() => {
            line[random.usize(open + 1..close)] = LETTERS[random.usize(..LETTERS.len())]
        }
        _ => damage_numbers(&mut line, random),
    }
    text.splice(start..=start + length, line);
}

fn shell(memloom: &Memloom, script: &str, directory: &Path) -> Tool {
    let shell = memloom.shell(&format!("set +e; ulimit -d {MEMORY_LIMIT_KIB}; {script}"));
    let shell = shell.env("R", repository_root());
    shell.current_dir(directory).timeout(TIME_LIMIT)
}

/// clang reports a crash of its linker, or of the plugin, with a status of 1.
fn has_survived(output: &Output) -> bool {
    const ALARMS: [&str; 4] = ["panicked", "internal error", "memory allocation", "due to signal"];
    matches!(output.status, Status::Exited(0 | 1))
        && !ALARMS.iter().any(|alarm| output.stderr.contains(alarm))
}

pub fn run(memloom: &Memloom, options: &Options) -> Result<()> {
    let mut failures = 0;
    for reader in READERS.iter().filter(|reader| options.selects(reader.name)) {
        let parent = fresh_directory(&format!("soak/fuzz/{}", reader.name.replace(' ', "-")))?;
        let memloom = memloom.with_cache(parent.join("cache"));
        shell(&memloom, reader.preparation, &parent).succeed()?;
        let sample = std::fs::read(parent.join("sample"))?;
        std::fs::write(parent.join("input"), &sample)?;
        for command in reader.commands {
            shell(&memloom, command, &parent).succeed()?;
        }
        let attempt = |seed: u32| -> Result<Output> {
            let (random, mut bytes) = (&mut Rng::with_seed(seed.into()), sample.clone());
            (0..random.usize(1..4)).for_each(|_| (reader.damage)(&mut bytes, random));
            let directory = parent.join(format!("seed-{seed}"));
            std::fs::create_dir(&directory)?;
            std::fs::write(directory.join("input"), bytes)?;
            let command = reader.commands[random.usize(..reader.commands.len())];
            let mut output = shell(&memloom, command, &directory).run()?;
            output.stdout.clear();
            match has_survived(&output) {
                true => std::fs::remove_dir_all(&directory)?,
                false => println!("\n{output}"),
            }
            Ok(output)
        };
        let count = reader.share * options.count.unwrap_or(FILES);
        let seeds: Vec<u32> = (options.seed..=u32::MAX).take(count).collect();
        let outputs = seeds.into_par_iter().map(attempt).collect::<Result<Vec<_>>>()?;
        let failed = outputs.iter().filter(|output| !has_survived(output)).count();
        let accepted = outputs.iter().filter(|output| output.succeeded()).count();
        println!("fuzz, {}: {count} files, {accepted} accepted, {failed} failed", reader.name);
        failures += failed;
    }
    ensure!(failures == 0, "fuzz: {failures} files made a reader fail");
    Ok(())
}
