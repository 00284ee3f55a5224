/* SPDX-License-Identifier: MIT */
/* What each committed entry means for the path through the code. */
#include "trace/flow/flow.h"

#define M_PROFILE_TAIL_CHAIN 0xfffffffe

static struct upmu_course *course_of(const struct upmu_flow *flow)
{
	return &flow->state->course;
}

static void forget_returns(struct upmu_course *course)
{
	memset(course->returns, 0, course->return_count * sizeof course->returns[0]);
	course->return_count = 0;
	course->may_return = false;
}

static void push_return(struct upmu_course *course, uint64_t address)
{
	if (course->holds_returns)
		return;
	if (course->return_count == UPMU_RETURN_ENTRIES)
		memmove(course->returns, course->returns + 1,
		        --course->return_count * sizeof course->returns[0]);
	course->returns[course->return_count++] = address;
}

/* The tracer leaves out a target that is on top of its return stack. */
static void settle_return(struct upmu_course *course)
{
	if (course->may_return && course->return_count) {
		upmu_course_go(course, course->returns[--course->return_count]);
		course->returns[course->return_count] = 0;
	}
	course->may_return = false;
}

static bool knows_place(const struct upmu_course *course)
{
	return course->has_address && course->has_context;
}

/* Calls and returns go unseen from here on, so the stack would give wrong addresses. */
static void put_gap(struct upmu_flow *flow, uint64_t address)
{
	upmu_output_put(flow->output,
	                (struct upmu_trace_element){.kind = UPMU_TRACE_GAP, .address = address});
	upmu_course_stray(course_of(flow), address);
	forget_returns(course_of(flow));
}

/* What there is of a block that ends at unreadable memory. */
static void put_last_range(struct upmu_flow *flow, struct upmu_trace_element range)
{
	range.flags |= UPMU_TRACE_TAKEN;
	if (range.count)
		upmu_output_range(flow->output, range);
	put_gap(flow, range.end);
	flow->output->totals.lost_branches++;
}

void upmu_follow_exit(struct upmu_flow *flow, const upmu_link *exit)
{
	if (*exit == UPMU_LINK_UNKNOWN)
		upmu_course_stray(course_of(flow), upmu_exit_block(&flow->blocks, exit)->range.end);
	else
		upmu_course_go(course_of(flow), upmu_marked(upmu_exit_place(&flow->blocks, exit)));
}

static void leave_block(struct upmu_flow *flow, const struct upmu_block *block, bool taken)
{
	const struct upmu_trace_element *range = &block->range;
	struct upmu_course *course = course_of(flow);

	if (taken && flow->setting.dialect->has_return_stack) {
		if (upmu_is_call(range->detail))
			push_return(course,
			            upmu_marked((struct upmu_place){range->end, range->isa}));
		course->may_return = upmu_is_indirect(range->detail);
	}
	upmu_follow_exit(flow, &block->exits[taken]);
}

static const struct upmu_block *find_block(struct upmu_flow *flow, uint64_t address)
{
	upmu_blocks_reserve(&flow->blocks, 1);
	return upmu_block_at(&flow->blocks, upmu_flow_recall(flow, address));
}

void upmu_follow_atom(struct upmu_flow *flow, bool taken)
{
	struct upmu_course *course = course_of(flow);

	settle_return(course);
	if (!knows_place(course)) {
		flow->output->totals.lost_branches++;
		return;
	}

	const struct upmu_block *block = find_block(flow, course->address);
	if (!block->range.detail) {
		put_last_range(flow, block->range);
		return;
	}
	upmu_output_range(flow->output, block->range);
	flow->output->at[-1].flags |= taken;
	leave_block(flow, block, taken);
}

void upmu_follow_address(struct upmu_flow *flow, uint64_t address)
{
	struct upmu_course *course = course_of(flow);

	upmu_course_go(course, address);
	course->may_return = false;
	course->holds_returns = false;
}

