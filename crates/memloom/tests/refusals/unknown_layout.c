//! build: --policy=duplicate --layout=diagonal
//! error: memloom: error: there is no layout `diagonal`, only `split` and `interleaved`
int main(void) {}
