/* Under frame.c. */
#include "check.h"

static uintptr_t received(void) { return ml_context(); }
static void *volatile frame;
APART uintptr_t last_call(void) { return frame = __builtin_frame_address(0), other(); }

int main(void) {
  EQUAL(received(), (uintptr_t)__builtin_frame_address(0));
  uintptr_t link = last_call();
  EQUAL(link, (uintptr_t)frame);
  puts("done");
}
