//! build: --policy=duplicate
//! prepare: gcc -O2 -march=rv32imafc -DFOREIGN -c refusals/floating_point_object.c -o float.o
//! prepare: ar rcs libfloat.a float.o
//! link: libfloat.a
//! error: memloom: error: cannot rewrite libfloat.a(float.o), `scale`+0x0 (from floating_point_object.c): 0x611c is not an instruction of RV32IMAC, and other extensions are not supported yet
#ifdef FOREIGN
void scale(float *at) { *at *= *at; }
#else
void scale(float *);
int main(void) { scale(&(float){2}); }
#endif
