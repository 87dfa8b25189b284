//! Sets what the policy `call-path` says beside gdb's backtraces.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::qemu::escape_option_value;
use crate::{Memloom, Platform, Tool};

/// Stops a program at every `stride`th direct call of each function, up to `count` times each, and
/// fails unless the register decodes to the backtrace. The program needs `-g`, and no tail calls,
/// which hide frames from a debugger. Returns the depth of each path.
pub fn compare_call_paths(
    memloom: &Memloom,
    platform: Platform,
    program: &Path,
    functions: &[&str],
    (count, stride): (usize, usize),
) -> Result<Vec<usize>> {
    let directory = tempfile::tempdir()?;
    let socket = directory.path().join("gdb");
    let run = platform.run(program).current_dir(&directory);
    let (register, emulator) = match platform {
        Platform::X86_64 => ("r11", None),
        Platform::AArch64 => ("x14", Some(run.env("QEMU_GDB", &socket))),
        Platform::Rv32 | Platform::Rv64 => {
            let path = escape_option_value(&socket.to_string_lossy());
            let device = format!("socket,id=gdb,path={path},server=on,wait=off");
            ("t6", Some(run.args(["-S", "-chardev", &device, "-gdb", "chardev:gdb"])))
        }
    };
    let emulator = emulator.map(Tool::start).transpose()?;
    let mut script = String::from(
        "set width 0\nset print frame-arguments none\nset filename-display basename\nset confirm off\n",
    );
    if let Some(emulator) = &emulator {
        let deadline = Instant::now() + emulator.timeout;
        while !socket.exists() {
            ensure!(Instant::now() < deadline, "QEMU does not wait for gdb");
            std::thread::sleep(Duration::from_millis(5));
        }
        writeln!(script, "set sysroot /usr/aarch64-linux-gnu\ntarget remote {}", socket.display())?;
    } else {
        script += "starti\n";
    }
    for (function, number) in functions.iter().zip(1..) {
        writeln!(
            script,
            "break *'{function}.with_context'\nenable count {count} {number}\ncommands\nsilent\n\
             printf \"context {function} %lu\\n\", (unsigned long) ${register}\nbacktrace\n\
             ignore {number} {}\ncontinue\nend",
            stride - 1
        )?;
    }
    std::fs::write(directory.path().join("script"), script + "continue\n")?;
    let gdb = Tool::new("gdb-multiarch").args(["-nx", "-batch", "-x", "script"]).arg(program);
    let output = gdb.current_dir(&directory).run()?;

    let mut samples: Vec<(&str, &str, Vec<String>)> = Vec::new();
    for line in output.stdout.lines() {
        if let Some((function, value)) =
            line.strip_prefix("context ").and_then(|it| it.split_once(' '))
        {
            samples.push((function, value, Vec::new()));
        } else if let Some((.., frames)) = samples.last_mut().filter(|_| line.starts_with('#')) {
            frames.push(frame_in_backtrace(line).with_context(|| format!("gdb printed {line}"))?);
        }
    }
    ensure!(!samples.is_empty(), "gdb never stopped: {output}");
    let values = samples.iter().map(|(_, value, _)| value);
    let decoded = memloom.command().arg("path").args(values).current_dir(&directory).succeed()?;
    let decoded = format!("\n{}", decoded.stdout);
    let paths: Vec<&str> = decoded.split("\n0x").skip(1).collect();
    ensure!(paths.len() == samples.len(), "not one path for each value:{decoded}");
    let compare = |((function, _, frames), path): (&(&str, &str, Vec<String>), &str)| {
        let own = frames.iter().position(|frame| frame.starts_with(&format!("{function} ")));
        let expected = &frames[own.with_context(|| format!("no {function} in {frames:?}"))? + 1..];
        let found: Vec<_> = path.lines().skip(1).filter_map(frame_in_path).collect();
        let agrees = found.len() == expected.len()
            && found.iter().zip(expected).all(|(own, gdb)| own == gdb || is_cut_short(own, gdb));
        ensure!(agrees, "the path is {found:#?}, but the backtrace {expected:#?}");
        Ok(found.len())
    };
    samples.iter().zip(paths).map(compare).collect()
}

/// gdb keeps only 16 bits of the line at which a function was inlined, and SQLite has more lines.
fn is_cut_short(own: &str, gdb: &str) -> bool {
    let parts =
        own.rsplit_once(':').and_then(|(rest, line)| Some((rest, line.parse::<u32>().ok()?)));
    parts.is_some_and(|(rest, line)| gdb == format!("{rest}:{}", line as u16))
}

/// From `#1  0x1234 in f (x=...) at a.c:3` to `f a.c:3`. Code that the optimiser has merged has
/// no line.
fn frame_in_backtrace(line: &str) -> Option<String> {
    let function = line.split_once(" (")?.0.rsplit(' ').next()?;
    Some(format!("{function} {}", line.rsplit_once(" at ").unwrap_or_default().1))
}

fn frame_in_path(line: &str) -> Option<String> {
    let (function, place) = line.trim().split_once(" at ")?;
    let place = if place.ends_with(":0") { "" } else { place.rsplit('/').next()? };
    Some(format!("{function} {place}"))
}
