/* Code and data share one memory. */
ENTRY(Reset_Handler)
MEMORY { RAM : org = 0x80000000, len = 1M }
SECTIONS {
  .text : { *(.init) *(.text*) } >RAM
  .rodata : { *(.rodata*) } >RAM
  .data : { _sidata = .; _sdata = .; *(.data*) . = ALIGN(4); _edata = .; } >RAM
  .bss : { _sbss = .; __tls_base = .; . += 16; *(.sbss* .bss*) . = ALIGN(4); _ebss = .; } >RAM
  __heap_start = ALIGN(16) + 256;
  __heap_end = __heap_start + 4K;
  _estack = ORIGIN(RAM) + LENGTH(RAM);
}
