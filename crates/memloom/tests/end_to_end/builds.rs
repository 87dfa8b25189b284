//! memloom as the compiler of other people's builds.

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{BuildSystem, Elf};

use crate::driver::KEYED_POLICY;
use crate::sandbox::{Sandbox, memloom};

pub fn trials() -> Vec<Trial> {
    let lz4 = BuildSystem::ALL.map(|system| {
        crate::trial(format!("builds::lz4_by {system:?}"), move |sandbox| {
            system.check(&memloom(), "--policy=duplicate", false, &sandbox.path("project"))
        })
    });
    let others = crate::trials![
        each_stage_can_be_run_by_itself,
        make_follows_the_edits_of_a_policy,
        ccache_follows_the_edits_of_a_policy,
        ccache_posing_as_clang_is_passed_over,
        cmake_builds_each_language_and_notices_new_options,
        a_link_names_its_real_files,
        another_linker_is_refused,
        an_own_script_keeps_what_nothing_refers_to,
        a_warm_cache_follows_the_lines_of_a_policy,
        the_libraries_can_be_asked_for,
        builds_in_two_places_are_equal,
        the_plugin_works_in_llvms_own_tools,
        long_functions_link_on_rv64,
    ];
    lz4.into_iter().chain(others).collect()
}

fn expect_output(sandbox: &Sandbox, script: &str, expected: &str) -> Result<()> {
    let output = sandbox.shell(script).succeed()?;
    ensure!(
        output.stdout == expected && output.stderr.is_empty(),
        "expected {expected:?}, but {output}"
    );
    Ok(())
}

fn each_stage_can_be_run_by_itself(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("mine.c", format!("#define KEY 5\n{KEYED_POLICY}"))?;
    sandbox.write("unused.c", "int unused(int *p) { return *p; }")?;
    let script = r#"
        CC='memloom-cc --policy=mine.c -O1 -Wall -Werror -pedantic -std=c89 -include memloom.h'
        $CC -E -x c - < subjects/hello.c > hello.i
        memloom-cc --policy=mine.c -O1 -S hello.i
        memloom-cc --policy=mine.c -c hello.s
        $CC -c -ffunction-sections -Wno-newline-eof unused.c
        $CC -r hello.o unused.o -o both.o
        llvm-ar-22 rcsT libboth.a both.o
        $CC -L. -lboth -Wl,--gc-sections -o collected
        $CC -L. -lboth -Wl,--no-gc-sections -o whole
        memloom run collected
        for program in collected whole; do llvm-nm-22 $program | grep -c ' unused$' || true; done"#;
    expect_output(sandbox, script, "hello 42\n0\n1\n")
}

/// `build` makes `hello` from `subjects/hello.c` under `my policy/mine.c`. The link would refuse an
/// object from before an edit, so only its second cells can show that nothing was built at all.
fn expect_edits_to_be_followed(sandbox: &Sandbox, build: &str) -> Result<()> {
    std::fs::create_dir(sandbox.path("my policy"))?;
    let policy =
        |more: u32| format!("#include \"key.h\"\n#define KEY (BASE + {more})\n{KEYED_POLICY}");
    sandbox.write("my policy/mine.c", policy(0))?;
    let edits = [
        ("my policy/key.h", "#define BASE 0x100\n".to_owned(), 0x100u32),
        ("my policy/key.h", "#define BASE 0x200\n".to_owned(), 0x200),
        ("my policy/mine.c", policy(1), 0x201),
    ];
    for (file, text, key) in edits {
        sandbox.write(file, text)?;
        sandbox.shell(build).succeed()?;
        let elf = Elf::read(sandbox.path("hello"))?;
        let cell = elf.address("counter")? + elf.address("__memloom_distance")?;
        ensure!(elf.contents(cell..cell + 4)? == (41 ^ key).to_le_bytes(), "{key:#x} is not used");
    }
    Ok(())
}

fn make_follows_the_edits_of_a_policy(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "Makefile",
        "CC = memloom-cc '--policy=my policy/mine.c'\nCFLAGS = -MMD\nVPATH = subjects\nhello: hello.o\n-include hello.d\n",
    )?;
    expect_edits_to_be_followed(sandbox, "make && make --question")
}

/// ccache does not trust files that are new.
const CCACHE: &str =
    r#"export CCACHE_DIR="$PWD/ccache" CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime"#;

fn ccache_follows_the_edits_of_a_policy(sandbox: &Sandbox) -> Result<()> {
    let build = format!(
        "{CCACHE}
        for time in first again; do ccache memloom-cc '--policy=my policy/mine.c' -c subjects/hello.c; done
        memloom-cc '--policy=my policy/mine.c' hello.o -o hello"
    );
    expect_edits_to_be_followed(sandbox, &build)?;
    let counts =
        format!("{CCACHE}; ccache --print-stats | grep -E '^(cache_miss|direct_cache_hit)'");
    expect_output(sandbox, &counts, "cache_miss\t3\ndirect_cache_hit\t3\n")
}

