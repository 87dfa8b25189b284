//! A memory fault, in the terms of the source.

use super::memory::View;
use super::stack::{self, Frame};
use super::variables;
use crate::lines::SourceLines;
use memloom_inject::Program;
use memloom_records::symbols;
use memloom_sim::Bus;

/// The runtime's function that finds its caller's access.
const ACCESS_PC: &str = "__memloom_access_pc";
const CALLS_SHOWN: usize = 8;

pub struct Fault {
    address: u32,
    /// The code that made the access.
    pub frame: Frame,
}

impl Fault {
    pub fn reported(address: u32, pc: u32) -> Self {
        Self { address, frame: Frame { pc, ..Frame::default() } }
    }

    /// For a program that stands at the start of `ml_fault`.
    pub fn caught(program: &Program, view: &mut View, address: u32) -> Option<Self> {
        let mut fault = Self::reported(address, view.call(ACCESS_PC, &[])?[0] as u32);
        let (saved, bytes) = (program.address(symbols::FRAME)?, view.word_bytes);
        for (number, register) in (0..).zip(&mut fault.frame.registers) {
            *register = view.load(saved.wrapping_add(number * bytes), bytes as u8);
        }
        Some(fault)
    }

    /// Without the program's memory there is no stack to search.
    pub fn explain(&self, program: &Program, view: Option<&mut View>) -> String {
        let (lines, frames) =
            (SourceLines::new(program.elf), stack::unwind(program, &self.frame, view));
        let mut text =
            format!("memloom: the damaged word {}\n", self.holder(program, &lines, &frames));
        let calls = frames.iter().flat_map(|frame| calls(program, &lines, frame));
        for (index, (function, place)) in calls.take(CALLS_SHOWN).enumerate() {
            let verb = if index == 0 { "read in" } else { "called from" };
            let place = place.map(|place| format!(" at {}", place.escape_debug()));
            text += &format!("memloom:   {verb} `{function}`{}\n", place.unwrap_or_default());
        }
        if frames.iter().all(|frame| lines.at(frame.pc).is_none()) {
            text +=
                "memloom: -g gives the source line, and the names of members and local variables\n";
        }
        text
    }

    fn holder(&self, program: &Program, lines: &SourceLines, frames: &[Frame]) -> String {
        // The word may begin with padding.
        let word_bytes = u32::from(program.isa.xlen.bytes());
        let mut bytes = self.address..=self.address | (word_bytes - 1);
        let index = frames.iter().position(|frame| frame.holds(self.address));
        let function = |frame| calls(program, lines, frame).pop().unwrap_or_default().0;
        // Arguments that are passed on the stack lie in the caller's frame.
        let near = index.map_or(&[][..], |index| &frames[index.saturating_sub(1)..=index]);
        let named = bytes.find_map(|address| {
            let local = near.iter().rev().find_map(|frame| {
                let name = variables::local_at(lines, frame, address)?;
                Some(format!("holds `{name}`, in the frame of `{}`", function(frame)))
            });
            local.or_else(|| Some(format!("holds `{}`", variables::static_at(lines, address)?)))
        });
        let first_cell =
            program.cells.as_ref().map_or(self.address, |cells| cells.of(self.address)[0]);
        named.unwrap_or_else(|| match (near.last(), program.variable(first_cell)) {
            (Some(frame), _) => format!("lies in the frame of `{}`", function(frame)),
            (_, "(stack)") => "lies on the stack".to_owned(),
            (_, "(heap)") => "lies on the heap".to_owned(),
            (_, "(unknown)") => "lies outside every section".to_owned(),
            (_, name) => match name.strip_prefix('(').and_then(|it| it.strip_suffix(')')) {
                Some(section) => format!("lies in the section {}", section.escape_debug()),
                None => format!("lies in `{}`", name.escape_debug()),
            },
        })
    }
}

/// Never empty: without debug information, the symbols name the function.
fn calls(program: &Program, lines: &SourceLines, frame: &Frame) -> Vec<(String, Option<String>)> {
    let mut calls = lines.calls(frame.pc);
    calls.resize(calls.len().max(1), (None, None));
    let name = |name: Option<String>| {
        name.as_deref().unwrap_or(program.function(frame.pc)).escape_debug().to_string()
    };
    calls.into_iter().map(|(function, place)| (name(function), place)).collect()
}
