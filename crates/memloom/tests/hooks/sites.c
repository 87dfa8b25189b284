#include "sites.h"

int plain;
volatile int device;
_Atomic int shared;

__attribute__((noinline)) static int get_device(void) { return device; }
static void put_device(void) { device = 2; }
static void put_shared(void) { shared = 3; }

int main(void) {
  put_plain(&plain);
  put_device();
  put_device();
  put_shared();
  return get_device() - 2;
}
