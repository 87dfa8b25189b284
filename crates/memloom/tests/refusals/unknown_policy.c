//! build: --policy=triplicate
//! error: memloom: error: the policy `triplicate` is neither a file nor one that memloom ships (complement, duplicate)
int main(void) {}
