use memloom_llvm::ir::Module;
use memloom_plan::Plan;

pub fn before_optimisation(_module: &mut Module, _plan: &Plan) -> Result<(), String> {
    Ok(())
}

pub fn before_code_generation(_module: &mut Module, _plan: &Plan) -> Result<(), String> {
    Ok(())
}
