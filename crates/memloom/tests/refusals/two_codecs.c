//! build: --policy=duplicate --policy=complement
//! error: memloom: error: the policies duplicate and complement cannot be combined: a program has one codec
int main(void) {}
