//! build: --policy=policies/whole_word.c -mno-strict-align
//! error: memloom: error: a whole-word codec needs aligned accesses: remove -mno-strict-align, or use a codec with ML_BYTEWISE
int main(void) {}
