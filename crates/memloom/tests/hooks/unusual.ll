; Accesses that only other front ends, or the vectoriser, make. unusual.c calls them.

define void @odd_sizes(ptr %to, ptr %from) {
  %three = load i24, ptr %from, align 1
  store i24 %three, ptr %to, align 1
  %at = getelementptr i8, ptr %to, i32 8
  %wide = zext i24 %three to i117
  %high = shl i117 %wide, 90
  store i117 %high, ptr %at, align 1
  %flag = getelementptr i8, ptr %to, i32 24
  store i1 true, ptr %flag
  ret void
}

define void @aggregate(ptr %to, ptr %from) {
  %value = load volatile { i8, i32, [2 x i16], <3 x i8> }, ptr %from
  store { i8, i32, [2 x i16], <3 x i8> } %value, ptr %to
  ret void
}

define void @long_array(ptr %to, ptr %from) {
  %value = load volatile [35 x i16], ptr %from
  store [35 x i16] %value, ptr %to
  ret void
}

define void @undefined(ptr %to) {
  store <2 x i32> <i32 7, i32 poison>, ptr %to, align 4
  ret void
}

define void @masked(ptr %to, ptr %from, i32 %bits) {
  %low = trunc i32 %bits to i4
  %mask = bitcast i4 %low to <4 x i1>
  %value = call <4 x i32> @llvm.masked.load(ptr align 4 %from, <4 x i1> %mask, <4 x i32> poison)
  call void @llvm.masked.store(<4 x i32> %value, ptr align 4 %to, <4 x i1> %mask)
  ret void
}

define void @scattered(ptr %to, ptr %from, i32 %bits) {
  %low = trunc i32 %bits to i4
  %mask = bitcast i4 %low to <4 x i1>
  %sources = getelementptr i16, ptr %from, <4 x i32> <i32 9, i32 0, i32 9, i32 4>
  %targets = getelementptr i16, ptr %to, <4 x i32> <i32 1, i32 3, i32 5, i32 1>
  %value = call <4 x i16> @llvm.masked.gather(<4 x ptr> align 2 %sources, <4 x i1> %mask, <4 x i16> poison)
  call void @llvm.masked.scatter(<4 x i16> %value, <4 x ptr> align 2 %targets, <4 x i1> %mask)
  ret void
}

define void @packed(ptr %to, ptr %from, i32 %bits) {
  %low = trunc i32 %bits to i4
  %mask = bitcast i4 %low to <4 x i1>
  %value = call <4 x i32> @llvm.masked.expandload(ptr align 4 %from, <4 x i1> %mask, <4 x i32> poison)
  call void @llvm.masked.compressstore(<4 x i32> %value, ptr align 4 %to, <4 x i1> %mask)
  ret void
}

define void @predicated(ptr %to, ptr %from, i32 %count) {
  %value = call <4 x i32> @llvm.vp.load(ptr align 4 %from, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  call void @llvm.vp.store(<4 x i32> %value, ptr align 4 %to, <4 x i1> <i1 1, i1 0, i1 1, i1 1>, i32 %count)
  ret void
}

define void @pattern(ptr %to, i32 %count) {
  call void @llvm.experimental.memset.pattern(ptr align 4 %to, i32 305419896, i32 %count, i1 false)
  ret void
}

define void @inline_ranges(ptr %to, ptr %from) {
  call void @llvm.memcpy.inline(ptr %to, ptr %from, i32 11, i1 false)
  %at = getelementptr i8, ptr %to, i32 16
  call void @llvm.memset.inline(ptr %at, i8 9, i32 5, i1 true)
  ret void
}

define ptr @relative(ptr %table, i32 %offset) {
  %target = call ptr @llvm.load.relative(ptr %table, i32 %offset)
  ret ptr %target
}

define void @wrapping(ptr %object) {
  atomicrmw uinc_wrap ptr %object, i32 3 seq_cst
  atomicrmw usub_sat ptr %object, i32 9 seq_cst
  ret void
}

define void @by_value(ptr %to, ptr %from) {
  call void @take_by_value(ptr %to, ptr byval([10 x i32]) align 4 %from)
  ret void
}

define void @take_by_value(ptr %to, ptr byval([10 x i32]) align 4 %copy) noinline {
  %at = getelementptr i32, ptr %copy, i32 9
  %last = load volatile i32, ptr %at
  store i32 %last, ptr %to
  ret void
}
