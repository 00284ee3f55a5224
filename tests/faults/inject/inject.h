/* SPDX-License-Identifier: MIT */
/*
 * Linked into a copy of a program, this folder fails one of its calls and reports what it leaves.
 *
 * $FAULT_LOG names a file of LOG_BYTES zeros, which gets lines of text. $FAULT is "SITE.N", to fail
 * the Nth call from a site; without it, every call is logged. A site is a hash of the call's stack,
 * so it means the same call in the next run, however the threads and timers fall. Forked children
 * take part until they exec.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOG_BYTES (16 << 20)
#define STACK_DEPTH 14

/* Return addresses within the program, as offsets. It ends at the first 0. */
struct stack {
	uint32_t offsets[STACK_DEPTH];
};

/* Whether this call is the one. If so errno is `code`. `caller` tells apart a library's calls. */
bool must_fail(const char *name, int code, const void *caller);
#define MUST_FAIL(name, code) must_fail(name, code, __builtin_return_address(0))

bool is_sweeping(void);
bool is_in_program(const void *address);
struct stack own_stack(void);
void log_line(const char *kind, const char *detail, const struct stack *stack);

/* What is still held at the exit is logged, with the stack that took it. */
void note_taken(const char *kind, const void *thing);
void note_released(const void *thing);
void note_first_descriptors(void);

/* The definition that ours hides. A sanitizer must see the call, so its own comes first. */
void *next_definition(void **kept, void *sanitizers, const char *name);
#define NEXT(name)                                                                                 \
	({                                                                                         \
		extern char __interceptor_##name[] __attribute__((weak));                          \
		static void *kept_;                                                                \
		(long (*)(long, long, long, long, long, long))                                     \
			next_definition(&kept_, __interceptor_##name, #name);                      \
	})

/* Defines a function of libc's anew. Both architectures pass any of their arguments as a long. */
#define REPLACE(name)                                                                              \
	long replaced_##name(long, long, long, long, long, long) __asm__(#name);                   \
	long replaced_##name(long a, long b, long c, long d, long e, long f)
#define CALL_NEXT(name) NEXT(name)(a, b, c, d, e, f)