static void put_walk(struct upmu_flow *flow, uint64_t start, struct upmu_mode mode,
                     const struct upmu_walk *walk)
{
	uint8_t size_flag = walk->last.bytes == 2 ? UPMU_TRACE_SHORT : 0;

	if (walk->count)
		upmu_output_range(flow->output, (struct upmu_trace_element){
							.address = start,
							.end = walk->end,
							.count = walk->count,
							.flags = UPMU_TRACE_TAKEN | size_flag,
							.detail = walk->last.ending,
							.isa = (uint8_t)mode.isa,
						});
}

void upmu_follow_exception(struct upmu_flow *flow, const struct upmu_trace_element *exception,
                           uint64_t address)
{
	struct upmu_course *course = course_of(flow);
	uint64_t end = upmu_unmarked(address);

	/* With `detail`, its address is also the last branch's target. */
	if (exception->detail)
		upmu_follow_address(flow, address);
	settle_return(course);

	uint64_t start = upmu_unmarked(course->address);
	bool is_chained = flow->setting.dialect->profile != UPMU_TRACE_PROFILE_A &&
	                  end == M_PROFILE_TAIL_CHAIN;
	if (knows_place(course) && start < end && !is_chained) {
		struct upmu_mode mode = upmu_flow_mode(flow, course->address);
		struct upmu_walk walk =
			upmu_walk_to_address(&flow->blocks.walker, mode, start, end);

		put_walk(flow, start, mode, &walk);
		course->address += walk.end - start;
		if (walk.hit_gap)
			put_gap(flow, walk.end);
	}
	upmu_output_put(flow->output, (struct upmu_trace_element){
					      .kind = UPMU_TRACE_EXCEPTION,
					      .address = end,
					      .count = exception->count,
				      });
}

static bool is_branch(unsigned ending)
{
	return upmu_is_direct(ending) || upmu_is_indirect(ending);
}

/* `count` instructions, or fewer if a branch comes first. */
static struct upmu_walk walk_to_branch(struct upmu_flow *flow, struct upmu_mode mode,
                                       uint64_t start, uint32_t count)
{
	struct upmu_walk walk = {.end = start};

	while (walk.count < count && !walk.hit_gap && !is_branch(walk.last.ending)) {
		uint32_t before = walk.count;

		walk = upmu_walk_to_waypoint(&flow->blocks.walker, mode, walk.end, count - before);
		walk.count += before;
	}
	return walk;
}

void upmu_follow_q(struct upmu_flow *flow, uint32_t count, uint64_t address)
{
	struct upmu_course *course = course_of(flow);

	settle_return(course);

	struct upmu_mode mode = upmu_flow_mode(flow, course->address);
	uint64_t start = upmu_unmarked(course->address), next = upmu_unmarked(address);
	struct upmu_walk walk = walk_to_branch(flow, mode, start, knows_place(course) ? count : 0);
	if (count && walk.count == count && (walk.end == next || is_branch(walk.last.ending)))
		put_walk(flow, start, mode, &walk);
	else
		upmu_output_put(flow->output, (struct upmu_trace_element){
						      .kind = UPMU_TRACE_NO_PATH,
						      .address = start,
						      .end = next,
						      .count = count,
					      });
	upmu_follow_address(flow, address);
}

/* The waypoint at `address` was taken, and none before it was. */
static void follow_source(struct upmu_flow *flow, uint64_t address)
{
	struct upmu_course *course = course_of(flow);

	settle_return(course);
	if (!course->has_context) {
		flow->output->totals.lost_branches++;
		return;
	}

	/* No waypoint before it was taken, so the instruction set is the same, whatever it says. */
	if (course->has_address)
		address = upmu_unmarked(address) | (course->address & 1);

	struct upmu_walker *walker = &flow->blocks.walker;
	struct upmu_mode mode = upmu_flow_mode(flow, address);
	uint64_t source = upmu_unmarked(address), start = upmu_unmarked(course->address);
	struct upmu_walk last = upmu_walk_to_waypoint(walker, mode, source, 1);
	if (last.hit_gap) {
		put_gap(flow, source);
		flow->output->totals.lost_branches++;
		return;
	}
	if (!course->has_address || start > source)
		start = source;

	struct upmu_walk before = upmu_walk_to_address(walker, mode, start, source);
	if (before.hit_gap) {
		put_gap(flow, before.end);
		start = source;
	} else {
		last.count += before.count;
	}
	put_walk(flow, start, mode, &last);
	if (last.last.ending)
		leave_block(flow, find_block(flow, address), true);
	else
		upmu_course_go(course, address + last.last.bytes);
}

