//! gdb through memloom's server, against gdb by itself on the plain build; and reports of faults.

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use memloom_testkit::{Output, Tool};

use crate::driver::KEYED_POLICY;
use crate::sandbox::Sandbox;

const QEMU: &str = "-M virt -bios none -display none -serial none -monitor none -S";
const BUILDS: [&str; 6] = [
    "--policy=mine.c",
    "--policy=an --layout=interleaved",
    "--policy=mask",
    "--policy=address --layout=interleaved",
    "--policy=correct --weave=shared",
    "--policy=an -march=rv64imafdc",
];

pub fn trials() -> Vec<Trial> {
    let sessions = BUILDS.map(|flags| {
        crate::trial(
            format!("debugging::a_session_is_as_in_the_plain_build {flags}"),
            move |sandbox| a_session_is_as_in_the_plain_build(sandbox, flags),
        )
    });
    let others = crate::trials![
        steps_are_as_in_the_plain_build,
        each_instruction_has_a_backtrace,
        a_fault_stops_at_its_access,
        looking_repairs_nothing,
        each_write_gets_a_fresh_mask,
        a_board_can_be_loaded_and_interrupted,
        a_run_explains_its_fault,
        a_report_of_another_program_is_refused,
    ];
    sessions.into_iter().chain(others).collect()
}

fn with_commands(tool: Tool, option: &str, commands: &str) -> Tool {
    tool.args(commands.split("; ").flat_map(|command| [option, command]))
}

fn gdb(sandbox: &Sandbox, program: &str, commands: &str) -> Result<Output> {
    let memloom = crate::sandbox::memloom().command().current_dir(sandbox.path(""));
    let tool = memloom.timeout(std::time::Duration::from_secs(120));
    with_commands(tool.args(["gdb", program, "--batch"]), "-e", commands).succeed()
}

/// Neither memloom's server nor its script takes part in the reference.
fn expect_as_plain(sandbox: &Sandbox, source: &str, flags: &str, commands: &str) -> Result<Output> {
    let (width, march) = if flags.contains("rv64") { (64, "-march=rv64imafdc") } else { (32, "") };
    let common = format!("-g {source} --target=riscv{width}-unknown-elf");
    sandbox.build(&format!("{common} {march}"), "plain")?;
    sandbox.build(&format!("{common} {flags}"), "protected")?;
    let commands = format!("set print address off; set print symbol off; {commands}");
    let connect = format!(
        "target remote | exec timeout 60 qemu-system-riscv{width} {QEMU} -semihosting-config enable=on,target=native -gdb stdio -kernel plain"
    );
    let reference = sandbox.tool("gdb-multiarch -batch -nx plain -ex").arg(connect);
    // QEMU may be gone before gdb has finished killing it, so the status says nothing.
    let plain = with_commands(reference, "-ex", &format!("{commands}; kill")).run()?;
    let is_of_end = |line: &str| line.contains("Terminated via") || line.starts_with("Remote ");
    let has_no_errors = plain.stderr.lines().all(is_of_end);
    let protected = gdb(sandbox, "protected", &format!("{commands}; continue"))?;
    // The first line is from before `set print address off`, and the last tells how it ended.
    let lines = |output: &Output| -> Vec<String> {
        let lines = output
            .stdout
            .lines()
            .skip(1)
            .take_while(|line| !line.starts_with("[Inferior") && !line.starts_with("Kill the"));
        lines.map(String::from).collect()
    };
    ensure!(lines(&plain) == lines(&protected) && has_no_errors, "{plain}\n{protected}");
    Ok(protected)
}

fn a_session_is_as_in_the_plain_build(sandbox: &Sandbox, flags: &str) -> Result<()> {
    sandbox.write("mine.c", format!("#define KEY 5\n{KEYED_POLICY}"))?;
    let commands = "break total; continue; delete; backtrace; print accounts; print *accounts[0].next; \
        print rates; print *limits@2; print *fee; print device; print (char *)accounts[1].name; \
        set var accounts[1].name[1] = 'O'; set var accounts[2].balance = 300000; \
        set var *fee = 0; set var device = 5; print total(limits); next; next; \
        frame function main; set var limits[1] = 4000; info locals; frame 0; finish; \
        watch accounts[2].branch; continue; delete";
    let output = expect_as_plain(sandbox, "debugging/bank.c", flags, commands)?;
    let has_library_line = output.stdout.lines().any(|line| line.contains("qsort.c:"));
    // 100 + 20 + 300000 + 4000 + 3, from all that gdb has set.
    ensure!(has_library_line && output.stderr.contains("304123 ab bOb protected\n"), "{output}");
    Ok(())
}

