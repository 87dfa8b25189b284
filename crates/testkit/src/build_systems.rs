//! Builds LZ4 and one of its examples by LZ4's own, unmodified build files.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::{Memloom, Tool, package_directory};

/// LZ4's file for CMake has no examples.
const CMAKE_PROJECT: &str = "cmake_minimum_required(VERSION 3.19)
project(example C)
add_subdirectory(lz4/build/cmake lib)
add_executable(simple_buffer lz4/examples/simple_buffer.c)
target_link_libraries(simple_buffer lz4_static)
";

#[derive(Clone, Copy, Debug)]
pub enum BuildSystem {
    Make,
    Cmake,
    Meson,
}

impl BuildSystem {
    pub const ALL: [Self; 3] = [Self::Make, Self::Cmake, Self::Meson];

    /// The commands, the library and the program. An optimised build has the system's own LTO.
    fn recipe(self, is_optimised: bool) -> (String, &'static str, &'static str) {
        let choose = |debug, optimised| if is_optimised { optimised } else { debug };
        match self {
            Self::Make => (
                format!(
                    r#"make -C lz4/examples simple_buffer CC="memloom-cc $OPTIONS" AR=llvm-ar-22 CFLAGS='{}'"#,
                    choose("-O0", "-O2 -flto")
                ),
                "lz4/lib/liblz4.a",
                "lz4/examples/simple_buffer",
            ),
            Self::Cmake => (
                format!(
                    "memloom config cmake $OPTIONS > memloom.cmake
                     cmake -B build -G Ninja --toolchain memloom.cmake -DLZ4_BUILD_CLI=OFF {}
                     ninja -C build simple_buffer",
                    choose(
                        "-DCMAKE_C_FLAGS=-O0",
                        "-DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"
                    )
                ),
                "build/lib/liblz4.a",
                "build/simple_buffer",
            ),
            Self::Meson => (
                format!(
                    "memloom config meson $OPTIONS > memloom.ini
                     meson setup build lz4/build/meson --cross-file memloom.ini -Dexamples=true {}
                     ninja -C build meson/examples/simple_buffer",
                    choose("--buildtype=plain", "-Db_lto=true")
                ),
                "build/meson/lib/liblz4.a",
                "build/meson/examples/simple_buffer",
            ),
        }
    }

    /// The example must print what the host's build of it prints. `options` have a codec.
    pub fn check(
        self,
        memloom: &Memloom,
        options: &str,
        is_optimised: bool,
        directory: &Path,
    ) -> Result<()> {
        std::fs::create_dir_all(directory)?;
        std::fs::write(directory.join("CMakeLists.txt"), CMAKE_PROJECT)?;
        let sources = package_directory("lz4-sys")?.join("liblz4");
        Tool::new("cp").arg("-r").arg(sources).arg(directory.join("lz4")).succeed()?;
        let shell = |script: &str| {
            memloom.shell(script).env("OPTIONS", options).current_dir(directory).succeed()
        };
        let (commands, library, program) = self.recipe(is_optimised);
        shell(&commands)?;

        let expected =
            shell("clang-22 -Ilz4/lib lz4/lib/lz4.c lz4/examples/simple_buffer.c && ./a.out")?;
        shell(&format!("memloom run {program}"))?.expect_same_as(&expected)?;
        memloom.expect_clean_audit(directory.join(program))?;
        // The link would also protect a library that was compiled without the policy.
        let stamps = shell(&format!("grep -ac __memloom_stamp_ {library}"))?;
        ensure!(
            stamps.stdout.trim().parse::<u32>()? >= 4,
            "too few members have the policy: {stamps}"
        );
        Ok(())
    }
}
