use memloom_llvm::ir::{Module, Value};
use memloom_plan::Plan;
use memloom_plan::tags::Choice;
use memloom_records::tags::Tag;
pub fn is_selecting(_: &Plan, _: &[Tag]) -> bool {
    false
}
pub fn choices<'p>(_: &'p Plan, _: &[Tag], _: bool) -> Vec<&'p Choice> {
    Vec::new()
}
pub fn applies(_: &Plan, _: Value, _: &[Tag]) -> Result<bool, String> {
    Ok(false)
}
pub fn replace(_: &Module, _: &Plan, _: Value, _: &[Tag]) -> Result<(), String> {
    Ok(())
}
