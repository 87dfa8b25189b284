/* Gathers the runtime into two sections. Woven code reaches the codec's tables and state by their
   offsets in the second, so that must be the same in every program. */
SECTIONS {
  .text.memloom.runtime : { *(.text.__memloom_reset) *(.text .text.*) }
  .memloom.plain.runtime : {
    *(.sdata .sdata.* .data .data.* .sbss .sbss.* .bss .bss.* COMMON)
    *(.srodata .srodata.* .rodata .rodata.*)
    . = ALIGN(16);
  }
  /DISCARD/ : { *(.eh_frame) }
}
