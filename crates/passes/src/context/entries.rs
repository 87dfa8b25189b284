//! A function's two entries, and the stubs for its callees, as assembly around its finished code.
//!
//! The outer entry adds its own address to the token. Zero means that the caller takes part. Either
//! way the token register ends up zero, so no later caller can show the token by chance.

use super::routes::Route;
use super::{Registers, values};
use memloom_llvm::ir;
use memloom_llvm::machine::{Block, Function, Instruction, Operand};
use memloom_plan::Platform;
use memloom_plan::context::{Context, INNER_SUFFIX};
use std::collections::BTreeSet;

pub fn add_stubs(function: &Function, platform: Platform, context: &Context) -> Result<(), String> {
    let stub = |name| context.stub(platform, &format!("{name}{INNER_SUFFIX}"), name);
    let stubs: String = stubbed(function).into_iter().map(stub).collect();
    let last = function.blocks().pop().filter(|_| !stubs.is_empty());
    last.inspect(|last| insert(last.add_behind(), &stubs));
    Ok(())
}

pub fn add(function: &Function, registers: &Registers) -> Result<(), String> {
    let Some(&first) = function.blocks().first() else { return Ok(()) };
    let text =
        if function.is_outlined() { String::new() } else { entry(function, first, registers)? };
    if !text.is_empty() {
        insert(first, &text);
    }
    Ok(())
}

fn insert(block: Block, text: &str) {
    block.insert_assembly(block.instructions().first().copied(), text, false).count_as_prologue();
}

fn entry(function: &Function, first: Block, registers: &Registers) -> Result<String, String> {
    let (ir, platform) = (function.ir(), registers.platform);
    let route = Route::of(ir);
    let [context, token, carrier] = registers.all().map(|each| each.name);
    // A function that must keep the carrier for its caller has it live too.
    let receives =
        values::can_receive(ir, platform) && first.live_in().contains(&registers.carrier.register);
    if receives && !first.predecessors().is_empty() {
        return Err("internal error: a loop starts at the function's entry".to_owned());
    }
    let mut text = String::new();
    if receives && route != Route::Direct {
        let own = format!(".Lcontext_entry{}", function.number());
        let pad = landing_pad(first);
        text += &format!("{own}:\n{pad}");
        text += &match platform {
            Platform::BareRiscV(_) => {
                let address = if pad.is_empty() {
                    "auipc t1, 0".to_owned()
                } else {
                    format!("lla t1, {own}")
                };
                format!(
                    "{address}\nadd {token}, {token}, t1\nbeqz {token}, 1f\nli {token}, 0\nli {carrier}, 0\n"
                )
            }
            Platform::LinuxX86_64 => format!(
                "addq {own}@GOTPCREL(%rip), %{token}\njz 1f\nxorq %{token}, %{token}\nxorq %{carrier}, %{carrier}\n"
            ),
            Platform::LinuxAArch64 => format!(
                "adr x16, {own}\nadd {token}, {token}, x16\ncbz {token}, 1f\nmov {token}, xzr\nmov {carrier}, xzr\n"
            ),
        };
        if carrier != context {
            text += match platform {
                Platform::BareRiscV(_) => "j 2f\n",
                Platform::LinuxX86_64 => "jmp 2f\n",
                Platform::LinuxAArch64 => "b 2f\n",
            };
        }
        text += "1:\n";
    }
    if route == Route::Inner {
        let inner = format!("\"{}{INNER_SUFFIX}\"", ir.value().name());
        if !ir.symbol().is_local() {
            text += &format!(".globl {inner}\n.hidden {inner}\n");
        }
        text += &format!("{inner}:\n");
    }
    if receives && carrier != context {
        text += &match platform {
            Platform::BareRiscV(_) => format!("mv {carrier}, {context}\n2:\n"),
            Platform::LinuxX86_64 => format!("movq %{context}, %{carrier}\n2:\n"),
            Platform::LinuxAArch64 => format!("mov {carrier}, {context}\n2:\n"),
        };
    }
    Ok(text)
}

/// Where indirect calls must land on a special instruction, the outer entry needs one as well.
fn landing_pad(first: Block) -> &'static str {
    let is_code = |each: &Instruction| !each.facts().is_meta;
    let Some(instruction) = first.instructions().into_iter().find(is_code) else { return "" };
    let is_zero = |operand: &Operand| operand.register() == instruction.function().register("X0");
    match instruction.opcode_name() {
        "ENDBR64" => "endbr64\n",
        "HINT" | "PACIASP" | "PACIBSP" => "hint #34\n",
        "AUIPC" if instruction.operands().first().is_some_and(is_zero) => "auipc zero, 0\n",
        _ => "",
    }
}

fn stubbed(function: &Function) -> BTreeSet<&str> {
    let calls = function.instructions().filter(|each| each.facts().is_call);
    let names = calls.filter_map(|call| match call.operands().first() {
        Some(&Operand::Name(name, _)) => name.strip_suffix(INNER_SUFFIX),
        _ => None,
    });
    let mut names: BTreeSet<&str> = names.collect();
    function.ir().in_module(|module: &ir::Module| {
        names.retain(|name| module.function(name).is_none_or(|it| Route::of(it) == Route::Stub));
    });
    names
}
