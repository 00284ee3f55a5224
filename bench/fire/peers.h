/* SPDX-License-Identifier: MIT */
/* The peers' counters, each incremented in a loop of its own. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FIRINGS 200000ULL

double fire_lttng(void);
double fire_sde(void);
double fire_prometheus(void);
double fire_bare_rseq(void);

#ifdef __cplusplus
}
#endif
