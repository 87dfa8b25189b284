//! build: --policy=windows/banks/integers.c --policy=windows/banks/context.c
//! error: memloom: error: s11 cannot be both the context register and in the bank `bank`
int main(void) {}
