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

//! build: {-O0|-O2} -c -fno-caret-diagnostics -ferror-limit=0 --policy=csr-window --policy=windows/banks/integers.c
