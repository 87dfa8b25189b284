//! build: --policy=duplicate --layout=diagonal
//! error: memloom: error: there is no layout `diagonal`; the one supported is `split`
int main(void) {}
