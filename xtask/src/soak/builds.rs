//! Real projects by their own build systems: LZ4 with each one's LTO, and the zlib of GCC's sources
//! with its configure script, Automake and libtool.

use anyhow::Result;
use memloom_testkit::{BuildSystem, Memloom};

use super::Options;
use super::torture::TARBALL;
use crate::workspace::fresh_directory;

const CONFIGURE: &str = r#"
tar -xf "$TARBALL" --strip-components=1 --wildcards --no-wildcards-match-slash '*/zlib' \
  '*/install-sh' '*/config.sub' '*/config.guess' '*/config-ml.in' '*/ltmain.sh' '*/missing' \
  '*/depcomp' '*/compile'
clang-22 -w -DHAVE_UNISTD_H -Izlib zlib/test/example.c $(ls zlib/*.c | grep -v 'example\|minigzip') -o host
mkdir build
cd build
../zlib/configure --host=riscv32-unknown-elf --disable-multilib CC="$COMPILER" AR=llvm-ar-22 RANLIB=llvm-ranlib-22
make -j2
grep -aq __memloom_stamp_ libz.a
$COMPILER -w -I../zlib ../zlib/test/example.c libz.a -o example
"#;

pub fn run(memloom: &Memloom, _: &Options) -> Result<()> {
    let settings = [
        "--policy=duplicate",
        "--policy=an --layout=interleaved",
        "--policy=complement -march=rv64imafdc --target=riscv64-unknown-elf",
    ];
    for (system, options) in BuildSystem::ALL.into_iter().zip(settings) {
        system.check(
            memloom,
            options,
            true,
            &fresh_directory(&format!("soak/builds/{system:?}"))?,
        )?;
        println!("builds: LZ4 by {system:?}, with LTO and {options}: passed");
    }

    let directory = fresh_directory("soak/builds/configure")?;
    let shell = |script| memloom.shell(script).current_dir(&directory);
    shell(CONFIGURE)
        .env("TARBALL", TARBALL)
        .env("COMPILER", "memloom-cc --policy=duplicate")
        .succeed()?;
    // Its first line has the sizes of C's types.
    let expected = shell("./host > host.txt; tail -n +2 host.txt").succeed()?;
    let on_board = shell("memloom run build/example --allow . > board.txt; tail -n +2 board.txt");
    on_board.succeed()?.expect_same_as(&expected)?;
    memloom.expect_clean_audit(directory.join("build/example"))?;
    println!("builds: zlib by configure: passed");
    Ok(())
}
