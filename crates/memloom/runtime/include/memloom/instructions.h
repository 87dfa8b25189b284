/* Custom instructions for RISC-V. */

#ifdef __ASSEMBLER__
/* A trap handler in assembly starts with ML_TRAP_ENTRY, which emulates a custom instruction and
   goes on only for other traps. Behind a call of compiled code, ML_TRAP_RESTORE brings back mepc,
   mcause, mtval and mstatus; it changes ra, t0 and t1. Both are empty where nothing is emulated. */
  .macro ML_TRAP_ENTRY
#ifdef __ML_EMULATED
  .weak __memloom_assembly_trap_entry
  .set __memloom_assembly_trap_entry, 1
  addi sp, sp, -16
#if __riscv_xlen == 64
  sd t0, 0(sp)
  call t0, __memloom_filter_trap
  ld t0, 0(sp)
#else
  sw t0, 0(sp)
  call t0, __memloom_filter_trap
  lw t0, 0(sp)
#endif
  addi sp, sp, 16
#endif
  .endm

  .macro ML_TRAP_RESTORE
#ifdef __ML_EMULATED
  call __memloom_restore_trap_state
#endif
  .endm
#else

/* Declares an instruction that means what the function does. Its parameters are rs1, rs2, rs3 and
   then the immediates, and its result is rd. A pointer in rs1 takes a 12-bit immediate as its offset.
   The encoding is one of the forms below, or text in the notation of riscv-opcodes. */
#define ML_INSTRUCTION(function, ...)                                                              \
  __ML_DECLARE("instruction", #function, (const void *)function, __VA_ARGS__)

#define ML_R(opcode, funct3, funct7)                                                               \
  "rd rs1 rs2 6..0=% 14..12=% 31..25=%", __ML_NUMBER(opcode), __ML_NUMBER(funct3), __ML_NUMBER(funct7)
#define ML_R4(opcode, funct3, funct2)                                                              \
  "rd rs1 rs2 rs3 6..0=% 14..12=% 26..25=%", __ML_NUMBER(opcode), __ML_NUMBER(funct3),             \
      __ML_NUMBER(funct2)
#define ML_I(opcode, funct3) "rd rs1 imm12 6..0=% 14..12=%", __ML_NUMBER(opcode), __ML_NUMBER(funct3)
#define ML_S(opcode, funct3)                                                                       \
  "imm12hi rs1 rs2 imm12lo 6..0=% 14..12=%", __ML_NUMBER(opcode), __ML_NUMBER(funct3)
#define ML_U(opcode) "rd imm20 6..0=%", __ML_NUMBER(opcode)

/* The instruction then comes only from its builtin, or from a tag. */
#define ML_NEVER_FUSE(function) __ML_DECLARE("never fuse", #function)

/* The driver lists here a prototype of __builtin_ml_NAME for each instruction of the build. */
#ifdef __ML_BUILTINS
#ifdef __cplusplus
#define __ML_BOOL bool
#else
#define __ML_BOOL _Bool
#endif
__ML_BUILTINS
#endif
#endif
