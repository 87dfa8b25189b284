// With definition.c: tags in C++, and on a variable of another file.
#include <memloom.h>

extern "C" int shared;
ML_TAG_EXTERN("shared", shared);

template <typename T> struct Box {
  T content ML_TAG("content");
  __attribute__((noinline)) void put(T value) { content = value; }
};

extern "C" __attribute__((noinline)) int from_cplusplus(const int (&array)[2]) {
  Box<int> box;
  box.put(ML_TAGGED("element", array)[1]);
  return box.content + shared;
}
