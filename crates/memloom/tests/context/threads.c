/* Under call-path: four threads and a child process take the same 4096 ways down. */
#include <memloom.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static uintptr_t received(void) { return ml_context(); }

__attribute__((noinline, disable_tail_calls)) static uintptr_t descend(int depth) {
  if (!depth)
    return received();
  descend(depth - 1);
  return descend(depth - 1);
}

__attribute__((noinline)) static void *work(void *unused) {
  dprintf(1, "%#lx\n", (unsigned long)descend(12));
  return NULL;
}

int main(void) {
  if (!fork())
    work(NULL), _exit(0);
  pthread_t threads[4];
  for (int index = 0; index < 4; index++)
    pthread_create(&threads[index], NULL, work, NULL);
  for (int index = 0; index < 4; index++)
    pthread_join(threads[index], NULL);
  wait(NULL);
}
