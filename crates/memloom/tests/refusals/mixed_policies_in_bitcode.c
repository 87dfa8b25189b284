//! build: --policy=duplicate {-flto|-flto=thin}
//! prepare: cc -O2 -flto --policy=complement -c programs/parts/poke.c
//! link: poke.o -Wl,--undefined=foreign_load
//! error: memloom: error: poke.o has code built with --policy=complement --layout=split, but this link has --policy=duplicate --layout=split
int main(void) {}
