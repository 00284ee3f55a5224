/* SPDX-License-Identifier: MIT */
/*
 * Workers that contend for memory, and a check of whether they can. A virtual machine's CPUs
 * interfere only while the host keeps them on one last-level cache, which it changes at will.
 */
#pragma once

#include <pthread.h>
#include <upmu/app.h>

#include "stage.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define BUFFER_BYTES ((size_t)256 << 20)
#define LINE_BYTES 64
#define CHUNK_BYTES 65536
/* A cache line's round trip takes about 100 ns within a cache, and 450 ns between two. */
#define MOST_NEAR_NS 220
#define TRIPS_A_BATCH 200
#define BATCHES 10

UPMU_DEFINE_EVENT(steps, "Links of the chain followed");
UPMU_DEFINE_EVENT(bytes, "Bytes written to memory");

static int cpus[2];

static inline bool find_two_cpus(void)
{
	cpu_set_t allowed;
	size_t found = 0;

	sched_getaffinity(0, sizeof allowed, &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < LENGTH(cpus); cpu++)
		if (CPU_ISSET((size_t)cpu, &allowed))
			cpus[found++] = cpu;
	if (found < LENGTH(cpus)) {
		printf("left out: it needs two CPUs\n");
		return false;
	}
	CPU_ZERO(&allowed);
	CPU_SET((size_t)cpus[0], &allowed);
	CPU_SET((size_t)cpus[1], &allowed);
	return sched_setaffinity(0, sizeof allowed, &allowed) == 0;
}

static inline char *large_buffer(void)
{
	char *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
	                    -1, 0);

	REQUIRE(buffer != MAP_FAILED);
	/* Or the chase would mostly wait for page tables. */
	madvise(buffer, BUFFER_BYTES, MADV_HUGEPAGE);
	return memset(buffer, 1, BUFFER_BYTES);
}

static inline void chase_pointers(struct worker *worker)
{
	struct {
		_Alignas(LINE_BYTES) size_t next;
	} *lines = (void *)large_buffer();
	size_t count = BUFFER_BYTES / LINE_BYTES;

	/* Sattolo's shuffle leaves one cycle through every line. */
	for (size_t i = 0; i < count; i++)
		lines[i].next = i;
	for (size_t i = count - 1; i > 0; i--) {
		size_t other = (size_t)random() % i, kept = lines[i].next;

		lines[i].next = lines[other].next;
		lines[other].next = kept;
	}
	for (size_t at = 0;;) {
		for (int i = 0; i < 64; i++)
			at = *(volatile size_t *)&lines[at].next;
		UPMU_FIRE(steps, 64);
		worker_did(worker, 64);
	}
}

static inline void write_past_the_caches(struct worker *worker)
{
	char *buffer = large_buffer();

	for (size_t chunk = 0;; chunk = (chunk + CHUNK_BYTES) % BUFFER_BYTES) {
		for (char *at = buffer + chunk; at < buffer + chunk + CHUNK_BYTES; at += 16)
#ifdef __x86_64__
			_mm_stream_si128((__m128i *)at, _mm_set1_epi32(1));
#else
			__asm__ volatile("stnp xzr, xzr, [%0]" : : "r"(at) : "memory");
#endif
		UPMU_FIRE(bytes, CHUNK_BYTES);
		worker_did(worker, CHUNK_BYTES);
	}
}

static inline void spin(struct worker *worker)
{
	for (uint64_t value = 1;; worker_did(worker, 1))
		for (int i = 0; i < 4096; i++) {
			value = value * 6364136223846793005U + 1;
			__asm__ volatile("" : "+r"(value));
		}
}

static _Alignas(128) unsigned ball;

static inline void *return_the_ball(void *unused)
{
	stay_on_cpu(cpus[1]);
	for (unsigned trip = 0; trip < TRIPS_A_BATCH * BATCHES; trip++) {
		while (__atomic_load_n(&ball, __ATOMIC_ACQUIRE) != 2 * trip + 1)
			continue;
		__atomic_store_n(&ball, 2 * trip + 2, __ATOMIC_RELEASE);
	}
	return unused;
}

static inline void *serve_the_ball(void *least_ns)
{
	stay_on_cpu(cpus[0]);
	for (unsigned trip = 0; trip < TRIPS_A_BATCH * BATCHES;) {
		double began = now_ns(CLOCK_MONOTONIC);

		for (unsigned last = trip + TRIPS_A_BATCH; trip < last; trip++) {
			__atomic_store_n(&ball, 2 * trip + 1, __ATOMIC_RELEASE);
			while (__atomic_load_n(&ball, __ATOMIC_ACQUIRE) != 2 * trip + 2)
				continue;
		}
		double each = (now_ns(CLOCK_MONOTONIC) - began) / TRIPS_A_BATCH;
		*(double *)least_ns = each < *(double *)least_ns ? each : *(double *)least_ns;
	}
	return NULL;
}

static inline bool is_near(void)
{
	pthread_t server, receiver;
	double least_ns = INFINITY;

	ball = 0;
	REQUIRE(pthread_create(&receiver, NULL, return_the_ball, NULL) == 0);
	REQUIRE(pthread_create(&server, NULL, serve_the_ball, &least_ns) == 0);
	pthread_join(server, NULL);
	pthread_join(receiver, NULL);
	return least_ns < MOST_NEAR_NS;
}

/* The rates of some workers over one slice. */
static inline void measure(struct worker *const workers[], size_t count, double seconds,
                           double rates[])
{
	double began = seconds_now();

	for (size_t i = 0; i < count; i++)
		rates[i] = -(double)worker_count(workers[i]);
	sleep_for(seconds);
	for (size_t i = 0; i < count; i++)
		rates[i] += (double)worker_count(workers[i]);
	seconds = seconds_now() - began;
	for (size_t i = 0; i < count; i++)
		rates[i] /= seconds;
}

/* The benchmark's argument after the command: how long it may take. */
static inline double time_allowed(int argc, char **argv)
{
	REQUIRE(argc > 1 && setenv("UPMU", argv[1], 1) == 0);
	return argc > 2 ? strtod(argv[2], NULL) : 140;
}
