/* The accesses of NEON and SVE. */
#include "model.h"
#include <arm_neon.h>
#include <arm_sve.h>
#include <stdio.h>

int main(void) {
  for (int index = 0; index < 1024; index++)
    arena[index] = index * 37 + index / 256;
  EXPECT("w0+1024");
  vst2q_u16(&AT(uint16_t, 0), vld1q_u16_x2(&AT(uint16_t, 64))), EXPECT("r64+32 w0+32");
  vst1_u8_x3(arena, vld3_u8(arena + 129)), EXPECT("r129+24 w0+24");
  vst4q_f32(&AT(float, 0), vld4q_dup_f32(&AT(float, 200))), EXPECT("r200+16 w0+64");
  uint32x4x3_t three = vld3q_lane_u32(&AT(uint32_t, 100), vld3q_u32(&AT(uint32_t, 300)), 2);
  vst3q_lane_u32(&AT(uint32_t, 0), three, 2), vst1q_u32_x3(&AT(uint32_t, 16), three);
  EXPECT("r100+12 r300+48 w0+12 w16+48");

  svbool_t first = svwhilelt_b32(0, OPAQUE(3));
  svst1(first, &AT(uint32_t, 0), svld1(first, &AT(uint32_t, 512))), EXPECT("r512+12 w0+12");
  svuint32x2_t pair = svld2(first, &AT(uint32_t, 600));
  svst2(first, &AT(uint32_t, 0), pair), EXPECT("r600+24 w0+24");
  svstnt1(first, &AT(uint32_t, 0), svldnt1(first, &AT(uint32_t, 700))), EXPECT("r700+12 w0+12");
  AT(svuint8_t, 0) = svadd_x(svptrue_b8(), AT(svuint8_t, 512), 1);
  char whole[32];
  snprintf(whole, sizeof whole, "r512+%d w0+%d", (int)svcntb(), (int)svcntb());
  EXPECT(whole);
}
