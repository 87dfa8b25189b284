# The assembler makes the line table, and the GNU one gives sizes as LEB128.
    .text
    .globl first, second, third
    .type first, @function
first:
    .cfi_startproc
    addi sp, sp, -16
    .cfi_def_cfa_offset 16
    sw ra, 12(sp)
    .cfi_offset ra, -4
    call second
    .rept 20
    xori a0, a0, 99
    .endr
    lw ra, 12(sp)
    .cfi_restore ra
    addi sp, sp, 16
    .cfi_def_cfa_offset 0
    ret
    .cfi_endproc
    .size first, . - first

    .type second, @function
second:
    xori a0, a0, 1
    xori a0, a0, 2
    ret
    .size second, . - second

    .type third, @function
third:
    xori a0, a0, 3
    tail first
    .size third, . - third

    .section .code_pointers, "a"
    .word first + 2, second + 4, .text + 4, third
