/* The runtime is the code that is not woven. It runs with interrupts masked, on its own stack in
   plain memory, and reaches the program's memory only through __memloom_load and __memloom_store. */
#pragma once

#include <memloom.h>

/* The interrupted program. entry.S knows this layout. */
struct frame {
  ml_word registers[32];
  /* The instruction to perform. Its lowest bit says whether interrupts were enabled. */
  uintptr_t pc;
};
extern struct frame __memloom_frame;

/* A floating-point register's contents, in the format of an access of that many bytes. */
void __memloom_read_float(unsigned number, volatile void *to, unsigned bytes);
void __memloom_write_float(unsigned number, const volatile void *from, unsigned bytes);

/* At most a word. What is loaded is not sign-extended. */
ml_word __memloom_load(uintptr_t address, unsigned bytes);
void __memloom_store(uintptr_t address, unsigned bytes, ml_word value);

/* A semihosting call as the program makes it, and as the host receives it. */
ml_word __memloom_serve(ml_word operation, ml_word parameter);
ml_word __memloom_host(ml_word operation, const volatile void *parameter);

/* Where the access that is being performed stands in the program. */
uintptr_t __memloom_access_pc(void);

__attribute__((noreturn)) void __memloom_die(const char *message, int status);
