#include <memloom.h>
#include <string.h>
struct data { int a, b, list[8]; } memory, *kept;
#define WINDOW struct data *p ML_WINDOW("csr")
void outside(void *);
inline void only_inline(int *at) { *at = 0; }
__attribute__((weak)) void replaceable(int *at) { *at = 0; }
static int inner(int *list, int i) { return list[i]; }
static int outer(struct data *p, int i) { return inner(p->list, i); }
static int endless(int *at, int n) { return n ? endless(at, n - 1) * 3 + 1 : *at; }
int whole(WINDOW) { return p->a; }

int a_offset(WINDOW, int i) { return outer(p, i); }
void b_loop(WINDOW, int n) { for (int i = 0; i < n; i++) p->list[i] = 0; }
void c_long_loop(WINDOW) { for (int i = 0; i < 1000000; i++) p->list[i & 7] += i; }
void d_size(WINDOW, int n) { memset(p, 0, n); }
void e_behind(WINDOW) { ((short *)p)[128] = 0; }
void f_before(WINDOW) { ((char *)p)[-1] = 0; }
void g_across(WINDOW) { memset(&p->b, 0, 253); }
int h_uncertain(WINDOW, int c) { return (c ? p : &memory)->b; }
int i_either(WINDOW, struct data *q ML_WINDOW("bank"), int c) { return (c ? p : q)->b; }
void j_stored(WINDOW) { kept = p; }
int *k_returned(WINDOW) { return &p->b; }
int l_number(WINDOW) { return (uintptr_t)p & 3; }
void m_undefined(WINDOW) { outside(p); }
void n_inline(WINDOW) { only_inline(&p->a); }
void o_weak(WINDOW) { replaceable(&p->a); }
void p_pointer(WINDOW, void (*action)(void *)) { action(p); }
void q_assembly(WINDOW) { __asm__ volatile("" : "=m"(p->a)); }
int r_recursion(WINDOW, int n) { return endless(&p->a, n); }
void s_atomic(WINDOW) { __atomic_fetch_add(&p->a, 1, __ATOMIC_RELAXED); }
int t_part(WINDOW) { return whole((struct data *)&p->b); }
int u_other_bank(struct data *q ML_WINDOW("bank")) { return whole(q); }
int v_other_memory(WINDOW) { return whole(&memory); }
void x_load(void *from, int n) { ml_window_load("csr", from, n); }
static void y_second(WINDOW, int *other) { *other = p->a; }
void y_unmarked(WINDOW) { y_second(p, &p->b); }
void z_tagged(WINDOW) { *ML_TAGGED("mystore1", &p->a) = 1; }

//! build: {-O0|-O2} -fno-caret-diagnostics -ferror-limit=0 --policy=tagged-stores --policy=csr-window --policy=windows/banks/integers.c
//! error: refusals/window_accesses.c:8:45: error: the offset into the window `csr` is known only at run time
//! error:   in `inner`, which `outer` calls at refusals/window_accesses.c:9
//! error:   in `outer`, which `a_offset` calls at refusals/window_accesses.c:13
//! error: refusals/window_accesses.c:14:69: error: the offset into the window `csr` is known only at run time
//! error: refusals/window_accesses.c:15:77: error: the offset into the window `csr` is known only at run time
//! error:   inlining and unrolling stop where a function would pass 200000 instructions
//! error: refusals/window_accesses.c:16:30: error: the size of this access to the window `csr` is known only at run time
//! error: refusals/window_accesses.c:17:43: error: this access of 2 bytes at offset 256 is outside the window `csr`, which has 256 bytes
//! error: refusals/window_accesses.c:18:41: error: this access of 1 byte at offset -1 is outside the window `csr`, which has 256 bytes
//! error: refusals/window_accesses.c:19:25: error: this access of 253 bytes at offset 4 is outside the window `csr`, which has 256 bytes
//! error: refusals/window_accesses.c:20:60: error: this pointer may or may not be into the window `csr`
//! error: refusals/window_accesses.c:21:85: error: this pointer may be into the window `csr` or into the window `bank`
//! error: refusals/window_accesses.c:22:30: error: the pointer to the window `csr` escapes: it is stored in memory
//! error: refusals/window_accesses.c:23:27: error: the pointer to the window `csr` escapes: it is returned
//! error: refusals/window_accesses.c:24:31: error: the pointer to the window `csr` escapes: it is turned into a number
//! error: refusals/window_accesses.c:25:28: error: the pointer to the window `csr` escapes: it is passed to `outside`, which this file does not define
//! error: refusals/window_accesses.c:26:25: error: the pointer to the window `csr` escapes: it is passed to `only_inline`, which this file does not define
//! error: refusals/window_accesses.c:27:23: error: the pointer to the window `csr` escapes: it is passed to `replaceable`, which cannot be inlined
//! error: refusals/window_accesses.c:28:50: error: the pointer to the window `csr` escapes: it is passed in a call through a pointer
//! error: refusals/window_accesses.c:29:27: error: the pointer to the window `csr` escapes: it is given to inline assembly
//! error: refusals/window_accesses.c:10:49: error: the pointer to the window `csr` escapes: it is passed to `endless`, which cannot be inlined
//! error:   inlining stops after 256 recursive calls; a function whose parameter has ML_WINDOW may recurse freely
//! error:   in `endless`, which `endless` calls at refusals/window_accesses.c:10
//! error:   in `endless`, which `r_recursion` calls at refusals/window_accesses.c:30
//! error: refusals/window_accesses.c:31:25: error: an access to the window `csr` cannot be atomic
//! error: refusals/window_accesses.c:32:29: error: `whole` takes the whole of the window `csr`, but gets its offset 4
//! error: refusals/window_accesses.c:33:61: error: `whole` takes the window `csr`, but gets the window `bank`
//! error: refusals/window_accesses.c:34:37: error: `whole` takes the window `csr`, but gets a pointer to other memory
//! error: refusals/window_accesses.c:35:34: error: the size of this access to the window `csr` is known only at run time
//! error: refusals/window_accesses.c:37:27: error: the pointer to the window `csr` escapes: it is passed to `y_second`, which uses a window, but not by this parameter
//! error: refusals/window_accesses.c:38:26: error: the pointer to the window `csr` escapes: it gets a tag, but a tag is for an access to memory
