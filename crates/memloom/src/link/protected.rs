//! A link under a codec: weaves what is not woven yet, links, and encodes the image.

use super::command::LinkCommand;
use super::inputs::{Findings, Input, Preparer};
use super::linker::Linker;
use super::program::Program;
use super::user_script::UserScript;
use super::{bitcode, board, cells, observer, stamps};
use crate::codec;
use anyhow::{Context, Result};
use memloom_codec::{Encoder, Encoding};
use memloom_records::symbols;
use std::collections::HashSet;

pub fn link(
    encoding: &Encoding,
    command: &mut LinkCommand,
    mut inputs: Vec<Input>,
    preparer: &Preparer,
    linker: &Linker,
    may_drop_checks: bool,
) -> Result<Vec<u8>> {
    let (request, settings, mut untouched) =
        (preparer.request, &encoding.settings, command.clone());
    let script = (!command.scripts.is_empty())
        .then(|| UserScript::read(command, &request.memories, settings))
        .transpose()?;
    if inputs.iter().any(Input::has_bitcode) {
        let arguments = match &script {
            Some(script) => script.survey_arguments(linker, command)?,
            None => board(request, Some(settings))?.arguments(linker, &[])?,
        };
        bitcode::compile(command, &mut inputs, preparer, linker, arguments)?;
    }
    let findings = Findings::of(&inputs);
    let boot_at = script.as_ref().map(|script| script.entry.as_str());
    let uncontained = may_drop_checks.then(|| preparer.prove_containment(&inputs)).flatten();
    preparer.weave(&mut command.arguments, inputs, boot_at, uncontained.is_some())?;
    let program = match &script {
        Some(script) => script.link(linker, command, &findings)?,
        None => board(request, Some(settings))?.link(linker, command)?,
    };
    if let Some(names) = uncontained
        && names_plain_place(&program, &names)?
    {
        let inputs = preparer.read_all(&mut untouched.arguments)?;
        return link(encoding, &mut untouched, inputs, preparer, linker, false);
    }
    stamps::check(preparer.stamp, &program.bytes, &command.output.display())?;
    for name in &request.memories.plain_sections {
        if !program.pieces.iter().any(|piece| piece.name == *name) {
            eprintln!("memloom: warning: --plain-section={name}: the program has no such section");
        }
    }
    preparer.observer.map_or(Ok(()), |_| observer::check_start(&program.bytes))?;
    let probe = crate::read(&request.codec().context("no codec")?.join(codec::PROBE))?;
    cells::encode(program, settings.layout, Encoder::new(&probe, request.seed)?)
}

/// Only the link shows where a script's symbol or an assembly label points, such as `_etext`.
fn names_plain_place(program: &Program, names: &HashSet<String>) -> Result<bool> {
    let ram =
        program.address(symbols::PROTECTED_START)?..=program.address(symbols::PROTECTED_END)?;
    let constants =
        program.address(symbols::CONSTANTS_START)?..=program.address(symbols::CONSTANTS_END)?;
    let mut used = program
        .labels
        .iter()
        .filter(|(name, _)| names.contains(name) && !name.starts_with("__memloom_"));
    Ok(used.any(|(name, address)| {
        name != "__global_pointer$" && !ram.contains(address) && !constants.contains(address)
    }))
}
