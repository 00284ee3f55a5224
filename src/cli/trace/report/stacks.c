/* SPDX-License-Identifier: MIT */
#include "cli/trace/report/stacks.h"

#include <stdlib.h>

#include "cli/trace/report/output.h"

/* Past the first two, instructions go to a frame "[deeper]". Past the last, callers are lost. */
#define MOST_DEPTH 1024
#define MOST_NODES (1U << 21)
#define MOST_FRAMES (1U << 20)

/* A caller, waiting. */
struct frame {
	uint64_t back;
	struct node *node;
	struct function *function;
	bool is_exception;
};

struct stacks {
	struct map nodes;
	struct map threads; /* functions that stand for the names of threads */
	struct function unknown;
	struct function deeper;
};

struct stacks *stacks_new(void)
{
	struct stacks *stacks = cli_zeroed(1, sizeof *stacks);

	stacks->unknown = (struct function){.name = "[unknown]", .is_missing = true};
	stacks->deeper.name = "[deeper]";
	return stacks;
}

void stacks_free(struct stacks *stacks)
{
	if (!stacks)
		return;
	for (size_t i = 0; i < stacks->threads.count; i++)
		free(((struct function *)stacks->threads.values[i])->label);
	free(stacks->unknown.label);
	free(stacks->deeper.label);
	map_free(&stacks->threads);
	map_free(&stacks->nodes);
	free(stacks);
}

static struct node *get_node(struct stacks *stacks, struct node *parent, struct function *function)
{
	struct node *node = map_get(&stacks->nodes, MAP_KEY(parent, function, 0), sizeof *node);

	node->parent = parent;
	node->function = function;
	node->depth = parent ? parent->depth + 1 : 0;
	return node;
}

static struct node *child_of(struct stacks *stacks, struct node *parent, struct function *function)
{
	if (parent->last_child && parent->last_child->function == function)
		return parent->last_child;
	if (parent->function == &stacks->deeper ||
	    (function == &stacks->unknown && parent->function == function))
		return parent;
	struct node *node = map_find(&stacks->nodes, MAP_KEY(parent, function, 0));
	bool has_room = parent->depth < MOST_DEPTH && stacks->nodes.count < MOST_NODES;

	if (!node)
		node = get_node(stacks, parent, has_room ? function : &stacks->deeper);
	return parent->last_child = node;
}

void stack_init(struct stacks *stacks, struct stack *stack, const char *name)
{
	struct function *thread =
		map_get(&stacks->threads, MAP_KEY(map_hash_text(name), 0, 0), sizeof *thread);

	if (!thread->label)
		thread->label = cli_copy(name);
	*stack = (struct stack){.root = get_node(stacks, NULL, thread)};
}

/* Puts `function` in the place of the one that runs, as a tail call does. */
static void replace(struct stacks *stacks, struct stack *stack, struct function *function)
{
	struct node *parent = stack->depth ? stack->frames[stack->depth - 1].node : stack->base;

	stack->function = function;
	stack->node = child_of(stacks, parent, function);
}

static void forget(struct stacks *stacks, struct stack *stack)
{
	stack->depth = 0;
	stack->base = child_of(stacks, stack->root, &stacks->unknown);
}

static void push(struct stacks *stacks, struct stack *stack, uint64_t back, bool is_exception)
{
	if (stack->depth == MOST_FRAMES) {
		forget(stacks, stack);
		return;
	}
	if (stack->depth == stack->capacity) {
		stack->capacity = 2 * stack->capacity + 16;
		stack->frames = cli_resize(stack->frames, stack->capacity, sizeof *stack->frames);
	}
	stack->frames[stack->depth++] =
		(struct frame){back, stack->node, stack->function, is_exception};
}

static bool returns_to(const struct stack *stack, uint64_t address)
{
	return stack->depth && stack->frames[stack->depth - 1].back == address;
}

static bool is_in_handler(const struct stack *stack)
{
	return stack->depth && stack->frames[stack->depth - 1].is_exception;
}

static bool unwind_to_address(struct stack *stack, uint64_t address, bool only_exceptions)
{
	for (size_t i = stack->depth; i--;) {
		if (stack->frames[i].back == address &&
		    (stack->frames[i].is_exception || !only_exceptions)) {
			stack->depth = i;
			return true;
		}
	}
	return false;
}

