//! build: -fembed-bitcode --policy=hooks/count.c
//! error: memloom: error: -fembed-bitcode makes clang generate code without memloom's passes; use -Xclang -fembed-bitcode=all
int main(void) {}
