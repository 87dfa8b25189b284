/* What the policy model.c offers to the programs that it watches. */
#pragma once
#include <memloom.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ARENA_BYTES = 1024 };
/* Its accesses are counted, byte by byte. */
extern uint8_t arena[ARENA_BYTES] __attribute__((aligned(64)));

/* Since the last call, the arena must have had exactly these accesses, such as "r0+8 w16+4": a load
   of 8 bytes at offset 0, and a store of 4 at 16. The model must also equal the arena. */
void expect(const char *accesses, int line);
/* The flags that every access to the arena has had, before the last `expect`. */
int common_flags(void);
/* For bytes that code generation or a library writes. */
void forget(const void *start, size_t size);
void fail(const char *what, int line);

#ifdef __cplusplus
}
#endif

#define AT(type, offset) (*(type *)(arena + (offset)))
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define EXPECT(accesses) expect(accesses, __LINE__)
/* The optimiser cannot see what it is, nor drop what made it. */
#define OPAQUE(value) ({ __auto_type opaque = (value); __asm__ volatile("" : "+r"(opaque)); opaque; })
#define USE(value) (void)OPAQUE(value)
#define KEEP(object) __asm__ volatile("" : : "r"(&(object)) : "memory")
