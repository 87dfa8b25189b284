//! The sets of flags that tests share. A new architecture, codec or layout is a new line here.

/// The shipped codecs, and a user's of every kind.
pub const CODECS: &[&str] = &[
    "--policy=duplicate",
    "--policy=complement",
    "--policy=policies/whole_word.c",
    "--policy=policies/address.c",
    "--policy=policies/scrambled.c",
    "--policy=policies/trusting.c",
    "--policy=policies/table.c",
    "--policy=policies/keyed.c",
    "--policy=policies/product.c -march=rv32i",
    "--policy=policies/looping.c",
    "--policy=correct",
    "--policy=mask",
    "--policy=duplicate --layout=interleaved",
    "--policy=an --layout=interleaved",
];

/// Each level, architecture, way of generating code and codec at least once.
const SWEEP: &[&str] = &[
    "-O2 --policy=duplicate",
    "-O0 -g --policy=duplicate",
    "-O1 -march=rv32im -mno-relax --policy=complement",
    "-O3 -march=rv32i -mcmodel=medany --policy=duplicate",
    "-Os -msave-restore -g --policy=complement",
    "-Oz --policy=duplicate",
    "-O2 -fPIC --policy=complement",
    "-O2 -flto --policy=duplicate",
    "-Os -flto=thin -g --policy=policies/whole_word.c",
    "-O2 --policy=policies/address.c",
    "-Oz -g --policy=policies/scrambled.c",
    "-O0 --policy=policies/trusting.c",
    "-O2 --policy=policies/table.c",
    "-O3 --policy=policies/keyed.c",
    "-O2 -march=rv32i --policy=policies/product.c",
    "-O2 -g --policy=duplicate --layout=interleaved",
    "-O0 --policy=counter --layout=interleaved",
    "-O2 --policy=policies/looping.c --layout=interleaved",
    "-Oz -flto --policy=an --layout=interleaved",
];

/// Each base and extension beyond RV32IMAC, with each kind of codec and each layout.
const TARGETS: &[&str] = &[
    "-O2 -march=rv32emac --policy=duplicate",
    "-Os -march=rv32emac --policy=correct --layout=interleaved",
    "-O2 -march=rv32imafdc_zba_zbb_zbs --policy=complement",
    "-O0 -march=rv32imafdc --policy=an --layout=interleaved",
    "-O2 -g -march=rv64imafdc --policy=duplicate",
    "-Oz -march=rv64imafdc_zba_zbb_zbs -msave-restore --policy=mask",
    "-O2 -march=rv64imac --policy=complement --layout=interleaved",
    "-O1 -march=rv64imafdc -flto --policy=an --layout=interleaved",
    "-O2 -march=rv64imafdc --policy=machine_hooks/model.c --hook-level=machine",
];

/// Hooks at the machine level, which check each load against a model of memory.
const HOOKED: &[&str] = &[
    "-O2 --policy=machine_hooks/model.c --hook-level=machine",
    "-Os -msave-restore --policy=machine_hooks/model.c --hook-level=machine --policy=complement",
];

/// Accesses that call shared routines: with few registers, and with floating-point ones.
const SHARED: &[&str] = &[
    "-O2 --policy=duplicate --weave=shared",
    "-Os -flto -march=rv32emac --policy=complement --weave=shared",
    "-O2 -g -march=rv64imafdc --policy=an --layout=interleaved --weave=shared",
];

const SETS: &[(&str, &[&str])] = &[
    ("$SWEEP", SWEEP),
    ("$CODECS", CODECS),
    ("$TARGETS", TARGETS),
    ("$HOOKED", HOOKED),
    ("$SHARED", SHARED),
];

/// Every line that `pattern` stands for: a set's name is any of its lines, and `{a|b}` is either.
pub fn expand(pattern: &str) -> Vec<String> {
    if let Some((name, lines)) = SETS.iter().find(|(name, _)| pattern.contains(name)) {
        return lines.iter().flat_map(|line| expand(&pattern.replacen(name, line, 1))).collect();
    }
    let group =
        pattern.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    match group {
        Some((before, (choices, after))) => choices
            .split('|')
            .flat_map(|choice| expand(&[before, choice, after].concat()))
            .collect(),
        None => vec![pattern.split_whitespace().collect::<Vec<_>>().join(" ")],
    }
}
