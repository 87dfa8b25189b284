/* Tasks that share data with each other and with the tick, and then check that it all adds up. */
#include "FreeRTOS.h"
#include "queue.h"
#include "semphr.h"
#include "task.h"
#include <stdatomic.h>

enum { WORKERS = 2, STOPPING_TASKS = WORKERS + 1, BOTH_HALVES = 0x10001 };
enum { WORKER_PRIORITY = 1, CONSUMER_PRIORITY, WAITER_PRIORITY, SUPERVISOR_PRIORITY };

/* A volatile object would be plain. Members of one that is not volatile are encoded. */
static struct {
  _Alignas(8) unsigned char byte_of_worker[WORKERS];
  unsigned char byte_of_producer, byte_of_tick;
  volatile unsigned char volatile_byte_of_worker[WORKERS];
  volatile unsigned short half_of_tick;
  volatile unsigned ticks, from_tick, to_tick, switches, preemptions, is_stopping;
  atomic_uint total, stopped;
  _Atomic unsigned short short_total;
} shared;

static struct { unsigned count, negated; } guarded;
static unsigned rounds[WORKERS], locks[WORKERS], sent, received, given, taken;

/* Of an odd size, so that the queue copies bytes. */
struct message { unsigned char bytes[7]; };

static QueueHandle_t queue;
static SemaphoreHandle_t mutex, semaphore;

void note_running_task(void *task) {
  static void *previous;
  long cause;
  __asm__ volatile("csrr %0, mcause" : "=r"(cause));
  if (task != previous)
    shared.switches++, shared.preemptions += cause < 0;
  previous = task;
}

void vApplicationTickHook(void) {
  CHECK(shared.to_tick % BOTH_HALVES == 0);
  shared.from_tick = (++shared.ticks & 0xffff) * BOTH_HALVES;
  shared.byte_of_tick++, shared.half_of_tick++;
  shared.total++, shared.short_total++;
  if (shared.ticks % 4 == 0 && !shared.is_stopping)
    given += xSemaphoreGiveFromISR(semaphore, NULL) == pdTRUE;
}

static void count_under_mutex(void) {
  CHECK(xSemaphoreTake(mutex, portMAX_DELAY));
  CHECK(OPAQUE(&guarded)->count++ + guarded.negated == 0);
  OPAQUE(&guarded)->negated--;
  CHECK(xSemaphoreGive(mutex));
}

static void stop(void) {
  shared.stopped++;
  vTaskSuspend(NULL);
}

static void worker(void *parameter) {
  uintptr_t self = (uintptr_t)parameter;
  for (; !shared.is_stopping; rounds[self]++) {
    CHECK(shared.from_tick % BOTH_HALVES == 0);
    shared.to_tick = (rounds[self] & 0xffff) * BOTH_HALVES;
    OPAQUE(&shared)->byte_of_worker[self]++, shared.volatile_byte_of_worker[self]++;
    if (rounds[self] % 8 == 0) {
      unsigned seen = shared.total++;
      while (!atomic_compare_exchange_weak(&shared.total, &seen, seen + 1)) {}
      shared.short_total++;
      count_under_mutex();
      locks[self]++;
    }
    taskYIELD();
  }
  stop();
}

static void producer(void *unused) {
  for (unsigned round = 0; !shared.is_stopping; round++) {
    OPAQUE(&shared)->byte_of_producer++;
    struct message message;
    for (unsigned at = 0; at < sizeof message; at++)
      message.bytes[at] = (unsigned char)(sent >> at);
    CHECK(xQueueSend(queue, &message, portMAX_DELAY));
    sent++;
    for (unsigned turn = 0; turn < 4 + round % 8; turn++)
      taskYIELD();
  }
  stop();
}

static void consumer(void *unused) {
  for (struct message message;; received++) {
    CHECK(xQueueReceive(queue, &message, portMAX_DELAY));
    for (unsigned at = 0; at < sizeof message; at++)
      CHECK(message.bytes[at] == (unsigned char)(received >> at));
  }
}

/* It wants the workers' mutex, so they inherit its priority now and then. */
static void waiter(void *unused) {
  for (;; taken++) {
    CHECK(xSemaphoreTake(semaphore, portMAX_DELAY));
    count_under_mutex();
  }
}

static void supervisor(void *unused) {
  while (shared.switches < SWITCHES || shared.preemptions < PREEMPTIONS)
    vTaskDelay(50);
  shared.is_stopping = 1;
  do
    vTaskDelay(50);
  while (shared.stopped < STOPPING_TASKS);
  taskENTER_CRITICAL();

  unsigned all_locks = 0;
  for (unsigned each = 0; each < WORKERS; each++) {
    CHECK(locks[each] > 1000);
    CHECK(shared.byte_of_worker[each] == rounds[each] % 256);
    CHECK(shared.volatile_byte_of_worker[each] == rounds[each] % 256);
    all_locks += locks[each];
  }
  CHECK(sent > 1000 && received == sent && shared.byte_of_producer == sent % 256);
  CHECK(given > 1000 && taken == given);
  CHECK(guarded.count == all_locks + taken && guarded.negated == -guarded.count);
  CHECK(shared.ticks == xTaskGetTickCount());
  CHECK(shared.byte_of_tick == shared.ticks % 256 && shared.half_of_tick == shared.ticks % 65536);
  CHECK(shared.total == 2 * all_locks + shared.ticks);
  CHECK(shared.short_total == (all_locks + shared.ticks) % 65536);
  printf("%u switches\n%u preemptions\n", shared.switches, shared.preemptions);
  exit(0);
}

static void start(TaskFunction_t task, uintptr_t parameter, UBaseType_t priority) {
  CHECK(xTaskCreate(task, "task", configMINIMAL_STACK_SIZE, (void *)parameter, priority, NULL) == pdPASS);
}

/* The port's own handler would wait for a debugger. */
void freertos_risc_v_application_exception_handler(void) { CHECK(!"an exception"); }

int main(void) {
  extern void freertos_risc_v_trap_handler(void);
  __asm__ volatile("csrw mtvec, %0" : : "r"(freertos_risc_v_trap_handler));
  queue = xQueueCreate(3, sizeof(struct message));
  mutex = xSemaphoreCreateMutex();
  semaphore = xSemaphoreCreateCounting(4, 0);
  CHECK(queue && mutex && semaphore);
  for (uintptr_t each = 0; each < WORKERS; each++)
    start(worker, each, WORKER_PRIORITY);
  start(producer, 0, WORKER_PRIORITY);
  start(consumer, 0, CONSUMER_PRIORITY);
  start(waiter, 0, WAITER_PRIORITY);
  start(supervisor, 0, SUPERVISOR_PRIORITY);
  vTaskStartScheduler();
  return 1;
}
