/* SPDX-License-Identifier: MIT */
#include "fire/peers.h"

#include <pthread.h>
#include <sde_lib.h>
#include <sys/rseq.h>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "fire/tracepoint.h"
#include "harness.h"

static void *sde_counter;
static volatile int is_listening = 1;
static uint64_t counts[CPU_SETSIZE][8];

/* The least that counts safely: check for a listener, add in a restartable sequence, clear it. */
__attribute__((always_inline)) static inline void add_bare(void)
{
	if (!is_listening)
		return;
	/* clang-format off */
	__asm__ volatile(".pushsection __rseq_cs, \"aw\"\n"
	                 ".balign 32\n"
	                 "3: .long 0, 0\n"
	                 ".quad 1f, 2f - 1f, 4f\n"
	                 ".popsection\n"
#if defined(__x86_64__)
	                 "0: leaq 3b(%%rip), %%rax\n"
	                 "movq %%rax, %%fs:8(%0)\n"
	                 "1: movl %%fs:4(%0), %%eax\n"
	                 "shll $6, %%eax\n"
	                 "addq $1, (%1, %%rax)\n"
	                 "2: movq $0, %%fs:8(%0)\n"
	                 ".pushsection __rseq_failure, \"ax\"\n"
	                 ".long 0x53053053\n"
	                 "4: jmp 0b\n"
	                 ".popsection"
	                 : : "r"(__rseq_offset), "r"(counts) : "rax", "cc");
#else
	                 "0: adrp x16, 3b\n"
	                 "add x16, x16, :lo12:3b\n"
	                 "str x16, [%0, #8]\n"
	                 "1: ldr w16, [%0, #4]\n"
	                 "add x16, %1, x16, lsl #6\n"
	                 "ldr x17, [x16]\n"
	                 "add x17, x17, #1\n"
	                 "str x17, [x16]\n"
	                 "2: str xzr, [%0, #8]\n"
	                 ".pushsection __rseq_failure, \"ax\"\n"
	                 ".inst 0xd428bc00\n"
	                 "4: b 0b\n"
	                 ".popsection"
	                 : : "r"((char *)__builtin_thread_pointer() + __rseq_offset), "r"(counts) : "x16", "x17");
#endif
	/* clang-format on */
}

TIMED(time_lttng, FIRINGS, lttng_ust_tracepoint(bench, request, 1))
TIMED(time_sde, FIRINGS, papi_sde_inc_counter(sde_counter, 1))
TIMED(time_bare, FIRINGS, add_bare())

static void make_sde_counter(void)
{
	REQUIRE(papi_sde_create_counter(papi_sde_init("bench"), "requests", PAPI_SDE_DELTA,
	                                &sde_counter) == SDE_OK);
}

double fire_lttng(void)
{
	return time_lttng();
}

double fire_sde(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_sde_counter);
	return time_sde();
}

double fire_bare_rseq(void)
{
	REQUIRE(__rseq_size > 0);
	return time_bare();
}
