// SPDX-License-Identifier: MIT
// Takes every kind of branch: calls, recursion, callbacks, tail calls, jump tables, conditional
// returns, barriers and system calls. On 32-bit Arm it also changes instruction set.
#include "bare.h"

#ifndef ROUNDS
#define ROUNDS 4
#endif

#if defined(__thumb__)
#define OTHER_SET __attribute__((target("arm")))
#elif defined(__arm__)
#define OTHER_SET __attribute__((target("thumb")))
#else
#define OTHER_SET
#endif

enum {
	ITEMS = 40,
	DEEPER_THAN_A_RETURN_STACK = 40,
};

typedef int order(unsigned, unsigned);

static unsigned state = 1;
static unsigned items[ITEMS];
static volatile unsigned sink;

static SEPARATE unsigned draw(void)
{
	state = state * 1664525U + 1013904223U;
	return state >> 16;
}

static SEPARATE int ascending(unsigned a, unsigned b)
{
	return a < b;
}

static SEPARATE OTHER_SET int descending(unsigned a, unsigned b)
{
	return a > b;
}

// NOLINTNEXTLINE(misc-no-recursion)
static SEPARATE void sort(unsigned *first, int count, order *before)
{
	if (count < 2)
		return;

	unsigned pivot = first[count - 1];
	int low = 0;

	for (int i = 0; i < count - 1; i++) {
		if (before(first[i], pivot)) {
			unsigned moved = first[i];

			first[i] = first[low];
			first[low++] = moved;
		}
	}
	first[count - 1] = first[low];
	first[low] = pivot;
	sort(first, low, before);
	sort(first + low + 1, count - low - 1, before);
}

// NOLINTNEXTLINE(misc-no-recursion)
static SEPARATE void descend(unsigned depth)
{
	if (depth)
		descend(depth - 1);
	sink = depth;
}

static SEPARATE OTHER_SET unsigned collatz(unsigned n)
{
	unsigned steps = 0;

	for (; n > 1; steps++)
		n = n & 1 ? 3 * n + 1 : n / 2;
	return steps;
}

static SEPARATE unsigned mix(unsigned value)
{
	return value ^ draw();
}

static SEPARATE unsigned tail_call(unsigned value)
{
	return mix(value + 1);
}

static SEPARATE unsigned never_run(unsigned value)
{
	sink = value * 3; // never
	return sink + 1;  // never
}

static SEPARATE unsigned interpret(unsigned operation, unsigned value)
{
	switch (operation) {
	case 0:
		return value + draw();
	case 1:
		return collatz(value & 63);
	case 2:
		return tail_call(value);
	case 3:
		sink = value;
		return value >> 1;
	case 4:
		__asm__ volatile("isb");
		return value + 7;
	case 5:
		__asm__ volatile("dmb ish");
		return ~value;
	case 6:
		return value * sink;
	case 7:
		return value - sink;
	default:
		return never_run(value); // never
	}
}

int main(void)
{
	unsigned value = 0;

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < ITEMS; i++)
			items[i] = draw();
		sort(items, ITEMS, round & 1 ? ascending : descending);
		for (int i = 0; i < ITEMS; i++)
			value = interpret(items[i] % (8 + (sink == 0xdeadbeef)), value);
		descend(DEEPER_THAN_A_RETURN_STACK);
		system_call(CALL_GETPID, 0);
	}
	sink = value;
	return 0;
}
