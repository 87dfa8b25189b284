/* What policies and programs can say to memloom. */
#ifndef MEMLOOM_H
#define MEMLOOM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "memloom/policy.h"

#include "memloom/codec.h"
#include "memloom/context.h"
#include "memloom/hooks.h"
#include "memloom/instructions.h"
#include "memloom/tags.h"
#include "memloom/trace.h"
#include "memloom/windows.h"

#ifdef __cplusplus
}
#endif

#endif
