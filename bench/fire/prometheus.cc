/* SPDX-License-Identifier: MIT */
#include <prometheus/counter.h>

#include "fire/peers.h"
#include "harness.h"

static prometheus::Counter counter;

TIMED(time_counter, FIRINGS, counter.Increment())

double fire_prometheus(void)
{
	return time_counter();
}
