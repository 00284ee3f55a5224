/* SPDX-License-Identifier: MIT */
/* What ran, by file and by the file's own addresses, so that any recordings can be added up. */
#pragma once

#include <upmu/symbols.h>
#include <upmu/trace.h>

#include "base/order.h"
#include "cli/trace/report/map.h"

struct function {
	struct file *file; /* NULL for a mark in a stack, and for code that lies in no file */
	const char *name;
	char *label;     /* the name as it is shown, once it has been */
	bool is_named;   /* else it is all of its file's code that no symbol covers */
	bool is_missing; /* the code cannot be read */
	uint64_t address;
	uint64_t instructions;
	uint64_t entries; /* runs of its first instruction */
	uint64_t loops;   /* its own jumps to that instruction */
};

struct file {
	char *name;                   /* as first recorded */
	struct upmu_symbols *symbols; /* or NULL */
	uint64_t entry;
	struct function unnamed;
	struct map functions;
	struct map blocks;
	struct map calls;
};

/* A range of instructions, or the part of one that lies in one function. */
struct block {
	struct function *function;
	struct block *rest; /* the range's next part */
	uint64_t runs;
	uint32_t count;
	bool is_entry;
	uint64_t address;
	uint64_t end;
};

/* A call, or a jump to another function's start. */
struct call {
	uint64_t address; /* of the last byte of the instruction */
	const struct function *target;
	uint64_t count;
};

struct profile {
	const char *symfs;
	struct file *binary; /* from --binary, or NULL */
	bool wants_calls;
	bool demangles;
	struct stacks *stacks; /* NULL unless they are wanted */
	struct map files;
	struct map paths;    /* pointers into `files` */
	struct file nowhere; /* for addresses at which nothing is mapped */
	bool lacks_libelf;
	struct upmu_trace_totals totals;
	uint64_t pathless; /* instructions that ran by a path that was not traced */
};

static inline uint64_t calls_of(const struct function *function)
{
	return function->entries > function->loops ? function->entries - function->loops : 0;
}

/* code.c */
void profile_init(struct profile *profile);
void profile_free(struct profile *profile);
int profile_open_binary(struct profile *profile, const char *path);
/* The blocks of a range, made if need be. One of no instructions stands for its address. */
struct block *profile_blocks(struct profile *profile, struct upmu_trace *trace, uint32_t space,
                             const struct upmu_trace_element *range);

/* count.c */
/* Decodes a recording, and says what gaps and damage it has. */
int profile_add(struct profile *profile, struct upmu_trace *trace, unsigned threads);
/* Once all are added: sums the blocks into their functions. */
void profile_finish(struct profile *profile);
bool profile_is_complete(const struct profile *profile);
