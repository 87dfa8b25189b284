//! build: -march=rv32emac -msave-restore
//! error: memloom: error: -msave-restore does not work with ilp32e: clang and libgcc disagree on the size of a frame there
int main(void) {}
