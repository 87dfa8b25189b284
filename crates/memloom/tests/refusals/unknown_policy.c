//! build: --policy=triplicate
//! error: memloom: error: the policy `triplicate` is neither a file nor one that memloom ships (address, an, call-path, complement, correct, counter, csr-window, duplicate, mask, sladdi, tagged-stores, trace, trace-values)
int main(void) {}
