void foreign_store(volatile unsigned char *to, int value) { *to = value; }
unsigned foreign_load(volatile unsigned *from) { return *from; }
void foreign_uart(void) { *(volatile char *)0x10000000 = 'g'; }
