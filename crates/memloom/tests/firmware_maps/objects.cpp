// Virtual calls, static constructors and destructors, guards, templates, and each kind of `new`.
#include <stdint.h>
#include <stdio.h>

namespace std {
struct nothrow_t;
extern const nothrow_t nothrow;
} // namespace std
void *operator new(size_t, const std::nothrow_t &) noexcept;

struct Shape {
  virtual int area() const = 0;
  virtual ~Shape() { puts("shape gone"); }
};

template <int Side> struct Square : Shape {
  int area() const override { return Side * Side; }
};

struct Counter {
  int value;
  explicit Counter(int start) : value(start) { printf("counter %d\n", value); }
  ~Counter() { printf("counter %d gone\n", value); }
};

struct alignas(256) Page {
  char bytes[256];
};

struct Huge {
  char bytes[1 << 30];
};

Counter global(1);

static int next() {
  static Counter local(global.value + 9);
  return local.value++;
}

#ifdef REPLACES_DELETE
void operator delete(void *) noexcept { puts("own delete"); }
#endif

int main() {
  Shape *volatile shape = new Square<3>;
  next();
  printf("%d %d\n", shape->area(), next());
  delete shape;
  Page *volatile pages = new Page[2];
  Huge *volatile huge = new (std::nothrow) Huge;
  printf("%d %d\n", (int)((uintptr_t)pages % 256), huge == nullptr);
  delete[] pages;
}
