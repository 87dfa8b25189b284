//! build: --policy=duplicate
//! prepare: gcc -O2 -mno-relax -DFOREIGN -c refusals/label_differences.c -o foreign.o
//! link: foreign.o
//! error: memloom: error: cannot rewrite foreign.o, `jump`+0x… (from label_differences.c): `jalr zero, 0(…)` jumps to an address that is computed from the sizes of instructions
#ifdef FOREIGN
int jump(int key, int *at) {
  static const int offsets[] = {0, &&second - &&first};
  goto *(&&first + offsets[key]);
first:
  at[0] += at[1];
second:
  return at[0];
}
#else
int jump(int key, int *at);
int main(int count, char **arguments) { return jump(count, (int[]){1, 2}); }
#endif
