; Tags and other metadata in IR. `main` returns 0 if all is right.

@cell = global [8 x i32] zeroinitializer
@result = global i32 0

define void @arms(ptr %p, i1 %which) noinline {
  br i1 %which, label %yes, label %no
yes:
  store i32 1, ptr %p, !memloom.tag !{!"mystore1"}
  ret void
no:
  store i32 1, ptr %p, !memloom.tag !{!"mystore2"}
  ret void
}

define i32 @carried(ptr %p) noinline {
  %v = load i32, ptr %p, !my.level !{i32 -3, !"high"}, !my.other !{}, !memloom.tag !{!"b", !"a"}
  ret i32 %v
}

define void @aggregate(ptr %p, { i32, [2 x float] } %v) noinline {
  store { i32, [2 x float] } %v, ptr %p, align 4, !memloom.tag !{!"mystore1"}
  ret void
}

define void @copy(ptr %to, ptr %from) noinline {
  call void @llvm.memcpy.p0.p0.i32(ptr align 4 %to, ptr align 4 %from, i32 12, i1 false), !memloom.tag !{i32 42}
  ret void
}

; The optimiser removes all but the last store.
define void @removed(ptr %p) noinline {
  %own = alloca i32
  store i32 7, ptr %own, !memloom.tag !{!"local"}
  %v = load i32, ptr %own, !memloom.tag !{!"local"}
  %unused = load i32, ptr %p, !memloom.tag !{!"unused"}
  store i32 0, ptr %p, !memloom.tag !{!"twice"}
  store i32 %v, ptr %p, !memloom.tag !{!"twice"}
  ret void
dead:
  store i32 9, ptr %p, !memloom.tag !{!"dead"}
  ret void
}

define i32 @main(i32 %count) {
  %which = icmp sgt i32 %count, 1
  call void @arms(ptr @cell, i1 %which)
  %one = call i32 @carried(ptr @cell)
  call void @aggregate(ptr @cell, { i32, [2 x float] } { i32 5, [2 x float] [float 1.0, float 2.0] })
  %far = getelementptr i32, ptr @cell, i32 4
  call void @copy(ptr %far, ptr @cell)
  call void @removed(ptr @result)
  %last = getelementptr i32, ptr @cell, i32 6
  %two = load i32, ptr %last
  %seven = load i32, ptr @result
  %eight = add i32 %one, %seven
  %sum = add i32 %eight, %two
  %status = xor i32 %sum, u0x40000008
  ret i32 %status
}
