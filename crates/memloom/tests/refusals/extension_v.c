//! build: --policy=duplicate -march=rv32imac_v
//! error: memloom: error: encoded memory does not support vector memory instructions; use -march without `v`, in place of rv32imac_v
int main(void) {}
