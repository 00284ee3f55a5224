/* SPDX-License-Identifier: MIT */
#include "allocations.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *memory, size_t bytes);
void __real_free(void *memory);
void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_realloc(void *memory, size_t bytes);
void __wrap_free(void *memory);

struct allocations allocations;

static bool is_granted(bool is_new)
{
	if (++allocations.made == allocations.failing) {
		errno = ENOMEM;
		return false;
	}
	allocations.live += is_new;
	return true;
}

void *__wrap_malloc(size_t bytes)
{
	return is_granted(true) ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t bytes)
{
	return is_granted(true) ? __real_calloc(count, bytes) : NULL;
}

void *__wrap_realloc(void *memory, size_t bytes)
{
	return is_granted(!memory) ? __real_realloc(memory, bytes) : NULL;
}

void __wrap_free(void *memory)
{
	allocations.live -= memory != NULL;
	__real_free(memory);
}
