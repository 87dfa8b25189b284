//! build: --policy=duplicate -march=rv32emc
//! error: memloom: error: encoded memory does not support the extension `e` of rv32emc yet; use -march=rv32i, rv32im or rv32imac, with -mabi=ilp32
int main(void) {}
