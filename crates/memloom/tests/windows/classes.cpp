// Methods, references, lambdas, iterators and exceptions.
#include <memloom.h>
#include <stdio.h>

template <typename Item, int length> struct Array {
  Item items[length];
  Item &operator[](int index) { return items[index]; }
  Item *begin() { return items; }
  Item *end() { return items + length; }
};

struct Counter {
  int count;
  explicit Counter(int start) : count(start) {}
  Counter &operator+=(int more) { return count += more, *this; }
};

struct Base { short low, high; };
struct State : Base {
  Counter calls{0};
  Array<int, 5> values;
  short &side(bool is_high) { return is_high ? high : low; }
  template <typename Action> void for_each(Action action) {
    for (int &value : values)
      action(value);
  }
};

struct Guard {
  State &state;
  ~Guard() { state.calls += 1; }
};

template <typename Item> const Item &larger(const Item &a, const Item &b) { return a < b ? b : a; }

template <int step> __attribute__((noinline)) int advance(State &state ML_WINDOW("bank"), int by) {
  Guard guard{state};
  state.side(by & 1) += step;
  state.for_each([&](int &value) { value += by + state.calls.count; });
#if __cpp_exceptions
  if (by == 3)
    throw by;
#endif
  return larger(state.values[0], state.values[4] - 20);
}

__attribute__((noinline)) int attempt(State &state ML_WINDOW("bank"), int by) {
#if __cpp_exceptions
  try {
    return advance<2>(state, by);
  } catch (int thrown) {
    state.calls = Counter(thrown + state.calls.count);
  }
#endif
  return advance<5>(state, by + 1);
}

int main(int count, char **) {
  static State state;
  state.values = {{1, 2, 3, 4, 30}};
  ml_window_load("bank", &state, sizeof state);
  for (int by = 0; by < 5 + count / 9; by++)
    printf("%d\n", attempt(state, by));
  ml_window_store("bank", &state, sizeof state);
  printf("%d %d %d %d\n", state.low, state.high, state.calls.count, state.values[3]);
}
