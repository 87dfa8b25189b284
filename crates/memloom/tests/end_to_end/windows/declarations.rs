//! Banks that cannot be.

use crate::sandbox::Sandbox;
use anyhow::{Result, ensure};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![each_mistake_has_its_message, a_policy_has_no_window]
}

const X86: &str = "--target=x86_64-linux-gnu";
const INSTRUCTIONS: &str = r#"#ifdef __riscv
static int cells[64], *memory;
static int get(int number) { return cells[number]; }
static void put(int value, int number) { cells[number] = value; }
static void poke(int value, int number) { memory[number] = value; }
void set(int *new) { memory = new; }
ML_INSTRUCTION(get, "rd imm12 19..15=0 14..12=0 6..0=0x5b");
ML_INSTRUCTION(put, "rs1 imm12 11..7=0 14..12=1 6..0=0x5b");
ML_INSTRUCTION(poke, "rs1 imm12 11..7=0 14..12=2 6..0=0x5b");
static int near(int number) { return cells[number]; }
ML_INSTRUCTION(near, "rd shamtw 31..25=0 19..15=0 14..12=3 6..0=0x5b");
#endif
"#;

/// What follows `ML_BANK_OF_`, arguments for the build, and the message.
const MISTAKES: &[(&str, &str, &str)] = &[
    (r#"CSRS("b?", 1, 4, 0x800)"#, "", "a name has only letters, digits, `_`, `-` and `.`"),
    (r#"CSRS("csr", 1, 4, 0x880)"#, "--policy=csr-window", "it is declared twice"),
    (r#"CSRS("b", 2, 8, 0x7fd)"#, "--policy=csr-window", "CSR 0x800 is already in the bank `csr`"),
    (r#"CSRS("b", 1, 3, 0x800)"#, "", "a register has 1, 2, 4 or 8 bytes"),
    (r#"CSRS("b", 0, 4, 0x800)"#, "", "a bank has 1 to 2048 registers"),
    (
        r#"CSRS("b", 2, 4, 0xbff)"#,
        "",
        "its CSRs must lie below 0xc00, where the read-only ones start",
    ),
    (r#"CSRS("b", 1, 4, 0x800)"#, X86, "CSRs and custom instructions need RISC-V"),
    (
        r#"INSTRUCTIONS("b", 4, 4, get)"#,
        "",
        "it needs an instruction that reads and one that writes",
    ),
    (
        r#"INSTRUCTIONS("b", 4, 8, get, put)"#,
        "",
        "it needs an instruction that reads and one that writes, for the low half of a register and then for the high half",
    ),
    (r#"INSTRUCTIONS("b", 4, 4, get, set)"#, "", "no ML_INSTRUCTION declares `set`"),
    (
        r#"INSTRUCTIONS("b", 4, 4, put, put)"#,
        "",
        "`put` must take a register's number and return 4 bytes",
    ),
    (
        r#"INSTRUCTIONS("b", 4, 4, get, get)"#,
        "",
        "`get` must take 4 bytes and then a register's number",
    ),
    (r#"INSTRUCTIONS("b", 64, 4, near, put)"#, "", "`near` cannot name register 63"),
    (r#"INSTRUCTIONS("b", 4, 4, get, poke)"#, "", "`poke` reaches memory"),
    (
        r#"REGISTERS("b", 4, "t3")"#,
        "",
        "`t3` is not among the registers that calls preserve and frames leave free: s2 to s11, and fs0 to fs11",
    ),
    (r#"REGISTERS("b", 4, "s2", "x18")"#, "", "the register s2 is already in the bank `b`"),
    (r#"REGISTERS("b", 4, "s2", "fs2")"#, "", "it mixes integer and floating-point registers"),
    (r#"REGISTERS("b", 2, "s2")"#, "", "an ordinary register holds 4 or 8 bytes"),
    (
        r#"REGISTERS("b", 4, "fs2")"#,
        "",
        "with this -mabi, calls preserve 0 bytes of such a register, not 4",
    ),
    (r#"REGISTERS("b", 4, "s2")"#, "-march=rv32emac", "RV32E has no register to spare"),
    (r#"REGISTERS("b", 8, "r12")"#, X86, "ordinary registers need RISC-V or AArch64"),
];

fn refusal(sandbox: &Sandbox, policy: &str, arguments: &str) -> Result<String> {
    sandbox.write("bank.c", format!("#include <memloom.h>\n{policy}"))?;
    let build = sandbox.tool(&format!("cc {arguments} --policy=bank.c -c windows/callee.c"));
    Ok(build.run()?.expect_status(1)?.stderr)
}

fn each_mistake_has_its_message(sandbox: &Sandbox) -> Result<()> {
    for (declaration, arguments, message) in MISTAKES {
        let rest = if declaration.starts_with("INSTRUCTIONS") { INSTRUCTIONS } else { "" };
        let found = refusal(sandbox, &format!("ML_BANK_OF_{declaration};\n{rest}"), arguments)?;
        let name = declaration.split('"').nth(1).unwrap_or_default();
        let expected = format!("memloom: error: bank.c:2: bank `{name}`: {message}\n");
        ensure!(found == expected, "expected {expected}but got {found}");
    }
    Ok(())
}

fn a_policy_has_no_window(sandbox: &Sandbox) -> Result<()> {
    let found = refusal(sandbox, r#"int get(int *p ML_WINDOW("b")) { return *p; }"#, "")?;
    let expected = "bank.c:2:16: error: a policy's own code cannot use a window\n";
    ensure!(found.starts_with(expected), "expected {expected}but got {found}");
    Ok(())
}
