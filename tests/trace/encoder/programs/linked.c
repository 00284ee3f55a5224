// SPDX-License-Identifier: MIT
// Calls the C library through the PLT, is called back by it, and leaves some frames by longjmp.
// It declares what it uses, since the cross compiler's library may come without its headers.
#include "bare.h"

void qsort(void *items, unsigned long count, unsigned long bytes,
           int (*compare)(const void *, const void *));
__attribute__((returns_twice)) int _setjmp(void *place);
__attribute__((noreturn)) void _longjmp(void *place, int value);

static int items[] = {5, 3, 9, 1, 7, 2, 8};
static long place[64];
static volatile int sink;

static SEPARATE int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static SEPARATE void escape(void)
{
	_longjmp(place, 1);
}

static SEPARATE void sort_and_escape(void)
{
	qsort(items, sizeof items / sizeof *items, sizeof *items, compare);
	if (!sink)
		escape();
	sink = 2;
}

static SEPARATE void afterwards(void)
{
	sink = 1;
}

int main(void)
{
	if (!_setjmp(place))
		sort_and_escape();
	afterwards();
	return items[0] - 1;
}
