#include <memloom.h>
struct data { int *member ML_WINDOW("csr"); };
int *global ML_WINDOW("csr");
int unknown(int *p ML_WINDOW("nothing")) { return *p; }
int no_pointer(int n ML_WINDOW("csr")) { return n; }
int local(int *p) { int *q ML_WINDOW("csr") = p; return *q; }
int shared(int *p ML_WINDOW("csr"), int *q ML_WINDOW("csr")) { return *p + *q; }
int both(int *p ML_WINDOW("csr") ML_WINDOW("bank")) { return *p; }
int member(struct data *data) { return *data->member; }

//! build: -fno-caret-diagnostics --policy=csr-window --policy=windows/banks/integers.c
//! error: error: ML_WINDOW belongs on a parameter that is a pointer or a reference, not on `global`
//! error: refusals/window_marks.c:4:5: error: no policy declares the bank `nothing`, only `csr`, `bank`
//! error: refusals/window_marks.c:5:5: error: ML_WINDOW belongs on a parameter that is a pointer or a reference
//! error: refusals/window_marks.c:6:21: error: ML_WINDOW belongs on a parameter that is a pointer or a reference
//! error: refusals/window_marks.c:7:5: error: two parameters are the window `csr`; each needs a bank of its own
//! error: refusals/window_marks.c:8:5: error: this parameter has two windows
//! error: refusals/window_marks.c:9:47: error: ML_WINDOW belongs on a parameter that is a pointer or a reference
