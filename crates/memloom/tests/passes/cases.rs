//! Does what the variable `CASE` names. Most cases are mistakes, made on RISC-V.

use memloom_llvm::ir::{Module, Opcode};
use memloom_llvm::machine::NewOperand::{Definition, NoRegister, Number, Use};
use memloom_llvm::machine::{Function, Instruction};
use memloom_llvm::{MachinePass, Plugin, Position, export_plugin};

macro_rules! everywhere {
    ($($position:ident)*) => {
        &[$(MachinePass {
            name: stringify!($position),
            position: Position::$position,
            run: |function| run(function, Position::$position),
        }),*]
    };
}

static PLUGIN: Plugin = Plugin {
    first_passes: &[in_ir],
    machine_passes: everywhere![
        AfterSelection AfterOptimisation BeforeCoalescing BeforeRegisterAllocation
        AfterRegisterAllocation AfterPrologue AfterLayout BeforeEmission
    ],
    uses: |_| case() != "panic in uses" || panic!(),
    ..Plugin::named(c"cases")
};
export_plugin!(PLUGIN);

fn case() -> String {
    std::env::var("CASE").unwrap_or_default()
}

fn in_ir(module: &mut Module) -> Result<(), String> {
    let function = module.functions().next().ok_or("no function")?;
    match case().as_str() {
        "no terminator" => function.instructions().last().ok_or("no body")?.erase(),
        "float sum of integers" | "impossible cast" => {
            let builder = module.build_before(function.instructions().last().ok_or("no body")?);
            let one = module.word_type().integer(1);
            match case().as_str() {
                "impossible cast" => builder.cast(Opcode::LLVMFPToSI, one, module.integer_type(8)),
                _ => builder.binary(Opcode::LLVMFAdd, one, one),
            };
        }
        "attribute without its type" => function.add_attribute("byval"),
        _ => {}
    }
    Ok(())
}

fn run(function: &Function, position: Position) -> Result<(), String> {
    let last = function.instructions().last().ok_or("no code")?;
    let register = |name| function.register(name).expect("RISC-V has it");
    let add = |immediate| [Definition(register("X5")), Use(register("X0")), immediate];
    let build = |name, operands: &[_]| last.build_before(name, operands).map(drop);
    match (case().as_str(), position) {
        ("positions", _) => eprintln!("{position:?}"),
        ("ruin free registers", Position::BeforeEmission) => ruin_free_registers(function)?,
        ("new register", Position::AfterSelection) => add_two_to_result(function, last)?,
        ("extra load", Position::BeforeEmission) => {
            build("LHU", &[Definition(register("X5")), Use(register("X2")), Number(-2)])?;
        }
        ("x86 address", Position::BeforeEmission) => {
            let result = register("RAX");
            let address = [Use(result), Number(1), NoRegister, Number(2), NoRegister];
            build("LEA64r", &[&[Definition(result)], &address[..]].concat())?;
        }
        ("lost definition", Position::AfterSelection) => {
            function.instructions().next().inspect(|first| first.remove());
        }
        ("free too early", Position::AfterSelection) => {
            last.free_registers(function.register_class("GPR").ok_or("no class")?);
        }
        ("branch to a number", Position::AfterPrologue) => build("PseudoBR", &[Number(4)])?,
        (case, Position::BeforeEmission) => match case {
            "unknown name" => build("ADDY", &[])?,
            "too few" => build("ADDI", &add(Number(1))[..2])?,
            "too many" => build("LUI", &add(Number(1)))?,
            "register for a number" => build("ADDI", &add(Use(register("X6"))))?,
            "number for a register" => build("ADD", &add(Number(1)))?,
            "wrong class" => build("ADD", &add(Use(register("F1_F"))))?,
            "use for a result" => build("LUI", &[Use(register("X5")), Number(1)])?,
            "out of range" => build("ADDI", &add(Number(5000)))?,
            "late copy" => build("COPY", &add(Number(0))[..2])?,
            "bare assembly" => build("INLINEASM", &[])?,
            "number for a label" => build("EH_LABEL", &[Number(1)])?,
            "number for a callee" => build("PseudoCALL", &[Number(1)])?,
            "one of LLVM's own" => build("CFI_INSTRUCTION", &[Number(99)])?,
            "edited" => last.build_before("ADDI", &add(Number(1)))?.remove_operand(2),
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

fn add_two_to_result(function: &Function, exit: Instruction) -> Result<(), String> {
    let copy = exit.previous().ok_or("no result")?;
    let old = copy.operands()[1].register().ok_or("no result")?;
    let new = function.new_register(function.class_of(old).ok_or("no class")?);
    copy.build_before("ADDI", &[Definition(new), Use(old), Number(2)])?;
    copy.set_register(1, new);
    Ok(())
}

fn ruin_free_registers(function: &Function) -> Result<(), String> {
    let (class, name, numbers) = match function.architecture() {
        "x86_64" => ("GR64", "MOV64ri32", 1),
        "aarch64" => ("GPR64", "MOVZXi", 2),
        _ => ("GPR", "LUI", 1),
    };
    let (class, mut count) = (function.register_class(class).ok_or("no class")?, 0);
    for block in function.blocks() {
        let liveness = block.liveness();
        for place in block.instructions() {
            for register in liveness.free(Some(place), class) {
                let operands = [Definition(register), Number(0x777), Number(16)];
                place.build_before(name, &operands[..=numbers])?;
                count += 1;
            }
            if place.facts().is_terminator {
                break;
            }
        }
    }
    if count == 0 && !function.is_outlined() {
        Err("no register was ever free".to_owned())
    } else {
        Ok(())
    }
}
