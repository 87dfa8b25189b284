//! Tags, on the inputs in `tests/tags/`.

mod refusals;

use anyhow::{Context, Result, ensure};
use memloom_testkit::tags::{Census, build_plugin};
use memloom_testkit::{Platform, Workload};

use crate::sandbox::{Sandbox, memloom};
use crate::{trial, trials};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    let mut all = trials![
        tags_arrive_on_exactly_their_instructions,
        a_plain_build_is_as_without_tags,
        tags_lie_on_woven_code,
        tags_pass_through_gnu_ld_and_assembly_text,
        ir_gives_tags_and_carried_metadata,
        a_tag_selects_stores,
        a_tag_selects_loads_and_stores_of_several_widths,
        hooks_see_tags,
        remarks_name_the_origin_of_each_instruction,
        tags_combine_with_a_context_and_with_fusion,
        tags_cross_files_and_languages,
        a_plugin_tags_every_access,
    ];
    for platform in Platform::ALL {
        let name = format!("tags::every_shape_keeps_its_tag::{platform:?}");
        all.push(trial(name, move |sandbox| every_shape_keeps_its_tag(sandbox, platform)));
    }
    all.extend(refusals::trials());
    all
}

/// What `memloom disasm` shows of the accesses outside the frame.
struct Listing(Vec<Access>);

struct Access {
    function: String,
    address: String,
    mnemonic: String,
    /// Empty unless it is written as a number before a register.
    offset: String,
    remark: String,
    tags: Vec<String>,
}

impl Listing {
    fn of(sandbox: &Sandbox, program: &str) -> Result<Self> {
        let (mut function, mut accesses) = (String::new(), Vec::new());
        for line in sandbox.run(&format!("disasm {program}"))?.stdout.lines() {
            if let Some((_, name)) = line.strip_suffix(">:").and_then(|it| it.split_once('<')) {
                function = name.to_owned();
            } else if let Some((code, remark)) =
                line.rsplit_once(" # ").filter(|it| it.0.contains(":  "))
            {
                let words: Vec<&str> = code.split_whitespace().collect();
                let tags = remark.split(", ").filter_map(|it| Some(it.split_once("tag ")?.1));
                let offset = words.last().and_then(|it| it.split_once('(')).unwrap_or_default().0;
                let tags: Vec<String> = tags.map(str::to_owned).collect();
                if !tags.is_empty() || !code.contains("(sp)") {
                    let [address, mnemonic, offset, remark] =
                        [words[0].trim_end_matches(':'), words[1], offset, remark]
                            .map(str::to_owned);
                    let function = function.clone();
                    accesses.push(Access { function, address, mnemonic, offset, remark, tags });
                }
            }
        }
        Ok(Self(accesses))
    }

    fn within(&self, function: &str) -> impl Iterator<Item = &Access> {
        self.0.iter().filter(move |access| access.function == function)
    }

    /// Each line has a function, and its accesses in any order.
    fn expect(&self, table: &str, describe: fn(&Access) -> Vec<String>) -> Result<()> {
        for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (function, expected) = line.split_once(": ").context("no function")?;
            let mut expected: Vec<&str> = expected.split("; ").collect();
            let mut found: Vec<String> = self.within(function).flat_map(describe).collect();
            found.sort();
            expected.sort();
            ensure!(found == expected, "`{function}` has {found:?}, and not {expected:?}");
        }
        Ok(())
    }
}

fn with_offset(access: &Access) -> Vec<String> {
    vec![format!("{} {} {}", access.mnemonic, access.offset, access.tags.join(" ")).trim().into()]
}

fn without_offset(access: &Access) -> Vec<String> {
    vec![format!("{} {}", access.mnemonic, access.tags.join(" ")).trim().into()]
}

fn only_tags(access: &Access) -> Vec<String> {
    access.tags.clone()
}

fn build_and_run(
    sandbox: &Sandbox,
    platform: Platform,
    arguments: &str,
    output: &str,
) -> Result<Listing> {
    let flags = platform.flags().join(" ");
    sandbox.run(&format!("cc {flags} -mllvm -verify-machineinstrs {arguments} -o program"))?;
    let run = platform.run(sandbox.path("program")).current_dir(sandbox.path("")).succeed()?;
    ensure!(format!("{}{}", run.stdout, run.stderr) == output, "expected {output:?}, but {run}");
    Listing::of(sandbox, "program")
}

