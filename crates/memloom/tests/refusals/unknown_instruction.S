//! build: --policy=duplicate
//! link: subjects/hello.c -Wl,--undefined=unknown_instruction
//! error: memloom: error: cannot rewrite refusals/unknown_instruction.S, `unknown_instruction`+0x2: 0x00b5002b is not an instruction that memloom knows
#include "../programs/parts/macros.inc"

  function unknown_instruction
  lw a1, 0(a0)
  .insn s 0x2b, 0, a1, 0(a0)
  ret
  end unknown_instruction
