/* What may befall a Linux process. Each function with `count` in its name stores consecutive numbers. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY = 100000, THREADS = 4, WAVES = 10, SIGNALS = 200 };

static _Thread_local volatile long cell;
static volatile long asked, handled, handler_cell;
static sigjmp_buf back;
static int leaves_by_jump;

static void count(long first, long end) {
  while (first < end)
    cell = first++;
}

static void *run_thread(void *end) {
  count(0, (long)end);
  return NULL;
}

static void run_threads(long end) {
  pthread_t threads[THREADS];
  for (int index = 0; index < THREADS; index++)
    pthread_create(&threads[index], NULL, run_thread, (void *)end);
  for (int index = 0; index < THREADS; index++)
    pthread_join(threads[index], NULL);
}

static void count_in_handler(long number) { handler_cell = number; }

static void handle(int signal) {
  (void)signal;
  count_in_handler(handled++);
  if (leaves_by_jump)
    siglongjmp(back, 1);
}

/* Nearly all its time is spent in the recorder, so that is what the signals interrupt. */
static long run_under_signals(void) {
  signal(SIGALRM, handle);
  sigsetjmp(back, 1);
  long next = 0;
  for (; handled < SIGNALS; next += 100) {
    if (asked == handled && asked < SIGNALS)
      asked++, setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50}, NULL);
    count(next, next + 100);
  }
  return next;
}

static void run_child(int by_exec, char *program) {
  count(0, 10);
  pid_t child = fork();
  if (!child) {
    count(0, MANY);
    if (by_exec)
      execl(program, program, "plain", NULL);
    exit(0);
  }
  count(10, 2 * MANY);
  waitpid(child, NULL, 0);
  printf("%d", child);
}

__attribute__((destructor)) static void count_at_exit(void) { handler_cell = 0; }

int main(int, char **arguments) {
  const char *life = arguments[1];
  if (!strcmp(life, "threads")) {
    run_threads(MANY);
    for (int wave = 1; wave < WAVES; wave++)
      run_threads(100);
  } else if (!strcmp(life, "signals") || (leaves_by_jump = !strcmp(life, "jumps"))) {
    printf("%ld", run_under_signals());
  } else if (!strcmp(life, "fork") || !strcmp(life, "exec")) {
    run_child(*life == 'e', arguments[0]);
  } else if (!strcmp(life, "killed")) {
    run_threads(100);
    count(0, MANY);
    raise(SIGKILL);
  } else if (!strcmp(life, "full")) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000});
    errno = 0;
    count(0, 10 * MANY);
    printf("%d", errno);
  } else if (!strcmp(life, "daemon")) {
    count(0, 10);
    for (int descriptor = 3; descriptor < 1024; descriptor++)
      close(descriptor);
    if (chdir("/"))
      return 1;
    count(10, MANY);
  } else {
    count(0, MANY);
  }
}
