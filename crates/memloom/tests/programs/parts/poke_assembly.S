#include "macros.inc"

  function assembly_store
  sb a1, 0(a0)
  ret
  end assembly_store

  function assembly_uart
  li a0, 0x10000000
  li a1, 's'
  sb a1, 0(a0)
  ret
  end assembly_uart
