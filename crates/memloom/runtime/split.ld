/* The second cells of the split layout. D spans the whole image, so that code and plain objects
   have room at D too: an ordinary store to a plain object then harms nothing. */
PHDRS {
  second PT_LOAD;
}

SECTIONS {
  __memloom_distance = ABSOLUTE(ALIGN(ABSOLUTE(__memloom_protected_end) - ABSOLUTE(__memloom_ram_start), 4096));
  __memloom_protected_start_negated = ABSOLUTE(0x100000000 - __memloom_protected_start);
  .memloom.second ABSOLUTE(__memloom_protected_start) + ABSOLUTE(__memloom_distance) : {
    BYTE(0)
    . += ABSOLUTE(__memloom_fill_start - __memloom_protected_start - 1);
  } :second
}

ASSERT(ABSOLUTE(__memloom_protected_end) + ABSOLUTE(__memloom_distance) <= __memloom_ram_end,
       "the second cells do not fit in the board's 128 MiB: lower __heap_size or __stack_size")
