/* With ESCAPES, an ordinary access reaches a plain object of another file. */
extern volatile int device[2];
int values[2];

__attribute__((noinline)) void copy(int *to, const int *from) { to[0] = from[1]; }

int main(void) {
  device[1] = values[1] = 5;
#ifdef ESCAPES
  copy((int *)device, (const int *)device);
#else
  copy(values, values);
  device[0] = values[0];
#endif
  return device[0] != 5;
}
