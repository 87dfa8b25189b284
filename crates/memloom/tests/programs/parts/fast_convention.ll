; Results in more registers than C ever returns, with accesses after the last is computed.
%results = type { i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32, i32 }

define internal fastcc %results @many_results(ptr %from, ptr %to) noinline {
  %results = load %results, ptr %from
  store volatile i16 -2, ptr %to
  ret %results %results
}

define void @copy_through_results(ptr %from, ptr %to, ptr %half) {
  %results = call fastcc %results @many_results(ptr %from, ptr %half)
  store %results %results, ptr %to
  ret void
}
