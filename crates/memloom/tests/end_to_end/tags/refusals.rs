//! What would lose or spread a tag, and what cannot be one.

use anyhow::Result;

use crate::sandbox::Sandbox;
use crate::trials;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials![
        programs,
        bit_fields_in_cplusplus,
        metadata,
        a_file_that_does_not_know_a_tag,
        policies_and_options
    ]
}

/// A failed compilation, whose errors must be these and no others.
fn expect_errors(sandbox: &Sandbox, arguments: &str, expected: &str) -> Result<()> {
    let output = sandbox.tool(&format!("cc {arguments} -o refused")).run()?.expect_status(1)?;
    let errors = output.stderr.lines().filter(|line| line.contains("error: "));
    let errors: Vec<&str> = errors.filter(|line| !line.contains("linker command failed")).collect();
    anyhow::ensure!(errors.join("\n") == expected, "expected\n{expected}\nbut {output}");
    anyhow::ensure!(!sandbox.path("refused").exists(), "an output file is left after {output}");
    Ok(())
}

fn programs(sandbox: &Sandbox) -> Result<()> {
    let cases = [
        (
            r#"void g(int *); void f(int *p) { g(ML_TAGGED("a", p)); }"#,
            "x.c:2:33: error: the tag `a` would be lost: a pointer from ML_TAGGED is for accesses in its own function, and cannot be passed on or stored",
        ),
        (
            r#"void f(int *p, int *q) { int *r = ML_TAGGED("a", p); if (q) r = q; *r = 1; }"#,
            "x.c:2:63: error: a pointer with the tag `a` meets one without it here, so the tag would spread; put ML_TAGGED on the accesses",
        ),
        (
            r#"void f(int *p) { *ML_TAGGED("a,b", p) = 1; }"#,
            "x.c:2:39: error: `a,b` cannot name a tag, whose name has some text and no comma",
        ),
        (
            r#"struct s { int b : 3 ML_TAG("a"); }; void f(struct s *p) { p->b = 1; }"#,
            "error: x.c:2: the bit-field `b` cannot have a tag; use ML_TAGGED on a pointer to its struct",
        ),
        (
            r#"ML_TAG("a") void f(void) {}"#,
            "error: `f` is a function, but ML_TAG is for variables and fields",
        ),
        (
            r#"void f(char *p) { *ML_TAGGED("mystore1", p) = 1; }"#,
            "x.c:2:45: error: the tag `mystore1` selects `mystore1` of 4 bytes, which cannot make an access of 1 with alignment 1",
        ),
        (
            r#"struct __attribute__((packed)) s { int i; }; void f(struct s *p) { ML_TAGGED("mystore2", p)->i = 1; }"#,
            "x.c:2:96: error: the tag `mystore2` selects `mystore2` of 4 bytes, which cannot make an access of 4 with alignment 1",
        ),
        (
            r#"void f(_Atomic int *p) { *ML_TAGGED("mystore1", p) = 1; }"#,
            "x.c:2:52: error: the tag `mystore1` selects `mystore1`, which cannot make an atomic access",
        ),
        (
            r#"int v ML_TAG("mystore1"); void f(void) { *ML_TAGGED("mystore2", &v) = 1; }"#,
            "x.c:2:69: error: the tags `mystore1,mystore2` select both `mystore1` and `mystore2` for one access",
        ),
        (
            r#"void f(short *p) { *ML_TAGGED("sladdi", p) = 1; }"#,
            "x.c:2:44: error: the tag `sladdi` names an instruction that is neither a load nor a store; that comes from fusion, or from its builtin",
        ),
        (
            r#"void f(_Atomic long long *p) { *ML_TAGGED("a", p) = 1; }"#,
            "x.c:2:51: error: the tag `a` would be lost: this target makes that atomic access by a call",
        ),
    ];
    for (program, error) in cases {
        sandbox.write("x.c", format!("#include <memloom.h>\n{program}\n"))?;
        expect_errors(sandbox, "-O2 -w -c --policy=tagged-stores --policy=sladdi x.c", error)?;
    }
    let program = r#"void f(long *p ML_WINDOW("csr")) { *ML_TAGGED("a", p) = 1; }"#;
    sandbox.write("x.c", format!("#include <memloom.h>\n{program}\n"))?;
    let error = "x.c:2:37: error: the pointer to the window `csr` escapes: it gets a tag, but a tag is for an access to memory";
    expect_errors(sandbox, "--policy=csr-window -c x.c", error)?;
    let program =
        r#"struct s { long a[9]; } v ML_TAG("a"); void g(struct s); void f(void) { g(v); }"#;
    sandbox.write("x.c", format!("#include <memloom.h>\n{program}\n"))?;
    let error = "x.c:2:73: error: the tag `a` would be lost: the call copies its argument; copy that to a local variable first";
    expect_errors(sandbox, "--tags --target=x86_64-linux-gnu -c x.c", error)
}