fn tags_arrive_on_exactly_their_instructions(sandbox: &Sandbox) -> Result<()> {
    let listing = build_and_run(sandbox, Platform::Rv32, "-O3 --tags tags/shapes.c", "done\n")?;
    let table = "
        wide: sw 0 wide; sw 4 wide
        misaligned: sb 0 misaligned; sb 1 misaligned; sb 2 misaligned; sb 3 misaligned
        neighbours: sh 0 first; sh 2; sh 4 third; sh 6
        arms: sw 0 left; sw 0 right; sw 0
        increment: lw 0 increment; sw 0 increment
        copy_both: lw 0 from; sw 0 to; lbu 0 from; sb 0 to
        unrolled: sw 0 unrolled; sw 4 unrolled; sw 8 unrolled; sw 12 unrolled
        inlined: sw 0 inlined; sw 0 inlined";
    listing.expect(table, with_offset)?;
    let table = "
        copy_in: lw; lw; lw; lw; lw; lw; sw in; sw in; sw in; sw in; sw in; sw in
        named: lw; lw field; lw global; lw thread
        promoted: lw promoted
        added: amoadd.w.aqrl added
        exchanged: lr.w.aqrl exchanged; sc.w.rl exchanged";
    listing.expect(table, without_offset)
}

/// The tags that each function of shapes.c has, however many instructions they are on.
fn expect_shapes(listing: &Listing) -> Result<()> {
    let expected = "added:added arms:left arms:right by_variable:variable copy_both:from \
        copy_both:to copy_in:in exchanged:exchanged fill:fill increment:increment inlined:inlined \
        jump:jump misaligned:misaligned move:move named:field named:global named:thread \
        neighbours:first neighbours:third promoted:promoted real:real stacked:stacked \
        unrolled:unrolled wide:wide";
    let pairs =
        listing.0.iter().flat_map(|it| it.tags.iter().map(|tag| format!("{}:{tag}", it.function)));
    let found = pairs.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>();
    ensure!(found.join(" ") == expected, "found {}", found.join(" "));
    Ok(())
}

fn every_shape_keeps_its_tag(sandbox: &Sandbox, platform: Platform) -> Result<()> {
    for level in ["-O0", "-Oz", "-O2 -flto"] {
        let arguments = format!("{level} -Wall -Wextra -Werror --tags tags/shapes.c");
        expect_shapes(&build_and_run(sandbox, platform, &arguments, "done\n")?).context(level)?;
    }
    Ok(())
}

fn a_plain_build_is_as_without_tags(sandbox: &Sandbox) -> Result<()> {
    let text = String::from_utf8(sandbox.read("tags/watched.c")?)?;
    let macros = "#include <stdint.h>\n#define ML_TAGGED(name, p) (p)\n#define ML_TAG(name)";
    sandbox.write("watched.c", text.replace("#include <memloom.h>", macros))?;
    let [with, without] =
        ["tags/watched.c", "watched.c"].map(|file| sandbox.run(&format!("cc -O2 -S {file} -o -")));
    with?.expect_same_as(&without?)
}

fn tags_lie_on_woven_code(sandbox: &Sandbox) -> Result<()> {
    for layout in ["split", "interleaved"] {
        let arguments = format!("-O2 --policy=duplicate --layout={layout} tags/shapes.c");
        let listing = build_and_run(sandbox, Platform::Rv32, &arguments, "done\n")?;
        sandbox.expect_clean_audit("program")?;
        expect_shapes(&listing)?;
        // Both cells, and no range check as for a volatile access.
        listing.expect("wide: sw wide; sw wide; sw wide; sw wide", without_offset)?;
        listing.expect("arms: sw left; sw left; sw right; sw right; sw; sw", without_offset)?;
    }
    Ok(())
}

fn tags_pass_through_gnu_ld_and_assembly_text(sandbox: &Sandbox) -> Result<()> {
    sandbox.run("cc -O1 -fuse-ld=bfd --tags -S tags/shapes.c -o shapes.s")?;
    expect_shapes(&build_and_run(sandbox, Platform::Rv32, "-fuse-ld=bfd shapes.s", "done\n")?)
}

