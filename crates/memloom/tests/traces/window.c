/* Records 2 and 4. With an argument it goes on from 6, and ends without stopping. */
#include <memloom.h>
#include <unistd.h>

const char ml_trace_file[] = "chosen name";
volatile int cell;

static void count(int number) { cell = number; }

int main(int arguments, char **) {
  count(1);
  ml_trace_start();
  count(2);
  ml_trace_stop();
  count(3);
  ml_trace_start();
  count(4);
  ml_trace_stop();
  count(5);
  if (arguments > 1) {
    ml_trace_start();
    for (int number = 6; number < 10000; number++)
      count(number);
  }
  _exit(0);
}
