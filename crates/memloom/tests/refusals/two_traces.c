//! build: --policy=trace --policy=trace-values
//! error: memloom: error: the policies trace and trace-values cannot be combined: a program has one trace
int main(void) {}
