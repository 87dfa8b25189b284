; The sum of pairs of a 64-bit integer and a double, taken with the va_arg instruction.
define i64 @sum_pairs(ptr %list, i32 %count) {
entry:
  br label %loop
loop:
  %left = phi i32 [ %count, %entry ], [ %fewer, %loop ]
  %sum = phi i64 [ 0, %entry ], [ %total, %loop ]
  %whole = va_arg ptr %list, i64
  %real = va_arg ptr %list, double
  %cut = fptosi double %real to i64
  %pair = add i64 %whole, %cut
  %total = add i64 %sum, %pair
  %fewer = sub i32 %left, 1
  %is_done = icmp eq i32 %fewer, 0
  br i1 %is_done, label %end, label %loop
end:
  ret i64 %total
}
