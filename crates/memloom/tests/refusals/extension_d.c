//! build: --policy=duplicate -march=rv32gc
//! error: memloom: error: encoded memory does not support the extension `d` of rv32gc yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
