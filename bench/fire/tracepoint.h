/* SPDX-License-Identifier: MIT */
/* The LTTng tracepoint that an idle event is compared with. LTTng includes this several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "fire/tracepoint.h"

#if !defined(BENCH_TRACEPOINT_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_TRACEPOINT_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, request, LTTNG_UST_TP_ARGS(int, amount),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, amount, amount)))
#endif

#include <lttng/tracepoint-event.h>
