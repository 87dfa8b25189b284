/* Encoded memory. */

/* For policies. */

/* What memory holds for one word. */
typedef struct {
  ml_word first, second;
} ml_cells;

/* A codec defines both. `address` is the program's own for the word; under ML_BYTEWISE, for
   the part of it that is accessed. */
ml_cells ml_encode(ml_word value, uintptr_t address);
ml_word ml_decode(ml_cells cells, uintptr_t address);

/* For ml_decode to call on cells that are not a codeword. */
__attribute__((noreturn, cold)) void ml_fault(uintptr_t address) __asm__("__memloom_fault");

/* For ml_decode to call when it has worked out the value of damaged cells. It counts the repair,
   writes the word back unless that is read-only, and returns the value. */
__attribute__((cold)) ml_word ml_repair(uintptr_t address, ml_word value) __asm__("__memloom_repair");

/* State for a codec, which starts as the link's --seed. A policy may also have variables of its
   own. Sequences that change either run with interrupts masked. */
extern ml_word ml_state __asm__("__memloom_state");

/* Says that each byte of a cell depends only on the same byte of the value, in one way for all
   bytes and addresses. The build verifies it. Bytes and halfwords are then accessed directly. */
#define ML_BYTEWISE const int __memloom_bytewise = 1;

/* For programs. */

/* Keeps a static object in plain memory, for hardware that reads or writes it. It goes on the
   definition, and may be on declarations too. */
#define ML_PLAIN ML_PLAIN_NUMBERED_(__COUNTER__)
/* Each object gets its own section, because constants and variables cannot share one. */
#define ML_PLAIN_NUMBERED_(number) ML_PLAIN_NAMED_(number)
#ifdef __clang__
/* A second use names another section for the same object, and either will do. */
#define ML_PLAIN_NAMED_(name)                                                                      \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wsection\"")               \
  __attribute__((section(".memloom.plain." #name))) _Pragma("clang diagnostic pop")
#else
#define ML_PLAIN_NAMED_(name) __attribute__((section(".memloom.plain." #name)))
#endif

/* A program may define this to hear of a fault first. It runs with interrupts masked.
   If it returns, the fault is reported and the program ends with status 99. */
void ml_on_fault(uintptr_t address, uintptr_t pc);

/* How many repairs the codec has made since reset. */
size_t ml_repair_count(void);

/* Sets ml_state, say from a source of entropy. What memory already holds stays valid. */
void ml_seed(ml_word seed);

/* Whether an address is in encoded memory. */
int ml_is_protected(const volatile void *address);

/* The address that hardware must use: that of plain memory as it is, or of a first cell. */
uintptr_t ml_physical_address(const volatile void *address);

/* Copy from and to plain memory or a device, by words if the addresses and the size allow. */
void ml_copy_in(void *to, const volatile void *plain, size_t size);
void ml_copy_out(volatile void *plain, const void *from, size_t size);
