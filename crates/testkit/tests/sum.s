# Adds `term` to a0 five times, and exits with the sum. It needs no library and no memloom.

        .text
        .globl  _start
_start:
        li      a0, 0
        li      t0, 5
        la      t1, term
add_term:
        lw      t2, 0(t1)
        add     a0, a0, t2
        addi    t0, t0, -1
        bnez    t0, add_term

        la      a1, exit_block
        sw      a0, 4(a1)
        li      a0, 0x20                # SYS_EXIT_EXTENDED
        slli    zero, zero, 0x1f
        ebreak
        srai    zero, zero, 7
unreached:
        j       unreached

        .data
term:
        .word   1
        .size   term, 4
exit_block:
        .word   0x20026, 0              # ADP_Stopped_ApplicationExit, and the status
buffer:
        .zero   3000