fn bit_fields_in_cplusplus(sandbox: &Sandbox) -> Result<()> {
    let write = |fields: &str| {
        let header = format!("#define SECRET ML_TAG(\"a\")\nstruct s {{\n{fields}\n}};\n");
        sandbox.write("s.h", header)?;
        sandbox
            .write("x.cpp", "#include <memloom.h>\n#include \"s.h\"\nvoid f(s *p) { p->b = 1; }\n")
    };
    let error = "error: ./s.h:3: the bit-field `b` cannot have a tag; use ML_TAGGED on a pointer to its struct";
    for (fields, level) in [("int b : 3 SECRET;\nint c;", "-O2"), ("SECRET int b : 3;", "-g")] {
        write(fields)?;
        expect_errors(sandbox, &format!("--tags {level} -c x.cpp"), error)?;
    }
    let doubt = "warning: ./s.h:3: if an ML_TAG here is on the bit-field `b`, it has no effect; use ML_TAGGED on a pointer to its struct, or give each field one line of its own [-Wbackend-plugin]";
    let cases = [
        ("int b : 3 SECRET; int c;", Some(doubt)),
        ("int b : 3\nSECRET;", Some(doubt)),
        ("int b : 3;\nint c SECRET;", None),
        ("int b SECRET; int c : 3;", None),
    ];
    for (fields, warning) in cases {
        write(fields)?;
        let output = sandbox.run("cc --tags -S x.cpp -o -")?;
        anyhow::ensure!(output.stderr.lines().next() == warning, "for {fields:?}, {output}");
        anyhow::ensure!(!output.stdout.contains("tag_place"), "{output}");
    }
    Ok(())
}

fn metadata(sandbox: &Sandbox) -> Result<()> {
    let cases = [
        (
            r#"%sum = add i32 1, 2, !memloom.tag !{!"a"}"#,
            "`!memloom.tag` is on an instruction that is no load, store, atomic operation, copy or fill",
        ),
        ("store i32 1, ptr %p, !memloom.tag !{}", "`!memloom.tag` names no tag"),
        (
            "store i32 1, ptr %p, !my.level !{float 1.0}",
            "`!my.level` has an operand that is neither a text nor an integer of up to 64 bits",
        ),
        (
            r#"store i32 1, ptr addrspace(1) null, !memloom.tag !{!"a"}"#,
            "the tag `a` cannot go on an access in another address space",
        ),
    ];
    for (instruction, error) in cases {
        sandbox
            .write("x.ll", format!("define void @f(ptr %p) {{\n{instruction}\nret void\n}}\n"))?;
        expect_errors(
            sandbox,
            "-w -c --carry=my.level x.ll",
            &format!("error: x.ll: in `f`: {error}"),
        )?;
    }
    // Only the code generator finds out about this one.
    let store = r#"store atomic i64 1, ptr %p seq_cst, align 8, !memloom.tag !{!"a"}"#;
    sandbox.write("x.ll", format!("define void @f(ptr %p) {{\n{store}\nret void\n}}\n"))?;
    let error = "error: <unknown>:0:0: in function f void (ptr): the tag `a` from x.ll:0 would be lost: this target makes that atomic access by a call";
    expect_errors(sandbox, "-w -c --tags x.ll", error)
}

fn a_file_that_does_not_know_a_tag(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("x.c", "extern int shared;\nint from_cplusplus(void) { return shared; }\n")?;
    let error = r#"memloom: error: x.c accesses `shared` without the tag that it has in tags/definition.c; add ML_TAG_EXTERN("shared", shared); behind its declaration"#;
    for flags in ["--tags", "--policy=duplicate", "--tags -flto --target=x86_64-linux-gnu"] {
        expect_errors(sandbox, &format!("{flags} tags/definition.c x.c"), error)?;
    }
    Ok(())
}

fn policies_and_options(sandbox: &Sandbox) -> Result<()> {
    let cases = [
        (r#"ML_SELECT("a", nothing);"#, "p.c:2: no policy declares an instruction `nothing`"),
        (
            r#"ML_SELECT("a", sladdi);"#,
            "p.c:2: a tag cannot select `sladdi`, which is neither a load nor a store",
        ),
        (
            r#"ML_SELECT("mystore1", mystore2);"#,
            "p.c:2: the tag `mystore1` already selects `mystore1` for such an access",
        ),
        (
            r#"ML_CARRY("tbaa");"#,
            "p.c:2: ML_CARRY: `tbaa` is LLVM's own, so the optimiser adds and drops it; copy it to a kind of yours",
        ),
    ];
    for (declaration, error) in cases {
        sandbox.write("p.c", format!("#include <memloom.h>\n{declaration}\n"))?;
        let arguments = "--policy=tagged-stores --policy=sladdi --policy=p.c subjects/hello.c";
        expect_errors(sandbox, arguments, &format!("memloom: error: {error}"))?;
    }
    let error = "memloom: error: --carry: `a=b` is no kind of metadata, whose name has letters, digits and any of `-$._`";
    expect_errors(sandbox, "--carry=a=b subjects/hello.c", error)
}
