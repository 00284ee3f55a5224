/* SPDX-License-Identifier: MIT */
/* Allocations fail wherever they come from, but only the program's own must be freed. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "inject.h"

/* Not through dlsym, which allocates. */
#define DECLARE(result, name, ...)                                                                 \
	result __libc_##name(__VA_ARGS__);                                                         \
	result __interceptor_##name(__VA_ARGS__) __attribute__((weak))
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

DECLARE(void *, malloc, size_t);
DECLARE(void *, calloc, size_t, size_t);
DECLARE(void *, realloc, void *, size_t);
DECLARE(void *, memalign, size_t, size_t);
DECLARE(void, free, void *);

static void *noted(void *memory, const void *caller)
{
	if (memory && is_in_program(caller))
		note_taken("memory", memory);
	return memory;
}

#define ALLOCATE(name, call)                                                                       \
	(MUST_FAIL(name, ENOMEM) ? NULL : noted(call, __builtin_return_address(0)))

static void *resize(void *memory, size_t bytes)
{
	note_released(memory);
	return REAL(realloc)(memory, bytes);
}

static char *copy(const char *text)
{
	size_t bytes = strlen(text) + 1;

	return memcpy(REAL(malloc)(bytes), text, bytes);
}

void *malloc(size_t size)
{
	return ALLOCATE("malloc", REAL(malloc)(size));
}

void *calloc(size_t nmemb, size_t size)
{
	return ALLOCATE("calloc", REAL(calloc)(nmemb, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return ALLOCATE("aligned_alloc", REAL(memalign)(alignment, size));
}

void *realloc(void *ptr, size_t size)
{
	return ALLOCATE("realloc", resize(ptr, size));
}

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(nmemb, size, &bytes))
		abort();
	return ALLOCATE("reallocarray", resize(ptr, bytes));
}

char *strdup(const char *s)
{
	return ALLOCATE("strdup", copy(s));
}

void free(void *ptr)
{
	note_released(ptr);
	REAL(free)(ptr);
}
