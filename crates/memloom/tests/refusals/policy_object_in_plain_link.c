//! build: -O2
//! prepare: cc --policy=duplicate -c programs/parts/poke.c
//! link: poke.o
//! error: memloom: error: poke.o has code built with --policy=duplicate --layout=split, but this link has no policy; add --policy=duplicate
int main(void) {}
