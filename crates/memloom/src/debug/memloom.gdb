# For a gdb that reaches its target through `memloom gdbserver`.

# The server stops the program with this signal at a load that finds damaged cells.
handle SIGBUS stop print nopass
set remotetimeout 30
# Under the interleaved layout, a board's memory map lacks the program's addresses.
set mem inaccessible-by-default off

define memloom
  help memloom
end
document memloom
Look at the cells behind encoded memory.
end
define-prefix memloom

define memloom cells
  eval "monitor memloom cells %lu %lu", (unsigned long) &($arg0), (unsigned long) sizeof($arg0)
end
document memloom cells
Show both cells of each word of a variable, and whether they are sound.
Usage: memloom cells VARIABLE
end

define memloom flip
  if $argc == 2
    memloom flip $arg0 $arg1 1
  else
    eval "monitor memloom flip %lu %lu %lu", (unsigned long) &($arg0), $arg1, $arg2
    maintenance flush dcache
  end
end
document memloom flip
Flip one stored bit of a variable, in its first cell or in its second.
Usage: memloom flip VARIABLE BIT [1|2]
end

define memloom raw
  monitor memloom raw $arg0
  maintenance flush dcache
end
document memloom raw
Read and write memory as the hardware has it, or through the codec again.
Usage: memloom raw on|off
end

# The file's sections are encoded already.
define hook-load
  monitor memloom raw on
end
define hookpost-load
  monitor memloom raw off
end
