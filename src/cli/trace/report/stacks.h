/* SPDX-License-Identifier: MIT */
/* Follows each thread's calls and returns, and counts instructions by call stack. */
#pragma once

#include "cli/trace/report/profile.h"

/* How a thread left its last instruction. */
enum step {
	STEP_LOST,   /* nothing is known, as at the start */
	STEP_ONWARD, /* to the next instruction, or by a direct jump */
	STEP_CALL,
	STEP_RETURN,
	STEP_INDIRECT_JUMP,
	STEP_EXCEPTION,
	STEP_UNSEEN, /* into code that cannot be read, or was not traced */
};

/* A function, with all its callers. */
struct node {
	struct node *parent;
	struct node *last_child;
	struct function *function;
	unsigned depth;
	uint64_t instructions;
};

struct stack {
	struct node *root; /* the thread's name */
	struct node *base; /* what lies beneath the outermost frame */
	struct node *node;
	struct function *function;
	struct frame *frames;
	size_t depth;
	size_t capacity;
};

struct stacks *stacks_new(void);
void stacks_free(struct stacks *stacks);

/* `name` may be "". The caller frees `frames`. */
void stack_init(struct stacks *stacks, struct stack *stack, const char *name);

struct move {
	enum step step;
	bool was_off;  /* tracing stopped on the way */
	uint64_t back; /* where a call or an exception returns to */
	uint64_t to;
	const struct block *block;
};

void stack_move(struct stacks *stacks, struct stack *stack, struct move move);
