// The address decides, whoever makes the access and however the address reaches it.
//! build: $SWEEP => plain-object
//! build: $HOOKED
//! prepare: gcc $PORTABLE -c programs/parts/poke.c
//! link: poke.o programs/parts/poke_assembly.S
#include "parts/test.h"
#include <memloom.h>

struct uart { uint8_t data, interrupts, fifo, line, modem, status, lines, scratch; };
struct pair { uint32_t low, high; };
#define UART ((volatile struct uart *)0x10000000)
#define COMPARE ((volatile struct pair *)0x2004000)

void foreign_store(volatile void *, int), foreign_uart(void);
void assembly_store(volatile void *, int), assembly_uart(void);
unsigned foreign_load(volatile void *);

struct record { char name[7]; short half; int words[30]; };
volatile struct record shared = {"shared", -2, {1, 2, 3}};
ML_PLAIN struct record buffer = {"buffer"};
ML_PLAIN const int plain_constant = 55;
struct record ordinary = {"usual", 9, {[29] = 4}};
struct { int before; volatile short member; short after; } partly = {1, 2, 3};

NOINLINE void store(volatile void *to, int value) { *(volatile char *)to = value; }

NOINLINE void through_ordinary_pointer(struct record *record) {
  record->half -= 300, record->name[1]++, record->words[29] += record->name[2];
  memset(record->words + 3, 0x81, OPAQUE(41));
  memcpy(record->name + 3, "abc", OPAQUE(4));
  snprintf((char *)(record->words + 20), 16, "%s %d", record->name, record->half);
  SHOW(digest(record->words, sizeof record->words) + record->half + strlen(record->name));
}

int main(void) {
  UART->data = 'c';
  foreign_uart(), assembly_uart();
  __asm__ volatile("sb %0, 0(%1)" : : "r"('i'), "r"(UART));
  volatile char local[2] = {0};
  volatile void *targets[] = {&UART->data, &UART->scratch, shared.name, buffer.name, ordinary.name, local};
  void (*stores[])(volatile void *, int) = {store, foreign_store, assembly_store};
  for (int target = 0; target < 6; target++)
    for (int way = 0; way < 3; way++) {
      stores[way](OPAQUE(targets[target]), 'A' + way);
      CHECK(target == 0 || *(volatile char *)OPAQUE(targets[target]) == 'A' + way);
    }

  COMPARE->low = 0x12345678;
  CHECK(foreign_load(COMPARE) == 0x12345678);
  *OPAQUE(COMPARE) = (struct pair){0xaabbccdd, 0x7fffffff};
  struct pair read_back = *COMPARE;
  CHECK(read_back.low == 0xaabbccdd && read_back.high == 0x7fffffff);

  through_ordinary_pointer((struct record *)&shared), through_ordinary_pointer(&buffer);
  struct record copy = shared;
  shared = ordinary;
  *(volatile struct record *)OPAQUE(&ordinary) = copy;
  through_ordinary_pointer((struct record *)&shared), through_ordinary_pointer(&ordinary);
  partly.member += *OPAQUE(&plain_constant);
  SHOW(digest(OPAQUE(&partly), sizeof partly));
}
