/* FreeRTOS on QEMU's virt board. */
#pragma once

#define configMTIME_BASE_ADDRESS 0x200bff8
#define configMTIMECMP_BASE_ADDRESS 0x2004000
/* Under the instruction clock, the timer counts once in 100 instructions. */
#define configTICK_RATE_HZ 1000
#define configCPU_CLOCK_HZ (97 * configTICK_RATE_HZ)

#define configUSE_PREEMPTION 1
#define configUSE_TIME_SLICING 1
#define configUSE_IDLE_HOOK 0
#define configUSE_TICK_HOOK 1
#define configUSE_MUTEXES 1
#define configUSE_COUNTING_SEMAPHORES 1
#define configMAX_PRIORITIES 5
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configMINIMAL_STACK_SIZE 512
#define configISR_STACK_SIZE_WORDS 512
#define configTOTAL_HEAP_SIZE (64 * 1024)
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskSuspend 1

#include "check.h"
#define configASSERT CHECK

void note_running_task(void *task);
#define traceTASK_SWITCHED_IN() note_running_task(pxCurrentTCB)
