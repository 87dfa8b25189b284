//! build: --policy=duplicate
//! link: subjects/hello.c -Wl,--undefined=computed_jump
//! error: memloom: error: cannot rewrite …computed_jump…, `computed_jump`+0xc: `jalr zero, 0(a2)` jumps to an address that is computed from the sizes of instructions
#include "../programs/parts/macros.inc"

  function computed_jump
  lla a2, 1f
  slli a0, a0, 3
  add a2, a2, a0
  jr a2
1:
  lw a0, 0(a1)
  ret
  end computed_jump