fn ccache_posing_as_clang_is_passed_over(sandbox: &Sandbox) -> Result<()> {
    let script = format!(
        r#"{CCACHE}
        mkdir bin
        ln -s "$(command -v ccache)" bin/clang-22
        PATH="$PWD/bin:$PATH"
        for policy in duplicate complement; do memloom-cc --policy=$policy -c subjects/hello.c; done
        memloom-cc --policy=complement hello.o
        test ! -e ccache"#
    );
    expect_output(sandbox, &script, "")
}

fn cmake_builds_each_language_and_notices_new_options(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("my policy.c", format!("#define KEY 5\n{KEYED_POLICY}"))?;
    sandbox.write("main.cpp", "extern \"C\" int load(int *);\nint main(int count, char **) { return load(new int(count)) - 3; }")?;
    sandbox.write("load.S", ".globl load\nload: lw a0, 0(a0)\nret\n")?;
    sandbox.write(
        "CMakeLists.txt",
        r#"cmake_minimum_required(VERSION 3.19)
        project(mixed CXX ASM)
        find_path(OF_THE_HOST dlfcn.h PATHS /usr/include)
        find_path(OF_THE_BOARD picolibc.h)
        if(OF_THE_HOST OR NOT OF_THE_BOARD)
          message(FATAL_ERROR "found ${OF_THE_HOST} and ${OF_THE_BOARD}")
        endif()
        add_executable(mixed main.cpp load.S)
        enable_testing()
        add_test(NAME arguments COMMAND mixed --limit -x)"#,
    )?;
    let script = "memloom config cmake --policy 'my policy.c' > memloom.cmake
        cmake -B build --toolchain memloom.cmake -DCMAKE_CXX_FLAGS=-O1
        cmake build
        cmake --build build
        ctest --test-dir build --no-tests=error";
    sandbox.shell(script).succeed()?;
    sandbox.expect_clean_audit("build/mixed")?;
    let changed = sandbox
        .shell("memloom config cmake --policy=an > memloom.cmake; cmake --build build")
        .run()?;
    ensure!(!changed.succeeded() && changed.stderr.contains("earlier options"), "{changed}");
    Ok(())
}

/// As CMake has had it do since 3.27.
fn a_link_names_its_real_files(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("outer.ld", "INCLUDE firmware_maps/in_ram.ld\n")?;
    let own_script = "-T outer.ld --ram=0x80000000:8M -nostartfiles startup.o";
    let cases = [
        ("--policy=duplicate -flto", "-Wl,--save-temps", "firmware_maps/in_ram.ld", false),
        ("--policy=duplicate", own_script, "firmware_maps/in_ram.ld", true),
        (
            "--policy=hooks/count.c --target=x86_64-linux-gnu -flto",
            "-Wl,--save-temps",
            "hooks/count.c",
            true,
        ),
    ];
    sandbox.write("main.c", "int main(void) {}")?;
    sandbox.run("cc -c firmware_maps/startup.S")?;
    for (flags, for_link, file, is_read) in cases {
        let script = format!(
            "memloom-cc {flags} -c main.c -o 'an object.o'
            memloom-cc {flags} {for_link} 'an object.o' -o hello -Wl,--dependency-file=rule
            printf 'hello:\\n\\t@echo link\\n' > recipe
            for file in nothing 'an object.o' {file}; do
              make -s -f recipe -f rule -W \"$file\" | grep -c link || true
            done"
        );
        expect_output(sandbox, &script, &format!("0\n1\n{}\n", u8::from(is_read)))?;
        if flags.contains("-flto") {
            std::fs::remove_file(sandbox.path("hello.0.0.preopt.bc"))?;
        }
    }
    Ok(())
}

fn another_linker_is_refused(sandbox: &Sandbox) -> Result<()> {
    const ON_BOARD: &str = "is not supported; use -fuse-ld=lld or -fuse-ld=bfd";
    const ON_LINUX: &str = "is not supported with a policy on Linux; use -fuse-ld=lld";
    const LINUX: &str = "--policy=hooks/count.c --target=x86_64-linux-gnu";
    for (flags, option, message) in [
        ("", "-fuse-ld=gold", ON_BOARD),
        ("-fuse-ld=lld", "--ld-path=/usr/bin/ld", ON_BOARD),
        (LINUX, "-fuse-ld=bfd", ON_LINUX),
    ] {
        let build = sandbox.tool(&format!("cc {option} {flags} subjects/hello.c"));
        sandbox.expect_refusal(build, &format!("memloom: error: {option} {message}"))?;
    }
    sandbox.run("cc -fuse-ld=gold -c subjects/hello.c").map(drop)
}

