#include "macros.inc"

/* Takes a pointer in t1 and its link in t0, returns in t2, and keeps every other register. */
  function own_convention
  lw t2, 0(t1)
  sb t2, 5(t1)
  lh t2, 4(t1)
  jr t0
  end own_convention

/* Is called in the usual way, but keeps every register except a0. */
  function keeps_temporaries
  lw a0, 0(a0)
  ret
  end keeps_temporaries
