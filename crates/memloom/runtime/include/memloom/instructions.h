/* Custom instructions for RISC-V. */

/* A trap handler in assembly starts with ML_TRAP_ENTRY, which emulates a custom instruction and
   goes on only for other traps. Behind a call of compiled code, ML_TRAP_RESTORE brings back mepc,
   mcause, mtval and mstatus; it changes ra, t0 and t1. In C they are texts, for inline assembly.
   Both are empty where nothing is emulated. */
#ifdef __ASSEMBLER__
#define __ML_ASSEMBLY(...) __VA_ARGS__
#else
#define __ML_ASSEMBLY(...) #__VA_ARGS__ "\n"
#endif
#define __ML_TRAP_ENTRY(store, load)                                                               \
  __ML_ASSEMBLY(.weak __memloom_assembly_trap_entry; .set __memloom_assembly_trap_entry, 1;        \
                addi sp, sp, -16; store t0, 0(sp); call t0, __memloom_filter_trap;                 \
                load t0, 0(sp); addi sp, sp, 16)
#ifndef __ML_EMULATED
#define ML_TRAP_ENTRY __ML_ASSEMBLY()
#define ML_TRAP_RESTORE __ML_ASSEMBLY()
#else
#define ML_TRAP_RESTORE __ML_ASSEMBLY(call __memloom_restore_trap_state)
#if __riscv_xlen == 64
#define ML_TRAP_ENTRY __ML_TRAP_ENTRY(sd, ld)
#else
#define ML_TRAP_ENTRY __ML_TRAP_ENTRY(sw, lw)
#endif
#endif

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
#if defined __ML_BUILTINS && !defined __ASSEMBLER__
#ifdef __cplusplus
#define __ML_BOOL bool
#else
#define __ML_BOOL _Bool
#endif
__ML_BUILTINS
#endif
