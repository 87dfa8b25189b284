/* What policies and programs can say to memloom. */
#ifndef MEMLOOM_H
#define MEMLOOM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For policies. */

/* One register wide. */
typedef uintptr_t ml_word;

/* What memory holds for one word. */
typedef struct {
  ml_word first, second;
} ml_cells;

/* A codec defines both. `address` is that of the word's first cell. */
ml_cells ml_encode(ml_word value, uintptr_t address);
ml_word ml_decode(ml_cells cells, uintptr_t address);

/* For ml_decode to call on cells that are not a codeword. */
__attribute__((noreturn, cold)) void ml_fault(uintptr_t address) __asm__("__memloom_fault");

/* Says that each byte of a cell depends only on the same byte of the value, in one way for all
   bytes and addresses. The build verifies it. Bytes and halfwords are then accessed directly. */
#define ML_BYTEWISE const int __memloom_bytewise = 1;

/* For programs. */

/* Keeps a static object in plain memory, for hardware that reads or writes it. */
#define ML_PLAIN ML_PLAIN_NUMBERED_(__COUNTER__)
/* Each object gets its own section, because constants and variables cannot share one. */
#define ML_PLAIN_NUMBERED_(number) ML_PLAIN_NAMED_(number)
#define ML_PLAIN_NAMED_(name) __attribute__((section(".memloom.plain." #name)))

/* A program may define this to hear of a fault first. It runs with interrupts masked, on a stack
   of its own. If it returns, the fault is reported and the program ends with status 99. */
void ml_on_fault(uintptr_t address, uintptr_t pc);

#ifdef __cplusplus
}
#endif

#endif
