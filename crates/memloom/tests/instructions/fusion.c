/* A comment of the form `// REMARK` is the remark for its line at -O2, and there are no others.
   With a `0:` it also holds at -O0. The output must be the plain build's. */
#include <memloom.h>
#include <stdio.h>

#define CASE __attribute__((noinline))
struct record { int pad[20]; short count; };
struct __attribute__((packed)) packed { char first; short count; };

CASE void up(short *p) { *p += 15; } // 0: fused into `sladdi`
CASE void down(unsigned short *p) { *p -= 16; } // 0: fused into `sladdi`
CASE void commuted(short *p, int i) { p[i] = 3 + p[i]; } // 0: fused into `sladdi`
CASE void wrapped(unsigned short *p) { *p += 65535LL; } // 0: fused into `sladdi`
CASE void member(struct record *r) { r->count++; } // 0: fused into `sladdi`
CASE void distant(short *p) { p[1500]--; } // 0: fused into `sladdi`
CASE void apart(short *restrict p, short *restrict q) { short t = *p; *q = 9; *p = t + 1; } // fused into `sladdi`
CASE void too_far(short *p) { *p += 16; } // 0: not fused into `sladdi`: 16 is outside its immediate's -16 to 15
CASE void variable(short *p, int n) { *p += n; } // 0: not fused into `sladdi`: what would be its immediate is not a constant
CASE void wide(int *p) { *p += 1; } // 0: not fused into `sladdi`: the access has 32 bits, and not 16
CASE void narrow(char *p) { *p += 1; } // 0: not fused into `sladdi`: the access has 8 bits, and not 16
CASE void device(volatile short *p) { *p += 1; } // 0: not fused into `sladdi`: the access is volatile
CASE void relaxed(short *p) { __atomic_store_n(p, __atomic_load_n(p, 0) + 1, 0); } // not fused into `sladdi`: the access is atomic
CASE void crooked(struct packed *p) { p->count += 1; } // 0: not fused into `sladdi`: the access may be misaligned
CASE int old_value(short *p) { return (*p)++; } // 0: not fused into `sladdi`: the loaded value has another use
CASE int new_value(short *p) { return ++*p; } // 0: not fused into `sladdi`: a value that it computes has another use
CASE void written(short *p, short *q) { short t = *p; *q = 9; *p = t + 1; } // not fused into `sladdi`: an access in between, on line 26, may alias it
CASE void called(short *p) { short t = *p; up(p); *p = t + 1; } // not fused into `sladdi`: a call in between, on line 27, may alias it
CASE void branched(short *p, int n) { short t = *p; if (n) puts("n"); *p = t + 1; } // not fused into `sladdi`: its parts are in different basic blocks
CASE void tagged(short *p) { *ML_TAGGED("mine", p) += 1; } // not fused into `sladdi`: the access has a tag
CASE void elsewhere(short *p, short *q) { *p = *q + 1; }

CASE int left(int a, int b, int c) { return a * b + c; } // 0: fused into `madd`
CASE unsigned right(unsigned a, unsigned b, unsigned c) { return c + b * a; } // 0: fused into `madd`
CASE short promoted(signed char a, unsigned char b, short c) { return a * b + c; } // 0: fused into `madd`
CASE unsigned cut(uint64_t a, uint64_t b, uint64_t c) { return a * b + c; } // 0: fused into `madd`
CASE int shared(int a, int b, int *c) { int p = a * b; *c = p; return p + a; } // not fused into `madd`: a value that it computes has another use
CASE int minus(int a, int b, int c) { return c - a * b; }
CASE __int128_t whole(__int128_t a, __int128_t b, __int128_t c) { return a * b + c; }
CASE uint32_t leftwards(uint32_t a, uint32_t b) { return b ^ (a << 7 | a >> 25); } // fused into `rotxor`
CASE uint32_t rightwards(uint32_t a, uint32_t b) { return __builtin_rotateright32(a ^ b, 9); } // 0: fused into `xorrot`
CASE uint32_t funnel(uint32_t a, uint32_t b) { return b ^ (a << 7 | b >> 25); }
CASE uint16_t short_turn(uint16_t a, uint16_t b) { return b ^ __builtin_rotateleft16(a, 3); }
CASE uint32_t turning(uint32_t a, uint32_t b, int n) { return b ^ __builtin_rotateleft32(a, n); } // 0: not fused into `rotxor`: what would be its immediate is not a constant

short memory[2000];
struct record record;
struct packed packed __attribute__((aligned(2)));
volatile int seeds[] = {0, 1, -1, 127, -128, 32767, -32768, 0x12345678, -0x7654321};

int main(void) {
  for (volatile int *seed = seeds; seed < seeds + 9; seed++) {
    int x = *seed, y = seeds[7] ^ x, small = x % 1000, word = small;
    short *p = memory;
    char byte = x;
    *p = record.count = packed.count = p[1] = p[1500] = x;
    up(p), down((void *)p), commuted(p, seeds[1]), wrapped((void *)p), member(&record), distant(p);
    apart(p, p + 2), too_far(p), variable(p, small), wide(&word), narrow(&byte), device(p), relaxed(p);
    crooked(&packed), written(p, p + seeds[0]), called(p), branched(p, x == 1), tagged(p), elsewhere(p + 2, p);
    printf("%d ", old_value(p));
    printf("%d ", new_value(p));
    printf("%d %d %d %d %d %d %d %d\n", p[0], p[1], p[2], p[1500], record.count, packed.count, word, byte);
    printf("%d %u %d %u ", left(small, -77, 5), right(x, y, x), promoted(x, y, x), cut(x, y, x));
    printf("%d %d %llx\n", shared(small, 3, &word), minus(small, 9, 1), (long long)(whole(x, y, x) >> 32));
    printf("%x %x %x ", (unsigned)leftwards(x, y), (unsigned)rightwards(x, y * 3u), (unsigned)funnel(x, y));
    printf("%x %x\n", short_turn(x, y), (unsigned)turning(x, y, x));
  }
}
