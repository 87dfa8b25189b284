#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s:%d\n", __FILE__, __LINE__), exit(1)))

/* The same value, of which the optimiser knows nothing. */
#define OPAQUE(value) ({ __auto_type hidden = (value); __asm__ volatile("" : "+r"(hidden)); hidden; })

/* Where the debugger stops the program to look at its memory, or to change it. */
__attribute__((noinline, unused)) static void checkpoint(void) { __asm__ volatile("" : : : "memory"); }
