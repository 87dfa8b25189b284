//! build: -O2 -flto
//! prepare: cc -O2 -flto --policy=duplicate -c programs/parts/poke.c
//! link: poke.o -Wl,--undefined=foreign_load
//! error: memloom: error: poke.o has code built with --policy=duplicate --layout=split, but this link has no policy; add --policy=duplicate
int main(void) {}