fn steps_are_as_in_the_plain_build(sandbox: &Sandbox) -> Result<()> {
    let steps = "step; ".repeat(6);
    let commands = format!(
        "break main; continue; watch counter; continue; delete; {steps}backtrace; next; next; next; next; print text"
    );
    for flags in ["--policy=duplicate", "--policy=correct --layout=interleaved"] {
        let output = expect_as_plain(sandbox, "debugging/steps.c", flags, &commands)?;
        ensure!(output.stdout.contains(r#"= "abc\003\000\000\000""#), "{output}");
    }
    Ok(())
}

/// Through prologues, memloom's own library, and the rewritten `malloc` and `qsort`.
fn each_instruction_has_a_backtrace(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-g -O2 --policy=complement --layout=interleaved debugging/bank.c", "bank")?;
    sandbox.write("walk.gdb", "while $pc != total\nstepi\nbacktrace -1\nend\n")?;
    let output = gdb(sandbox, "bank", "tbreak main; continue; source walk.gdb")?;
    let outermost: Vec<&str> = output.stdout.lines().filter(|line| line.starts_with('#')).collect();
    let lost: Vec<_> = outermost.iter().filter(|frame| !frame.contains(" main (")).collect();
    ensure!(lost.is_empty() && outermost.len() > 200, "{lost:#?} of {}", outermost.len());
    Ok(())
}

fn expect_in_order(output: &Output, text: &str, parts: &[&str]) -> Result<()> {
    let found = parts.iter().try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
    found.map(drop).with_context(|| format!("expected {parts:#?}, but {output}"))
}

fn a_fault_stops_at_its_access(sandbox: &Sandbox) -> Result<()> {
    let cases = [
        ("accounts[2].balance 3", "holds `accounts[2].balance`", 21),
        ("limits[1] 31 2", "holds `limits[1]`, in the frame of `main`", 22),
        ("rates[1][2] 40", "holds `rates[1][2]`", 23),
        ("*fee 0 2", "lies on the heap", 19),
    ];
    for flags in [
        "-O2 --policy=an --layout=interleaved",
        "-O0 --policy=duplicate",
        "-Os --policy=duplicate --weave=shared",
    ] {
        sandbox.build(&format!("-g {flags} debugging/bank.c"), "bank")?;
        for (flip, holder, line) in cases {
            let variable = flip.split(' ').next().unwrap_or_default();
            let commands = format!(
                "break total; continue; memloom flip {flip}; print {variable}; continue; backtrace; continue"
            );
            let output = gdb(sandbox, "bank", &commands)?;
            let (holder, place) =
                (format!("the damaged word {holder}\n"), format!("bank.c:{line}\n"));
            let report = [
                "Cannot access memory",
                &holder,
                "read in `total` at ",
                &place,
                "from `main` at ",
                "bank.c:40\n",
                "memory fault at",
            ];
            expect_in_order(&output, &output.stderr, &report)?;
            let session = [
                "SIGBUS",
                "#0 ",
                " total ",
                &place,
                "#1 ",
                "bank.c:30\n",
                "#3 ",
                "bank.c:40\n",
                "exited with code 0143",
            ];
            expect_in_order(&output, &output.stdout, &session)?;
        }
    }
    Ok(())
}

fn looking_repairs_nothing(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-g --policy=correct debugging/bank.c", "bank")?;
    let commands = "break total; continue; delete; memloom flip accounts[0].balance 0; \
        print accounts[0].balance; memloom cells accounts[0].balance; print (int)__memloom_repairs; \
        memloom raw on; print accounts[0].balance; memloom raw off; finish; print (int)__memloom_repairs";
    let output = gdb(sandbox, "bank", commands)?;
    expect_in_order(
        &output,
        &output.stdout,
        &["$1 = 100\n", "$2 = 0\n", "$3 = 101\n", "$4 = 42128\n", "$5 = 1\n"],
    )?;
    expect_in_order(
        &output,
        &output.stderr,
        &[": 0x00000065 at ", "damaged, but repairable to 0x00000064\n"],
    )
}

fn each_write_gets_a_fresh_mask(sandbox: &Sandbox) -> Result<()> {
    sandbox.build("-g --policy=mask debugging/bank.c", "bank")?;
    let write = "set var result = 1; memloom cells result; set var result = 2";
    let output = gdb(sandbox, "bank", &format!("break total; continue; {write}; {write}"))?;
    let cells: Vec<&str> =
        output.stderr.lines().filter(|line| line.ends_with("value 0x00000001")).collect();
    ensure!(cells.len() == 2 && cells[0] != cells[1], "{output}");
    Ok(())
}

/// QEMU stands in for a board. It starts with another program, which `load` must replace.
/// The interrupt almost always finds the runtime at work on the atomic.
fn a_board_can_be_loaded_and_interrupted(sandbox: &Sandbox) -> Result<()> {
    sandbox.write(
        "spin.c",
        "int seen = 41;\nint main(void) { for (seen++;;) __atomic_fetch_or(&seen, 2, 0); }",
    )?;
    sandbox.build("-g --policy=an spin.c", "spin")?;
    sandbox.build("subjects/hello.c", "other")?;
    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let script = format!(
        r#"timeout 100 qemu-system-riscv32 {QEMU} -semihosting -kernel other -gdb tcp:127.0.0.1:{port} &
        trap "kill $! 2>/dev/null || true" EXIT
        until grep -q ':{port:04X} 00000000:0000 0A' /proc/net/tcp; do sleep 0.05; done
        memloom gdb spin --remote 127.0.0.1:{port} --batch -e load -e 'tbreak main' -e continue \
          -e 'python import os, signal, threading; threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()' \
          -e continue -e backtrace -e 'print seen'"#
    );
    let output = sandbox.shell(&script).succeed()?;
    expect_in_order(&output, &output.stdout, &["SIGINT", "#0 ", "main () at spin.c:2", "$1 = 42\n"])
}

fn a_run_explains_its_fault(sandbox: &Sandbox) -> Result<()> {
    const STRAY: &str = "-O1 --policy=duplicate debugging/stray.c";
    let explanation = |arguments: &str| {
        let output =
            sandbox.tool("run stray").args(arguments.split(' ')).run()?.expect_status(99)?;
        let lines = output
            .stderr
            .lines()
            .filter(|line| line.starts_with("memloom: ") && !line.contains("warning"));
        let directory = format!("{}/", sandbox.path("debugging").canonicalize()?.display());
        let text: String = lines.map(|line| format!("{}\n", &line["memloom: ".len()..])).collect();
        anyhow::Ok((
            text.replace(&directory, "")
                .replace(&format!("{}/", sandbox.path("debugging").display()), ""),
            output,
        ))
    };
    let expect = |arguments: &str, expected: &str| {
        let (text, output) = explanation(arguments)?;
        ensure!(text == expected, "expected\n{expected}but {output}");
        Ok(output)
    };
    let calls = |line: u32| {
        format!(
            "  read in `get` at stray.c:15\n  called from `damage` at stray.c:19\n  called from `main` at stray.c:{line}\n"
        )
    };
    let member = format!("the damaged word holds `grid.rows[1][2].y`\n{}", calls(25));
    sandbox.build(&format!("-g {STRAY}"), "stray")?;
    let fault = expect("global", &member)?.fault().context("no report")?;
    expect("global --stats", &member)?;
    expect(
        "local",
        &format!("the damaged word holds `corner.y`, in the frame of `main`\n{}", calls(27)),
    )?;
    let output = sandbox.run(&format!("explain stray {:#x} {:#x}", fault.address, fault.pc))?;
    expect_in_order(
        &output,
        &output.stdout,
        &["holds `grid.rows[1][2].y`\n", "read in `get` at ", "stray.c:15\n"],
    )?;

    let hint = "-g gives the source line, and the names of members and local variables";
    sandbox.build(STRAY, "stray")?;
    expect("global", &format!("the damaged word lies in `grid`\n  read in `damage`\n{hint}\n"))?;
    expect("local", &format!("the damaged word lies on the stack\n  read in `damage`\n{hint}\n"))
        .map(drop)
}

fn a_report_of_another_program_is_refused(sandbox: &Sandbox) -> Result<()> {
    let elf = sandbox.build("--policy=duplicate subjects/hello.c", "hello")?;
    let (data, code) = (elf.address("counter")?, elf.address("main")?);
    for (address, pc, lacking) in [(code, code, "protected memory"), (data, data, "code")] {
        let output =
            sandbox.tool(&format!("explain hello {address} {pc}")).run()?.expect_status(1)?;
        let message = format!(
            "memloom: error: hello has no {lacking} at {pc:#010x}; is it the program that made the report?\n"
        );
        ensure!(output.stderr == message, "{output}");
    }
    Ok(())
}
