// SPDX-License-Identifier: MIT
// The little that a program needs from Linux on Arm, so that it builds without a C library.
#pragma once

// Each function keeps its own code and its own name, so that tests can count them.
#define SEPARATE __attribute__((noinline))

SEPARATE int main(void);

#if defined(__aarch64__)
enum {
	CALL_EXIT = 93,
	CALL_GETPID = 172,
};
#define CALL_NUMBER "x8"
#define CALL_ARGUMENT "x0"
#else
enum {
	CALL_EXIT = 1,
	CALL_GETPID = 20,
};
#define CALL_NUMBER "r7"
#define CALL_ARGUMENT "r0"
#endif

static SEPARATE long system_call(long number, long argument)
{
#if defined(__aarch64__) || defined(__arm__)
	register long in_number __asm__(CALL_NUMBER) = number;
	register long in_out __asm__(CALL_ARGUMENT) = argument;

	__asm__ volatile("svc 0" : "+r"(in_out) : "r"(in_number) : "memory");
	return in_out;
#else
	return number + argument; // for the linter, which reads this as the host's code
#endif
}

void start(void);

void start(void)
{
	for (;;)
		system_call(CALL_EXIT, main());
}
