//! build: --policy=duplicate --target=x86_64-linux-gnu
//! error: memloom: error: encoded memory does not support x86_64-linux-gnu yet, only riscv32-unknown-elf and riscv64-unknown-elf
int main(void) {}
