/* A script as a vendor ships it. It knows nothing of memloom. */
ENTRY(Reset_Handler)
_Min_Heap_Size = 0x200;
_Min_Stack_Size = 0x800;
MEMORY
{
  FLASH (rx)  : ORIGIN = 0x80000000, LENGTH = 256K
  RAM   (xrw) : ORIGIN = 0x80100000, LENGTH = 64K
  DMA   (rw)  : ORIGIN = 0x80200000, LENGTH = 4K
}
_estack = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS
{
  .init : { KEEP(*(.init)) } >FLASH
  .text : { . = ALIGN(4); *(.text) *(.text*) . = ALIGN(4); _etext = .; } >FLASH
  .rodata : { . = ALIGN(4); *(.rodata) *(.rodata*) *(.srodata*) *(.got) . = ALIGN(4); } >FLASH
  .preinit_array : { __preinit_array_start = .; KEEP(*(.preinit_array)) __preinit_array_end = .; } >FLASH
  .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; } >FLASH
  _sidata = LOADADDR(.data);
  .data : { . = ALIGN(4); _sdata = .; *(.data) *(.data*) __global_pointer$ = . + 0x800; *(.sdata*) . = ALIGN(4); _edata = .; } >RAM AT>FLASH
  .tbss : { __tls_base = .; *(.tbss*) } >RAM
  .bss : { _sbss = .; . += SIZEOF(.tbss); *(.sbss*) *(.bss*) *(COMMON) . = ALIGN(4); _ebss = .; } >RAM
  .dma (NOLOAD) : { *(.dma) } >DMA
  ._user_heap_stack (NOLOAD) : { . = ALIGN(8); __heap_start = .; . = . + _Min_Heap_Size; __heap_end = .; . = . + _Min_Stack_Size; } >RAM
}
