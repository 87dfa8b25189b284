; Few machines can run these, and none has to. A gather whose result is unused goes once it has its
; hooks, and those of the scatter run before it: lanes.c ends the program at the last.

@numbers = external global [64 x i32]

define i32 @main() {
  %base = getelementptr i32, ptr @numbers, i32 32
  call <8 x i32> @llvm.x86.avx512.mask.gather.qpi.512(<8 x i32> zeroinitializer, ptr %base,
    <8 x i64> <i64 1, i64 2, i64 -3, i64 4, i64 5, i64 6, i64 7, i64 0>,
    <8 x i1> <i1 0, i1 1, i1 1, i1 0, i1 0, i1 0, i1 0, i1 1>, i32 8)
  call <2 x i64> @llvm.x86.avx512.mask.gather3siv2.di(<2 x i64> zeroinitializer, ptr %base,
    <4 x i32> <i32 -2, i32 6, i32 8, i32 10>, <2 x i1> splat (i1 1), i32 4)
  call void @scatter(ptr %base)
  ret i32 1
}

define void @scatter(ptr %base) noinline "target-features"="+avx512f,+avx512vl" {
  call void @llvm.x86.avx512.mask.scatterdiv4.si(ptr %base, <2 x i1> splat (i1 1),
    <2 x i64> <i64 -1, i64 3>, <4 x i32> <i32 7, i32 99, i32 8, i32 9>, i32 4)
  ret void
}
