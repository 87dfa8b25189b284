/* Arrays: Dijkstra's shortest paths with a binary heap, and an insertion sort of the results. */
#include "kernel.h"

enum { PLACES = 150, ROADS = 6 };
struct road {
  uint16_t to, length;
};
struct entry {
  uint32_t distance, place;
};
static struct road roads[PLACES][ROADS];
static struct entry heap[PLACES * ROADS + 1];
static size_t heap_size;

static void push(struct entry new) {
  size_t at = heap_size++;
  for (; at && heap[(at - 1) / 2].distance > new.distance; at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = new;
}

static struct entry pop(void) {
  struct entry top = heap[0], last = heap[--heap_size];
  size_t at = 0;
  for (size_t child; (child = 2 * at + 1) < heap_size; at = child) {
    child += child + 1 < heap_size && heap[child + 1].distance < heap[child].distance;
    if (last.distance <= heap[child].distance)
      break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return top;
}

ROUTINE void find_distances(uint32_t *distances, uint32_t start) {
  for (int place = 0; place < PLACES; place++)
    distances[place] = UINT32_MAX;
  push((struct entry){distances[start] = 0, start});
  while (heap_size) {
    struct entry here = pop();
    if (here.distance > distances[here.place])
      continue;
    for (const struct road *road = roads[here.place]; road < roads[here.place] + ROADS; road++)
      if (here.distance + road->length < distances[road->to])
        push((struct entry){distances[road->to] = here.distance + road->length, road->to});
  }
}

ROUTINE void sort(uint32_t *numbers, size_t count) {
  for (size_t i = 1; i < count; i++) {
    uint32_t held = numbers[i];
    size_t at = i;
    for (; at && numbers[at - 1] > held; at--)
      numbers[at] = numbers[at - 1];
    numbers[at] = held;
  }
}

int main(void) {
  for (int place = 0; place < PLACES; place++)
    for (int i = 0; i < ROADS; i++)
      roads[place][i] = (struct road){(uint16_t)((i ? random_number() : place + 1u) % PLACES),
                                      (uint16_t)(1 + random_number() % 99)};
  uint32_t distances[PLACES], sum = 0;
  for (uint32_t start = 0; start < 30; start++) {
    find_distances(distances, start);
    sort(distances, PLACES);
    CHECK(distances[0] == 0 && distances[PLACES - 1] < UINT32_MAX);
    sum = 7 * sum + distances[PLACES / 2];
  }
  return report(sum);
}
