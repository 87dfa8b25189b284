//! build: -O2 --policy=duplicate
//! error: memloom: error: cannot rewrite …, `main`+0x0 (from gp_in_inline_assembly.c): `addi gp, zero, 0` uses the register gp, which encoded memory needs
int main(void) { __asm__ volatile("li gp, 0"); }