static void find_owner(struct upmu_flow *flow, pid_t tid)
{
	struct upmu_course *course = course_of(flow);

	course->owner = upmu_spaces_owner(flow->blocks.walker.spaces, tid, course->time);
	upmu_output_own(flow->output, course->owner);
}

static void follow_context(struct upmu_flow *flow, struct upmu_trace_element context)
{
	struct upmu_course *course = course_of(flow);
	bool by_vmid = flow->setting.dialect->vmid_is_thread;

	course->has_context = true;
	course->is_64_bit = !!(context.flags & UPMU_TRACE_64_BIT);
	if (context.flags & UPMU_TRACE_HAS_CONTEXT_ID)
		course->context_id = (uint32_t)context.address;
	if (context.flags & UPMU_TRACE_HAS_VMID)
		course->vmid = (uint32_t)context.value;
	if (flow->setting.contexts_name_threads &&
	    context.flags & (by_vmid ? UPMU_TRACE_HAS_VMID : UPMU_TRACE_HAS_CONTEXT_ID))
		find_owner(flow, (pid_t)(by_vmid ? course->vmid : course->context_id));
	course->known_ids |= context.flags & (UPMU_TRACE_HAS_CONTEXT_ID | UPMU_TRACE_HAS_VMID);
	context.flags |= course->known_ids;
	context.address = course->context_id;
	context.value = course->vmid;
	upmu_output_put(flow->output, context);
}

static void follow_timestamp(struct upmu_flow *flow, uint64_t ticks)
{
	const struct upmu_clock *clock = flow->setting.clock;

	if (!clock || !ticks)
		return;
	ticks = clock->base + ((ticks - clock->base) & clock->mask);
	course_of(flow)->time =
		clock->zero +
		(uint64_t)((unsigned __int128)ticks * clock->multiplier >> clock->shift);
	find_owner(flow, course_of(flow)->owner.tid);
}

void upmu_follow_entry(struct upmu_flow *flow, const struct upmu_trace_element *entry)
{
	struct upmu_course *course = course_of(flow);

	switch (entry->kind) {
	case UPMU_ENTRY_ADDRESS:
		upmu_follow_address(flow, entry->address);
		return;
	case UPMU_ENTRY_SOURCE:
		follow_source(flow, entry->address);
		return;
	case UPMU_ENTRY_RESET:
		upmu_course_stray(course, 0);
		forget_returns(course);
		upmu_output_put(flow->output,
		                (struct upmu_trace_element){.kind = UPMU_TRACE_EXCEPTION});
		return;
	case UPMU_ENTRY_INFO:
		settle_return(course);
		forget_returns(course);
		course->holds_returns = flow->setting.dialect->has_return_stack;
		return;
	case UPMU_ENTRY_MARKER:
		course->saw_marker = true;
		return;
	case UPMU_TRACE_ON:
		forget_returns(course);
		break;
	case UPMU_TRACE_CONTEXT:
		follow_context(flow, *entry);
		return;
	case UPMU_TRACE_TIMESTAMP:
		/* Without its marker, nothing says which instruction it belongs to. */
		if (flow->setting.dialect->has_timestamp_markers && !course->saw_marker)
			return;
		follow_timestamp(flow, entry->value);
		break;
	default:
		break;
	}
	upmu_output_put(flow->output, *entry);
}
