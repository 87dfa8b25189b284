/* QEMU's virt board, whose loader puts every section straight into RAM. A protected program
   adds split.ld.

   | runtime | code | plain data | constants, data, bss, heap, stack | ... | second cells |
                                 ^ protected from here                     ^ D further */
ENTRY(__memloom_reset)
__memloom_ram_start = 0x80000000;
/* The board's device tree takes the rest of its 128 MiB. */
__memloom_ram_end = 0x87e00000;
__heap_size = DEFINED(__heap_size) ? __heap_size : 8M;
__stack_size = DEFINED(__stack_size) ? __stack_size : 1M;

PHDRS {
  code PT_LOAD;
  data PT_LOAD;
  tls PT_TLS;
}

SECTIONS {
  . = __memloom_ram_start;
  .memloom.runtime : {
    __memloom_runtime_start = .;
    KEEP(*(.text.__memloom_reset .memloom.runtime.text.__memloom_reset))
    KEEP(*(.memloom.runtime.text.__memloom_encode .memloom.runtime.text.__memloom_decode))
    KEEP(*(.memloom.runtime.text.*__memloom_fault))
    *(.memloom.runtime.text*)
    __memloom_runtime_end = .;
  } :code
  .text : {
    KEEP(*(.text.init.enter))
    KEEP(*(SORT_BY_NAME(.init) SORT_BY_NAME(.init.*)))
    *(.text .text.* .gnu.linkonce.t.*)
    KEEP(*(.fini .fini.*))
  }
  PROVIDE(__text_end = .);
  PROVIDE(_etext = .);

  .memloom.plain : ALIGN(16) {
    *(.memloom.runtime.*)
    *(.memloom.plain .memloom.plain.*)
    BYTE(0)
  } :data

  .rodata : ALIGN(4096) {
    __memloom_protected_start = .;
    *(.rodata .rodata.* .srodata .srodata.* .rdata .gnu.linkonce.r.* .data.rel.ro .data.rel.ro.*)
    *(.gcc_except_table .gcc_except_table.*)
    . = ALIGN(8);
    PROVIDE_HIDDEN(__preinit_array_start = .);
    KEEP(*(.preinit_array))
    PROVIDE_HIDDEN(__preinit_array_end = .);
    PROVIDE_HIDDEN(__init_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)))
    KEEP(*(.init_array .ctors))
    PROVIDE_HIDDEN(__init_array_end = .);
    PROVIDE_HIDDEN(__fini_array_start = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
    KEEP(*(.fini_array .dtors))
    PROVIDE_HIDDEN(__fini_array_end = .);
  }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .got : { *(.got .got.*) }
  .data : {
    *(.data .data.* .gnu.linkonce.d.*)
    PROVIDE(__global_pointer$ = . + 0x800);
    *(.sdata .sdata.* .sdata2.* .gnu.linkonce.s.*)
  }
  .tdata : { *(.tdata .tdata.* .gnu.linkonce.td.*) } :data :tls
  .tbss : { *(.tbss .tbss.* .gnu.linkonce.tb.* .tcommon) } :data :tls
  .memloom.end : {
    BYTE(0)
    . = ALIGN(64);
    __memloom_fill_start = .;
  } :data

  /* Data is already in place, so all that the start-up code copies is the first thread's
     thread-local data, from its template. */
  __tls_align = MAX(ALIGNOF(.tdata), ALIGNOF(.tbss));
  __tdata_source = ADDR(.tdata);
  __tdata_size = SIZEOF(.tdata);
  __tbss_size = SIZEOF(.tbss);
  __tbss_offset = ALIGN(__tdata_size, ALIGNOF(.tbss));
  __tls_size = __tbss_offset + __tbss_size;
  .bss (NOLOAD) : {
    . = ALIGN(__tls_align);
    __tls_base = .;
    . += __tls_size;
    *(.sbss .sbss.* .gnu.linkonce.sb.* .bss .bss.* .gnu.linkonce.b.* COMMON)
    . = ALIGN(8);
    PROVIDE(__bss_end = .);
  }
  PROVIDE(__data_source = __tdata_source);
  PROVIDE(__data_start = __tls_base);
  PROVIDE(__data_size = __tdata_size);
  PROVIDE(__data_end = __tls_base + __tdata_size);
  PROVIDE(__bss_start = __tls_base + __tdata_size);
  PROVIDE(__bss_size = ABSOLUTE(ADDR(.bss) + SIZEOF(.bss)) - ABSOLUTE(__tls_base + __tdata_size));

  .heap (NOLOAD) : ALIGN(16) {
    PROVIDE(end = .);
    PROVIDE(_end = .);
    PROVIDE(__end = .);
    __heap_start = .;
    . += __heap_size;
    __heap_end = .;
  } :NONE
  .stack (NOLOAD) : ALIGN(16) {
    . += __stack_size;
    . = ALIGN(16);
    __stack = .;
    . += 16;
    __memloom_handler_stack = .;
    . += DEFINED(ml_on_fault) ? 16K : 0;
    __memloom_handler_stack_top = .;
    . = ALIGN(64);
    __memloom_protected_end = .;
  } :NONE

  /DISCARD/ : { *(.note .note.*) }
}

ASSERT(__memloom_protected_end <= __memloom_ram_end,
       "the program does not fit in the board's 128 MiB: lower __heap_size or __stack_size")