fn ir_gives_tags_and_carried_metadata(sandbox: &Sandbox) -> Result<()> {
    sandbox.run("llvm-as-22 tags/metadata.ll -o metadata.bc")?;
    let flags = "-Wno-override-module --carry=my.level";
    for (level, file) in [("-O0", "tags/metadata.ll"), ("-O2", "metadata.bc")] {
        let arguments = format!("{level} {flags} --policy=tagged-stores {file}");
        let listing = build_and_run(sandbox, Platform::Rv32, &arguments, "")?;
        let table = "
            arms: mystore1 mystore1; mystore2 mystore2
            carried: lw a,b,my.level=-3:high
            copy: lw 42; lw 42; lw 42; sw 42; sw 42; sw 42";
        listing.expect(table, without_offset)?;
        listing.expect("aggregate: mystore1; mystore1; mystore1", only_tags)?;
        let left = if level == "-O0" { "local; local; unused; twice; twice" } else { "twice" };
        listing.expect(&format!("removed: {left}"), only_tags)?;
    }
    for platform in Platform::LINUX {
        let listing = build_and_run(sandbox, platform, &format!("-O2 {flags} metadata.bc"), "")?;
        listing.expect("carried: a,b,my.level=-3:high\narms: mystore1; mystore2", only_tags)?;
    }
    Ok(())
}

fn a_tag_selects_stores(sandbox: &Sandbox) -> Result<()> {
    let output = "0 7 0 0 0 2 3 9 1 1 7 5\n";
    let builds =
        [(Platform::Rv32, "-O0"), (Platform::Rv64, "-O2 -flto=thin"), (Platform::Rv32, "-O2")];
    for (platform, level) in builds {
        let arguments = format!("{level} --policy=tagged-stores tags/selected.c");
        let listing = build_and_run(sandbox, platform, &arguments, output)?;
        for access in &listing.0 {
            let is_right = match (&*access.mnemonic, &access.tags[..]) {
                ("lw", _) => true,
                (mnemonic, []) => !mnemonic.starts_with("mystore"),
                (mnemonic, tags) => tags == [mnemonic],
            };
            ensure!(is_right, "{level}: `{}` has {:?}", access.mnemonic, access.tags);
        }
        listing.expect("wide: mystore1; mystore1\nlocal: mystore1", |access| {
            Vec::from_iter(access.tags.first().cloned())
        })?;
    }
    let listing = Listing::of(sandbox, "program")?;
    let table = "
        offsets: mystore1 4 mystore1; mystore2 8 mystore2; sw 12
        arms: mystore1 0 mystore1; mystore2 0 mystore2; sw 0
        real: mystore2 0 mystore2; mystore2 4 mystore2
        copy: lw 0; mystore1 0 mystore1
        clear: mystore2 0 mystore2";
    listing.expect(table, with_offset)?;
    listing.expect("add: lw mystore2; mystore2 mystore2", without_offset)?;
    // S-type, by the ISA manual: opcode 0x2b, funct3 0 and 1, rs1 a0, rs2 a1, and offsets 4 and 8.
    let raw = sandbox.run("llvm-objdump-22 --disassemble-symbols=offsets program")?.stdout;
    for (mnemonic, word) in [("mystore1", "00b5022b"), ("mystore2", "00b5142b")] {
        let access =
            listing.within("offsets").find(|it| it.mnemonic == mnemonic).context(mnemonic)?;
        ensure!(raw.contains(&format!("{}: {word}", access.address)), "no {word} in {raw}");
        ensure!(access.remark.contains("selected.c:1"), "no line in `{}`", access.remark);
    }
    Ok(())
}

fn a_tag_selects_loads_and_stores_of_several_widths(sandbox: &Sandbox) -> Result<()> {
    let arguments = "-O2 --policy=tags/cipher.c tags/secrets.c";
    build_and_run(sandbox, Platform::Rv64, arguments, "-2 3 text 1\n")?;
    let listing = build_and_run(sandbox, Platform::Rv32, arguments, "-2 3 text 1\n")?;
    let table = "
        put: put_byte; put_byte; put_word; put_word; put_word
        get: get_byte; get_byte; get_word; get_word; get_word";
    listing.expect(table, |access| vec![access.mnemonic.clone()])
}

fn hooks_see_tags(sandbox: &Sandbox) -> Result<()> {
    let all = "load in,key 4 5\nstore out 4 6\n\
        load from 8 1\nstore to 8 1\nload from 4 2\nstore to 4 2\n";
    for (platform, level) in [(Platform::Rv32, "-O0"), (Platform::X86_64, "-O2")] {
        let arguments = format!("{level} --policy=tags/watch.c tags/watched.c");
        let listing = build_and_run(sandbox, platform, &arguments, all)?;
        // The loads that fetch the values for the hooks have no tags.
        listing.expect("work: in,key; out; from; from; from; to; to; to", only_tags)?;
    }
    let arguments = "-O2 --policy=tags/watch.c --hook-only=tag:key tags/watched.c";
    build_and_run(sandbox, Platform::AArch64, arguments, "load in,key 4 5\n")?;
    let arguments = "-O2 -Wno-override-module --policy=tags/watch.c --policy=tagged-stores \
        --hook-only=tag:my.level=* --hook-only=tag:mystore2 tags/metadata.ll";
    let output = "store mystore2 4 1\nload a,b,my.level=-3:high 4 1\n";
    build_and_run(sandbox, Platform::Rv32, arguments, output).map(drop)
}

