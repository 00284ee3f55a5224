// SPDX-License-Identifier: MIT
// Has branches and an indirect call whose odds no compiler could guess.
#include "bare.h"

enum {
	TURNS = 1000,
};

static volatile unsigned sink;
static volatile unsigned turns = TURNS;

static SEPARATE void often(unsigned value)
{
	sink = value;
}

static SEPARATE void seldom(unsigned value)
{
	sink = value + 1;
}

static SEPARATE void apply(void (*step)(unsigned), unsigned value)
{
	step(value);
	sink = 0;
}

static inline __attribute__((always_inline)) void note(unsigned turn)
{
	if (turn % 10 == 3)
		seldom(turn); // 100 times
}

int main(void)
{
	for (unsigned turn = 0; turn < turns; turn++) {
		note(turn);                              // 1000 times
		apply(turn < 20 ? seldom : often, turn); // 1000 times
	}
	return 0;
}
