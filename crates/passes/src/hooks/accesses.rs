//! What each instruction reads and writes.

use super::pieces::is_one_piece;
use super::report::Reporter;
use memloom_llvm::ir::{Function, Opcode, Value};
use memloom_records::Source;

pub fn report_all<'a>(reporter: &mut Reporter<'a>, function: Function<'a>) {
    let instructions: Vec<Value> = function.instructions().collect();
    // From the end, since splitting a block moves all that is behind the place.
    for access in instructions.into_iter().rev() {
        let (module, operands) = (reporter.module, access.operands());
        let flags = |value: Value| {
            u8::from(access.is_volatile()) * Source::VOLATILE
                | u8::from(access.is_atomic()) * Source::ATOMIC
                | u8::from(!is_one_piece(module, value.type_of())) * Source::PART
        };
        match access.opcode() {
            Some(Opcode::LLVMLoad) => {
                if let Some(site) = reporter.site(access, flags(access)) {
                    reporter.behind(access).report_value(&site, operands[0], access);
                }
            }
            Some(Opcode::LLVMStore) => {
                if let Some(site) = reporter.site(access, flags(operands[0]) | Source::STORE) {
                    reporter.before(access).report_value(&site, operands[1], operands[0]);
                }
            }
            _ => {}
        }
    }
}
