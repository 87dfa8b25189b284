/* Prints the result of each semihosting call and of each kind of trap. Its command line names a
   file that it may create. */

__asm__(".globl _start\n_start: li sp, 0x80100000\n j main");

static long host(long number, const void *parameter) {
  register long a0 __asm__("a0") = number;
  register const void *a1 __asm__("a1") = parameter;
  __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                   "slli zero, zero, 31\nebreak\nsrai zero, zero, 7\n.option pop"
                   : "+r"(a0) : "r"(a1) : "memory");
  return a0;
}
#define CALL(number, ...) host(number, (long[]){__VA_ARGS__})

static long out;

static long length(const char *text) {
  long count = 0;
  while (text[count]) count++;
  return count;
}

static long show(const char *name, unsigned long value) {
  enum { COUNT = 2 * sizeof value };
  static char digits[COUNT + 2] = {[0] = ' ', [COUNT + 1] = '\n'};
  for (int i = 0; i < COUNT; i++) digits[COUNT - i] = "0123456789abcdef"[value >> 4 * i & 15];
  CALL(5, out, (long)name, length(name));
  CALL(5, out, (long)digits, sizeof digits);
  return value;
}

static long open(const char *name, long mode) { return CALL(1, (long)name, mode, length(name)); }

static void show_read(long handle, long count) {
  unsigned long words[4] = {0};
  show("left unread", CALL(6, handle, (long)words, count));
  show("read", words[0]);
  show("read", words[1]);
}

#define CSR(name) ({ long value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })

extern const char first_trap[];

__attribute__((interrupt, aligned(4))) static void handler(void) {
  show("mcause", CSR(mcause));
  show("mtval", CSR(mtval));
  show("mstatus", CSR(mstatus) & 0x1888);
  show("mepc", CSR(mepc) - (long)first_trap);
  __asm__ volatile("csrw mepc, %0" : : "r"(CSR(mepc) + 4));
}

int main(void) {
  static char name[200], other[200];
  out = open(":tt", 4);
  CALL(5, open(":tt", 8), (long)"to stderr\n", 10);
  show_read(open(":tt", 0), 8);

  long features = show("features", open(":semihosting-features", 0));
  show("length", CALL(0x0c, features));
  show("seek", CALL(0x0a, features, 2));
  show_read(features, 8);
  show("close", CALL(2, features));
  show("close again", CALL(2, features));
  show("errno", host(0x13, 0));

  show("command line without room", CALL(0x15, (long)name, 3));
  long block[] = {(long)name, sizeof name};
  show("command line", host(0x15, block));
  show("its length", block[1]);
  CALL(0x15, (long)other, sizeof other);
  other[block[1]] = '2';

  show("absent file", open(name, 0));
  show("errno", host(0x13, 0));
  show("bad mode", open(name, 12));
  long file = show("created", open(name, 6));
  show("left unwritten", CALL(5, file, (long)"abcdefg", 7));
  show("is a terminal", CALL(9, file));
  show("seek", CALL(0x0a, file, 2));
  show_read(file, 8);
  CALL(2, file);
  show("rename", CALL(0x0f, (long)name, length(name), (long)other, length(other)));
  file = open(other, 0);
  show("length", CALL(0x0c, file));
  show("left unwritten, read-only", CALL(5, file, (long)"xy", 2));
  show("length after truncation", CALL(0x0c, open(other, 4)));
  show("remove", CALL(0x0e, (long)other, length(other)));
  show("remove again", CALL(0x0e, (long)other, length(other)));
  show("is an error", CALL(8, -1));
  show("is no error", CALL(8, -1ul >> 1));
  show("tick frequency", host(0x31, 0));
  show("time is after 2020", host(0x11, 0) > 1577836800);

  __asm__ volatile("csrw mtvec, %0\n csrsi mstatus, 8\n .option push\n .option norvc\n"
                   "first_trap: ecall\n ebreak\n unimp\n .word 0xffffffff\n"
                   "lw zero, 4(zero)\n sw zero, 8(zero)\n lr.w zero, (%1)\n .option pop"
                   : : "r"(handler), "r"(0x80100002ul) : "memory");
  show("mstatus", CSR(mstatus) & 0x1888);
  /* Only on RV64 does the plain exit take a status. */
  CALL(sizeof(long) == 8 ? 0x18 : 0x20, 0x20026, 42);
}
