//! build: --policy=duplicate
//! prepare: cc --policy=complement -c programs/parts/poke.c
//! link: poke.o
//! error: memloom: error: poke.o has code built with --policy=complement --layout=split, but this link has --policy=duplicate --layout=split
int main(void) {}
