#include <memloom.h>
struct data { int *member ML_WINDOW("csr"); };
int *global ML_WINDOW("csr");
int unknown(int *p ML_WINDOW("nothing")) { return *p; }
int no_pointer(int n ML_WINDOW("csr")) { return n; }
int local(int *p) { int *q ML_WINDOW("csr") = p; return *q; }
int shared(int *p ML_WINDOW("csr"), int *q ML_WINDOW("csr")) { return *p + *q; }
int both(int *p ML_WINDOW("csr") ML_WINDOW("bank")) { return *p; }
int member(struct data *data) { return *data->member; }

//! build: -c -fno-caret-diagnostics --policy=csr-window --policy=windows/banks/integers.c
