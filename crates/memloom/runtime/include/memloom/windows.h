/* Register windows: the memory behind a pointer parameter lies in a bank of registers. */

/* In a policy. A bank has `count` registers of `bytes` bytes each. */

/* In CSRs from `first` on. A register that is wider than a CSR takes two, its low half first. */
#define ML_BANK_OF_CSRS(name, count, bytes, first)                                                 \
  __ML_DECLARE("bank of CSRs", name, __ML_NUMBER(bytes), __ML_NUMBER(count), __ML_NUMBER(first))

/* Behind the custom instructions `ml_word read(int number)` and `void write(ml_word, int number)`.
   An 8-byte register on RV32 needs a second such pair, for its high half. */
#define ML_BANK_OF_INSTRUCTIONS(name, count, bytes, ...)                                           \
  __ML_DECLARE("bank of instructions", name, __ML_NUMBER(bytes), __ML_NUMBER(count), #__VA_ARGS__)

/* In callee-saved integer or floating-point registers, such as "s2", "s3". */
#define ML_BANK_OF_REGISTERS(name, bytes, ...)                                                     \
  __ML_DECLARE("bank of registers", name, __ML_NUMBER(bytes), __ML_NUMBER(__ML_SAVED_FLOAT_BYTES), \
               __VA_ARGS__)

#if defined __riscv_float_abi_soft
#define __ML_SAVED_FLOAT_BYTES 0
#elif defined __riscv_float_abi_single
#define __ML_SAVED_FLOAT_BYTES 4
#else
#define __ML_SAVED_FLOAT_BYTES 8
#endif

/* In a program. ML_WINDOW follows a pointer parameter. ml_window_load copies a constant number of
   bytes from memory to the start of a bank, and ml_window_store copies them back. In the plain build
   the parameter is an ordinary pointer, so there is nothing to copy. */
#if defined __ML_POLICY
#define __ML_NO_WINDOWS _Pragma("GCC error \"a policy's own code cannot use a window\"")
#define ML_WINDOW(bank) __ML_NO_WINDOWS
#define ml_window_load(bank, memory, size) __ML_NO_WINDOWS
#define ml_window_store(bank, memory, size) __ML_NO_WINDOWS
#elif defined __ML_WINDOWS
__attribute__((__nothrow__)) void *__ml_window_to_load(const char *bank);
__attribute__((__nothrow__)) void *__ml_window_to_store(const char *bank);
#define ML_WINDOW(bank) __attribute__((__annotate__("memloom.window=" bank)))
#define ml_window_load(bank, memory, size)                                                         \
  ((void)__builtin_memmove(__ml_window_to_load("" bank), memory, size))
#define ml_window_store(bank, memory, size)                                                        \
  ((void)__builtin_memmove(memory, __ml_window_to_store("" bank), size))
#else
#define ML_WINDOW(bank)
#define ml_window_load(bank, memory, size) ((void)(memory), (void)(size))
#define ml_window_store(bank, memory, size) ((void)(memory), (void)(size))
#endif
