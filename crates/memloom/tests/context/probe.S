/* Code that takes no part. The link wraps memcpy and __multf3 in it. */
#define FUNCTION(name) .globl name; .type name, %function; name:

#if defined __riscv
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
#define NOTE lla t1, seen; STORE REGISTER, (t1)
#define JUMP(name) tail name
FUNCTION(call_from_outside)
  addi sp, sp, -16
  STORE ra, 0(sp)
  STORE REGISTER, 8(sp)
  li REGISTER, 12345
  li t2, 12345
#ifndef __riscv_e
  li t6, 12345
#endif
  mv t0, a0
  jalr a0
  mv a0, REGISTER
  LOAD ra, 0(sp)
  LOAD REGISTER, 8(sp)
  addi sp, sp, 16
  ret
#elif defined __x86_64__
#define NOTE movq %REGISTER, seen(%rip)
#define JUMP(name) jmp name@PLT
FUNCTION(call_from_outside)
  pushq %REGISTER
  movq $12345, %REGISTER
  movq $12345, %r11
  movq %rdi, %r10
  call *%r10
  movq %REGISTER, %rax
  popq %REGISTER
  ret
#else
#define NOTE adrp x16, seen; str REGISTER, [x16, :lo12:seen]
#define JUMP(name) b name
FUNCTION(call_from_outside)
  stp x30, REGISTER, [sp, -16]!
  mov x14, 12345
  mov x13, x0
  mov REGISTER, 12345
  blr x0
  mov x0, REGISTER
  ldp x30, REGISTER, [sp], 16
  ret
#endif

FUNCTION(probe)
FUNCTION(probe_variadic)
  NOTE
  ret

FUNCTION(__wrap_memcpy)
  NOTE
  JUMP(__real_memcpy)

FUNCTION(__wrap___multf3)
  NOTE
  JUMP(__real___multf3)

  .bss
  .globl seen
  .p2align 3
seen:
  .zero 8
  .section .note.GNU-stack, "", %progbits
