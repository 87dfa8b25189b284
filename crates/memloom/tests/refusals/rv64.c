//! build: --policy=duplicate {-march=rv64imac|--target=riscv64-unknown-elf}
//! error: memloom: error: encoded memory does not support RV64 yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