/* A return, a longjmp or a thrown exception. */
static void unwind(struct stacks *stacks, struct stack *stack, const struct move *move)
{
	if (unwind_to_address(stack, move->to, false))
		return;
	for (size_t i = stack->depth; i--;) {
		if (stack->frames[i].function == move->block->function) {
			stack->depth = i;
			return;
		}
	}
	/* A signal handler returns to a trampoline, which takes its place. */
	if (!is_in_handler(stack))
		forget(stacks, stack);
}

static void take_exception(struct stacks *stacks, struct stack *stack, const struct move *move)
{
	if (move->to == move->back)
		return;
	if (!move->was_off) {
		push(stacks, stack, move->back, true);
		return;
	}
	/* The kernel was not traced. It ends a signal handler, restarts a call, or starts a
	 * handler. */
	if (unwind_to_address(stack, move->to, true) || move->back - move->to <= 4)
		return;
	if (move->block->is_entry)
		push(stacks, stack, move->back, true);
	else
		forget(stacks, stack);
}

static void jump_indirectly(struct stacks *stacks, struct stack *stack, const struct move *move)
{
	const struct function *function = move->block->function;

	if (returns_to(stack, move->to))
		stack->depth--;
	else if (function != stack->function && function->is_named && !move->block->is_entry)
		unwind(stacks, stack, move);
}

/* From code that cannot be read: a return, a callback, or the kernel's start of a handler. */
static void emerge(struct stacks *stacks, struct stack *stack, const struct move *move)
{
	if (returns_to(stack, move->to))
		stack->depth--;
	else if (move->block->is_entry && !is_in_handler(stack))
		push(stacks, stack, 0, false);
	else if (!move->block->is_entry && !move->block->function->is_missing)
		unwind(stacks, stack, move);
}

static void adjust_frames(struct stacks *stacks, struct stack *stack, const struct move *move)
{
	switch (move->step) {
	case STEP_LOST:
		forget(stacks, stack);
		break;
	case STEP_ONWARD:
		break;
	case STEP_CALL:
		/* A call to the next instruction only finds out its own address. */
		if (move->to != move->back || move->block->is_entry)
			push(stacks, stack, move->back, false);
		break;
	case STEP_RETURN:
		unwind(stacks, stack, move);
		break;
	case STEP_INDIRECT_JUMP:
		jump_indirectly(stacks, stack, move);
		break;
	case STEP_EXCEPTION:
		take_exception(stacks, stack, move);
		break;
	case STEP_UNSEEN:
		emerge(stacks, stack, move);
		break;
	}
}

void stack_move(struct stacks *stacks, struct stack *stack, struct move move)
{
	struct function *function = move.block->function;
	bool goes_on = move.step == STEP_ONWARD && move.to == move.back;

	/* An address filter hid the code in between. */
	if (move.was_off && move.step != STEP_EXCEPTION && move.step != STEP_UNSEEN && !goes_on) {
		struct block hidden = {.function = &stacks->unknown};

		adjust_frames(stacks, stack,
		              &(struct move){move.step, false, move.back, 1, &hidden});
		replace(stacks, stack, hidden.function);
		move.step = STEP_UNSEEN;
	}
	adjust_frames(stacks, stack, &move);

	bool is_handler = move.step == STEP_EXCEPTION && !move.was_off;
	if (move.block->is_entry && function->address == function->file->entry && !is_handler) {
		stack->depth = 0;
		stack->base = stack->root;
	}
	replace(stacks, stack, function);
}

/* Semicolons part the frames, so a name must have none. */
static void put_frame(struct buffer *out, const char *label)
{
	size_t start = out->length;

	escape_terminal(out, label);
	for (size_t i = start; i < out->length; i++)
		if (out->data[i] == ';')
			out->data[i] = ':';
}

int write_folded(struct profile *profile, struct output *output)
{
	const struct map *nodes = &profile->stacks->nodes;
	struct buffer *out = &output->text;

	for (size_t i = 0; i < nodes->count; i++) {
		const struct node *leaf = nodes->values[i];
		struct function *frames[MOST_DEPTH + 2];
		size_t count = 0;

		if (!leaf->instructions)
			continue;
		for (const struct node *node = leaf; node; node = node->parent)
			frames[count++] = node->function;
		while (count--) {
			const char *label = label_of(profile, frames[count]);

			put_frame(out, label);
			if (*label)
				buffer_char(out, count ? ';' : ' ');
		}
		buffer_unsigned(out, leaf->instructions);
		buffer_char(out, '\n');
		if (output_drain(output))
			return CLI_FAILED;
	}
	return 0;
}
