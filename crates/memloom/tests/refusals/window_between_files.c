//! build: {-O2|-O2 -flto} -DUNHELD --policy=windows/banks/integers.c
//! link: windows/caller.c windows/callee.c
//! error: memloom: error: windows/caller.c:8: `step` has its window `bank` in ordinary registers, so its caller must have that window too, or call ml_window_load
//! error: memloom: error: windows/caller.c: `step` has its window `bank` in ordinary registers, so its address cannot be taken
