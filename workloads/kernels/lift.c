/* State machines: a lift's controller, with its state in globals, stepped once a tick. */
#include "kernel.h"

enum { FLOORS = 12 };
static enum { IDLE, STARTING, MOVING, BRAKING, OPENING, OPEN, CLOSING } state;
static struct {
  bool is_called;
  uint16_t waited;
} floors[FLOORS];
static int height, speed, direction = 1;
static uint8_t door, timer;
static bool is_blocked;
static uint32_t served, longest_wait, reversals, energy;

static bool is_wanted_beyond(int floor) {
  for (floor += direction; floor >= 0 && floor < FLOORS; floor += direction)
    if (floors[floor].is_called)
      return true;
  return false;
}

ROUTINE void sense(uint32_t inputs) {
  if (inputs % 16 == 0)
    floors[(inputs >> 8) % FLOORS].is_called = true;
  is_blocked = (inputs >> 20) % 32 == 0;
  for (int floor = 0; floor < FLOORS; floor++)
    floors[floor].waited += floors[floor].is_called;
}

ROUTINE void control(void) {
  int floor = height / 16;
  switch (state) {
  case IDLE:
    if (floors[floor].is_called)
      state = OPENING;
    else if (is_wanted_beyond(floor))
      state = STARTING;
    else
      direction = -direction, reversals++;
    break;
  case STARTING:
    energy += 5;
    if (++speed == 4)
      state = MOVING;
    break;
  case MOVING:
    energy += direction > 0 ? 3 : 1;
    height += direction * speed;
    if (height % 16 == 0 && (floors[height / 16].is_called || !is_wanted_beyond(height / 16)))
      state = BRAKING;
    break;
  case BRAKING:
    if (--speed == 0)
      state = OPENING;
    break;
  case OPENING:
    if (++door < 4)
      break;
    longest_wait = floors[floor].waited > longest_wait ? floors[floor].waited : longest_wait;
    floors[floor].is_called = false, floors[floor].waited = 0;
    served++, timer = 3, state = OPEN;
    break;
  case OPEN:
    if (!is_blocked && --timer == 0)
      state = CLOSING;
    break;
  case CLOSING:
    if (--door == 0)
      state = IDLE;
    else if (is_blocked)
      state = OPENING;
  }
}

int main(void) {
  for (int tick = 0; tick < 30000; tick++) {
    sense(random_number());
    control();
    CHECK(height >= 0 && height < 16 * FLOORS && (!door || !speed));
  }
  return report(served ^ longest_wait << 10 ^ reversals << 20 ^ energy);
}