fn the_libraries_can_be_asked_for(sandbox: &Sandbox) -> Result<()> {
    let script = r#"
        memloom-cc --policy=duplicate -nodefaultlibs subjects/hello.c -o hello -Wl,--start-group \
          "$(memloom-cc -print-file-name=libc.a)" "$(memloom-cc -print-file-name=libsemihost.a)" \
          "$(memloom-cc -print-libgcc-file-name)" -Wl,--end-group
        memloom run hello
        memloom-cc --policy=duplicate -Wl,-v | grep -c LLD"#;
    expect_output(sandbox, script, "hello 42\n1\n")
}

fn an_own_script_keeps_what_nothing_refers_to(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "start.s",
        ".section .vectors,\"ax\"\nvectors: j _start\n.text\n.globl _start\n_start: j _start\n",
    )?;
    sandbox.write("own.ld", "ENTRY(_start) SECTIONS { .text : { *(.vectors) *(.text*) } }")?;
    let script = "for more in -Werror -Wl,--gc-sections; do
          memloom-cc -nostdlib -T own.ld -Wl,-Ttext,0x80000000 $more start.s
          llvm-nm-22 a.out | grep vectors || echo gone
        done";
    expect_output(sandbox, script, "80000000 t vectors\ngone\n")
}

fn a_warm_cache_follows_the_lines_of_a_policy(sandbox: &Sandbox) -> Result<()> {
    let script = r#"
        CC='memloom-cc --target=x86_64-linux-gnu -g --policy=mine.c subjects/hello.c'
        echo '#include "hooks/count.c"
          int own(void) { return 1; }' > mine.c
        $CC
        sed -i '1a /* One line more. */' mine.c
        $CC -o warm
        MEMLOOM_CACHE_DIR="$PWD/cache" $CC -o cold
        cmp warm cold"#;
    expect_output(sandbox, script, "")
}

/// One place has a cache of its own. Both name their policy by an absolute path, as CMake does.
fn builds_in_two_places_are_equal(sandbox: &Sandbox) -> Result<()> {
    let script = r#"
        for place in one another; do (
          mkdir $place
          cp subjects/hello.c hooks/count.c $place
          cd $place
          test $place = one || export MEMLOOM_CACHE_DIR="$PWD/cache"
          CC="memloom-cc -O1 -g -ffile-prefix-map=$PWD=. -include memloom.h"
          $CC --policy="$PWD/count.c" --policy=duplicate -flto=thin hello.c -o board
          $CC --policy=sladdi --policy=call-path hello.c -o features
          $CC --policy="$PWD/count.c" --target=x86_64-linux-gnu hello.c -o linux
        ) done
        for program in board features linux; do cmp one/$program another/$program; done"#;
    expect_output(sandbox, script, "")
}

/// The link would encode any object, so the hooks and the plain object show the plugin's work.
fn the_plugin_works_in_llvms_own_tools(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "app.c",
        r#"#include <memloom.h>
        #include <stdio.h>
        unsigned long take_stores(void);
        volatile int device;
        int main(void) {
          take_stores();
          device = 1, device = 2;
          printf("%lu %d\n", take_stores(), ml_is_protected(&device));
        }"#,
    )?;
    let script = r#"
        OPTIONS='-O2 -g --policy=duplicate --policy=hooks/count.c'
        eval "$(memloom config plugin $OPTIONS)"
        clang-22 "$MEMLOOM_CLANG_FLAGS" -c app.c -o clang.o
        memloom cc -O2 -g -S -emit-llvm app.c
        opt-22 --load-pass-plugin="$MEMLOOM_PLUGIN" -O2 app.ll -o app.bc
        llc-22 --load-pass-plugin="$MEMLOOM_PLUGIN" -filetype=obj app.bc -o opt.o
        llc-22 --load-pass-plugin="$MEMLOOM_PLUGIN" -filetype=obj app.ll -o llc.o
        for tool in clang opt llc; do memloom cc $OPTIONS $tool.o -o app; memloom run app; done"#;
    expect_output(sandbox, script, &"2 0\n".repeat(3))
}

/// Its unwind rules need a distance of more than 16 bits, over code that the linker may shorten.
fn long_functions_link_on_rv64(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "long.c",
        r#"#include <stdio.h>
        int main(void) {
          puts("before");
          __asm__ volatile(".rept 17000\n.option push\n.option norvc\nnop\n.option pop\n.endr");
          puts("after");
        }"#,
    )?;
    for flags in ["", "-flto", "--policy=duplicate", "--policy=duplicate -flto=thin"] {
        let script = format!(
            "memloom cc --target=riscv64-unknown-elf -g {flags} long.c -o long; memloom run long"
        );
        expect_output(sandbox, &script, "before\nafter\n")?;
    }
    Ok(())
}
