; Gathers and strides with a count of lanes. strides.c calls them.

define void @gathered(ptr %to, ptr %from, i32 %count) "target-features"="+v" {
  %sources = getelementptr i32, ptr %from, <4 x i32> <i32 7, i32 0, i32 2, i32 4>
  %targets = getelementptr i32, ptr %to, <4 x i32> <i32 5, i32 3, i32 1, i32 0>
  %value = call <4 x i32> @llvm.vp.gather(<4 x ptr> align 4 %sources, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  call void @llvm.vp.scatter(<4 x i32> %value, <4 x ptr> align 4 %targets, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  ret void
}

define void @strided(ptr %to, ptr %from, i32 %count) "target-features"="+v" {
  %value = call <4 x i32> @llvm.experimental.vp.strided.load(ptr align 4 %from, i32 -12, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  call void @llvm.experimental.vp.strided.store(<4 x i32> %value, ptr align 4 %to, i32 8, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  ret void
}
