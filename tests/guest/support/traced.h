/* SPDX-License-Identifier: MIT */
/*
 * Work for the module standin_etm to trace. A copy of the process is stepped through it once, which
 * gives its true path at its true addresses. Each later run hands that path to the module.
 */
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define STANDIN_DEVICE "/dev/standin_etm"
#define TICKS_A_BURST 1000000
#define WORK_KINDS 2

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(99)))
#define REAL_FUNCTION __attribute__((noipa)) static

/* What really ran, counted by the functions themselves. */
static __thread struct {
	unsigned long alpha, beta, leaf, instructions;
} ran;

REAL_FUNCTION void leaf(void)
{
	ran.leaf++;
}

static void (*volatile indirect)(void) = leaf;

REAL_FUNCTION void alpha(int times)
{
	for (int i = 0; i < times; i++)
		indirect();
	ran.alpha++;
}

REAL_FUNCTION void beta(void)
{
	leaf();
	ran.beta++;
}

REAL_FUNCTION int work(int kind)
{
	for (int i = 0; i < 3; i++)
		if (i <= kind)
			alpha(i + 1);
		else
			beta();
	return kind;
}

static struct path {
	uint8_t packets[512];
	size_t length;
	unsigned long instructions;
} paths[WORK_KINDS];

static int standin_fd;

static inline void put_address(struct path *path, uint64_t address)
{
	uint64_t packed =
		(address & ~0xffffUL) | (address >> 9 & 0x7f) << 8 | (address >> 2 & 0x7f);

	path->packets[path->length++] = 0x9d;
	memcpy(path->packets + path->length, &packed, sizeof packed);
	path->length += sizeof packed;
}

static inline void put_step(struct path *path, uint64_t from, uint64_t to)
{
	uint32_t word = *(const uint32_t *)from;
	bool is_indirect = (word & 0xfe000000) == 0xd6000000;
	bool is_always = is_indirect || (word & 0x7c000000) == 0x14000000;
	bool is_conditional =
		(word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000;

	MUST(path->length + 10 <= sizeof path->packets);
	path->instructions++;
	if (is_always || is_conditional)
		path->packets[path->length++] = 0xf6 | (is_always || to != from + 4);
	if (is_indirect)
		put_address(path, to);
}

struct registers {
	uint64_t x[31], sp, pc, state;
};

static inline struct registers step(pid_t copy)
{
	struct registers registers;

	MUST(ptrace(PTRACE_SINGLESTEP, copy, NULL, NULL) == 0 && waitpid(copy, NULL, 0) == copy);
	MUST(ptrace(PTRACE_GETREGSET, copy, NT_PRSTATUS,
	            &(struct iovec){&registers, sizeof registers}) == 0);
	return registers;
}

static inline void learn_paths(void)
{
	cpu_set_t allowed, here = {0};

	/* Waking another emulated CPU for each step would take seconds. */
	CPU_SET(sched_getcpu(), &here);
	MUST(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
	MUST(sched_setaffinity(0, sizeof here, &here) == 0);

	pid_t copy = fork();
	if (copy == 0) {
		MUST(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
		kill(getpid(), SIGSTOP);
		for (int kind = 0; kind < WORK_KINDS; kind++)
			work(kind);
		_exit(0);
	}
	MUST(copy > 0 && waitpid(copy, NULL, 0) == copy);
	for (struct path *path = paths; path < paths + WORK_KINDS; path++) {
		struct registers now;

		do
			now = step(copy);
		while (now.pc != (uintptr_t)work);
		*path = (struct path){0};
		put_address(path, now.pc);
		for (uint64_t caller = now.x[30]; now.pc != caller;) {
			uint64_t from = now.pc;

			now = step(copy);
			put_step(path, from, now.pc);
		}
	}
	MUST(kill(copy, SIGKILL) == 0 && waitpid(copy, NULL, 0) == copy);
	MUST(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
	MUST((standin_fd = open(STANDIN_DEVICE, O_RDWR | O_CLOEXEC)) >= 0);
}

/* Runs the work `times` times, which may be up to 400, as one burst of trace. */
static inline void run_burst(int kind, int times)
{
	const struct path *path = &paths[kind % WORK_KINDS];
	static __thread uint8_t packets[65536];
	size_t length = 0;

	for (int i = 0; i < times; i++) {
		MUST(length + 1 + path->length <= sizeof packets);
		work(kind % WORK_KINDS);
		ran.instructions += path->instructions;
		if (i)
			packets[length++] = 0x04; /* trace on, since this loop is left out */
		memcpy(packets + length, path->packets, path->length);
		length += path->length;
	}
	MUST(write(standin_fd, packets, length) == (ssize_t)length);
}
