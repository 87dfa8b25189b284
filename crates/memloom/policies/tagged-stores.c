/* Two word stores that differ only in their encoding. An access with the tag `mystore1` or `mystore2`
   becomes the instruction of that name. */
#include <memloom.h>

static void mystore1(uint32_t *at, uint32_t value) { *at = value; }
ML_INSTRUCTION(mystore1, ML_S(0x2b, 0));

static void mystore2(uint32_t *at, uint32_t value) { *at = value; }
ML_INSTRUCTION(mystore2, ML_S(0x2b, 1));
