//! build: --policy=duplicate -march=rv32imac_v
//! error: memloom: error: encoded memory does not support the extension `v` of rv32imac_v yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
