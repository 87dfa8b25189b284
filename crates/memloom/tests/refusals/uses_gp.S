//! build: --policy=duplicate
//! link: subjects/hello.c -Wl,--undefined=uses_gp
//! error: memloom: error: cannot rewrite …uses_gp…, `uses_gp`+0x2: `add gp, zero, a0` uses the register gp, which encoded memory needs
#include "../programs/parts/macros.inc"

  function uses_gp
  lw a0, 0(a0)
  mv gp, a0
  ret
  end uses_gp
