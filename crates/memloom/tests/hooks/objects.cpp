/* C++: members, virtual calls, templates, and on Linux exceptions. */
#include "model.h"

void *operator new(size_t, void *place) noexcept { return place; }

struct Shape {
  virtual uint32_t area() const = 0;
};

struct Square : Shape {
  uint32_t side;
  explicit Square(uint32_t side) : side(side) {}
  uint32_t area() const override { return side * side; }
};

template <typename Item, int count> struct Array {
  Item items[count];
};

struct Counted {
  ~Counted() { ++AT(volatile uint16_t, 200); }
};

[[gnu::noinline]] static void leave(Array<uint64_t, 5> copy) {
  Counted counted;
  KEEP(copy);
#if __cpp_exceptions
  throw 1;
#endif
}

int main() {
  Shape *shape = OPAQUE(new (arena) Square(7));
  KEEP(*shape);
#if __OPTIMIZE__
  EXPECT(sizeof shape == 8 ? "w0+12" : "w0+8");
  CHECK(shape->area() == 49), EXPECT(sizeof shape == 8 ? "r0+12" : "r0+8");
#else
  EXPECT(sizeof shape == 8 ? "w0+8 w0+12" : "w0+4 w0+8");
  CHECK(shape->area() == 49), EXPECT(sizeof shape == 8 ? "r0+12 r8+4" : "r0+8 r4+4");
#endif
  using Five = Array<uint64_t, 5>;
  AT(Five, 64) = Five{{1, 2, 3, 4, OPAQUE(5u)}}, EXPECT("w64+40");
#if __cpp_exceptions
  try {
    leave(AT(Five, 64));
    CHECK(false);
  } catch (int) {
  }
#else
  leave(AT(Five, 64));
#endif
  EXPECT("r64+40 r200+2 w200+2");
}
