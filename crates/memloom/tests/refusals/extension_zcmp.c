//! build: --policy=duplicate -march=rv32imac_zcmp
//! error: memloom: error: encoded memory does not support the extension `zcmp` of rv32imac_zcmp yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
