//! build: --policy=duplicate -march=rv32imafc
//! error: memloom: error: encoded memory does not support the extension `f` of rv32imafc yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