/// They come from a machine pass, and take their places from the IR instructions that it is given.
fn remarks_name_the_origin_of_each_instruction(sandbox: &Sandbox) -> Result<()> {
    let program =
        "void f(int *p, int *q) {\nint v = *ML_TAGGED(\"a\", p);\n*ML_TAGGED(\"b\", q) = v;\n}";
    sandbox.write("x.c", format!("#include <memloom.h>\n{program}\n"))?;
    let opcodes = [["LW", "SW"], ["LW", "SW"], ["MOV32rm", "MOV32mr"], ["LDRWui", "STRWui"]];
    for (platform, [load, store]) in Platform::ALL.into_iter().zip(opcodes) {
        let flags = "-O2 -c --tags -Rpass=memloom-tags -fno-caret-diagnostics";
        let output = sandbox.run(&format!("cc {} {flags} x.c", platform.flags()[0]))?;
        let expected = format!(
            "x.c:3:9: remark: `{load}` has the tag `a` [-Rpass=memloom-tags]\n\
             x.c:4:20: remark: `{store}` has the tag `b` [-Rpass=memloom-tags]\n"
        );
        ensure!(output.stderr == expected, "expected\n{expected}but {output}");
    }
    Ok(())
}

fn tags_combine_with_a_context_and_with_fusion(sandbox: &Sandbox) -> Result<()> {
    let arguments = "-O2 --policy=call-path --policy=sladdi tags/shapes.c";
    expect_shapes(&build_and_run(sandbox, Platform::Rv32, arguments, "done\n")?)?;
    let program = r#"#include <memloom.h>
        void tagged(short *p) { *ML_TAGGED("a", p) += 1; }
        void between(short *p) { short old = *p; *ML_TAGGED("a", p) = 5; *p = old + 1; }
        void plain(short *p) { *p += 1; }
        int main(void) {}"#;
    sandbox.write("x.c", program)?;
    let arguments = "-O2 --policy=sladdi -Wl,-u,tagged,-u,between,-u,plain x.c";
    let table = "tagged: lh a; sh a\nbetween: lh; sh a; sh\nplain: sladdi";
    build_and_run(sandbox, Platform::Rv32, arguments, "")?.expect(table, without_offset)
}

fn tags_cross_files_and_languages(sandbox: &Sandbox) -> Result<()> {
    for (platform, level) in [(Platform::Rv32, "-O0"), (Platform::X86_64, "-O2 -flto=thin")] {
        let arguments = format!("{level} --tags tags/definition.c tags/library.cpp");
        let table =
            "set: shared\nfrom_cplusplus: element; content; shared\n_ZN3BoxIiE3putEi: content";
        build_and_run(sandbox, platform, &arguments, "")?.expect(table, only_tags)?;
    }
    Ok(())
}

/// A small case of `cargo xtask soak tags`.
fn a_plugin_tags_every_access(sandbox: &Sandbox) -> Result<()> {
    let mut flags = build_plugin(&sandbox.path(""))?;
    flags.push("-O2".to_owned());
    let workload = Workload::named("monocypher")?;
    let plain = workload.build(&memloom(), &["-O0"], &sandbox.path("plain"))?.program;
    let expected = Platform::Rv32.run(plain).succeed()?;
    for extension_point in ["start", "peephole"] {
        let census = Census { directory: sandbox.path(extension_point), extension_point };
        let program =
            workload.build(&census.memloom(&memloom()), &flags, &census.directory)?.program;
        Platform::Rv32.run(&program).run()?.expect_same_as(&expected)?;
        let evidence = census.evidence(&memloom(), Platform::Rv32, &program)?;
        evidence.judge().expect_clean().context(extension_point)?;

        // The check must notice tags that are gone, and tags on their neighbours.
        let mut addresses: Vec<u64> = evidence.tags.keys().copied().collect();
        addresses.sort_unstable();
        let (mut stripped, mut shifted) = (evidence.clone(), evidence.clone());
        for pair in addresses.chunks_exact(2).step_by(50) {
            stripped.tags.remove(&pair[0]);
            shifted.tags.insert(pair[0], evidence.tags[&pair[1]].clone());
        }
        let least = addresses.len() / 200;
        ensure!(stripped.judge().lost.len() > least && shifted.judge().misplaced.len() > least);
    }
    Ok(())
}
