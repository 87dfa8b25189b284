// The standard library's containers and algorithms.
#include <algorithm>
#include <array>
#include <cstdio>
#include <memloom.h>
#include <numeric>
#include <span>

struct State { std::array<int, 6> values; };

__attribute__((noinline)) long shuffle(State *p ML_WINDOW("bank"), const State &other, int wanted) {
  std::reverse(p->values.begin(), p->values.end());
  for (int &value : std::span(p->values).subspan(2))
    value += wanted;
  *std::max_element(p->values.begin(), p->values.end()) -= 4;
  long found = std::find(p->values.begin(), p->values.end(), wanted) - p->values.begin();
  return found + 10 * std::accumulate(p->values.begin(), p->values.end(), p->values == other.values ? 1 : 0);
}

int main() {
  State state{{1, 2, 3, 4, 5, 6}}, other{{2, 5, 4, 3, 2, 1}};
  ml_window_load("bank", &state, sizeof state);
  for (int wanted = 0; wanted < 8; wanted++)
    std::printf("%ld\n", shuffle(&state, other, wanted));
}
