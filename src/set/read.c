/* SPDX-License-Identifier: MIT */
/* From readings to tallies, and from tallies to values. This is the hot path. */
#include "base/sized.h"
#include "set/set.h"

/* Says whether the reading can be used. */
__attribute__((noinline)) static bool note_status(struct upmu_batch *batch, int status,
                                                  const struct upmu_reading *reading)
{
	unsigned passing = batch->trouble & (UPMU_IS_EVICTED | UPMU_IS_UNREADABLE);

	for (size_t i = 0; i < batch->count; i++)
		batch->slots[i].tally->conditions &= ~passing;
	batch->trouble = status < 0                    ? UPMU_IS_UNREADABLE
	                 : status == UPMU_READ_EVICTED ? UPMU_IS_EVICTED
	                                               : 0;
	upmu_batch_mark(batch, batch->trouble |
	                               (status == UPMU_READ_INEXACT ? UPMU_WAS_INEXACT : 0) |
	                               (status == UPMU_READ_RECOVERED || (passing & UPMU_IS_EVICTED)
	                                        ? UPMU_WAS_EVICTED
	                                        : 0));
	if (batch->trouble || !batch->needs_baseline)
		return !batch->trouble;

	batch->needs_baseline = false;
	batch->last_enabled_ns = reading->enabled_ns;
	batch->last_running_ns = reading->running_ns;
	for (size_t i = 0; i < batch->count; i++)
		batch->slots[i].last = reading->values[i];
	return true;
}

/* A reading taken without the kernel can run a little ahead of the next one taken with it. */
static inline uint64_t advance(uint64_t *last, uint64_t now)
{
	uint64_t step = now - *last;

	if (UPMU_UNLIKELY((int64_t)step < 0))
		return 0;
	*last = now;
	return step;
}

__attribute__((always_inline)) static inline void read_batch(struct upmu_batch *batch)
{
	struct upmu_reading reading;

	if (UPMU_UNLIKELY(!batch->handle)) {
		upmu_batch_mark(batch, batch->trouble);
		return;
	}
	int status = batch->read(batch->handle, &reading);
	if (UPMU_UNLIKELY(status || batch->trouble || batch->needs_baseline) &&
	    !note_status(batch, status, &reading))
		return;

	struct upmu_counts interval;
	interval.running_ns = advance(&batch->last_running_ns, reading.running_ns);
	interval.enabled_ns = batch->never_waits
	                              ? interval.running_ns
	                              : advance(&batch->last_enabled_ns, reading.enabled_ns);
	for (size_t i = 0; i < batch->count; i++) {
		struct upmu_tally *tally = batch->slots[i].tally;

		interval.raw = advance(&batch->slots[i].last, reading.values[i]);
		if (UPMU_UNLIKELY(tally->is_level))
			interval.raw = reading.values[i] - tally->total.raw;
		if (UPMU_UNLIKELY(tally->sharers > 1))
			upmu_counts_add(&tally->waiting, interval);
		else
			upmu_tally_add(tally, interval);
	}
}

void upmu_batch_read(struct upmu_batch *batch)
{
	read_batch(batch);
}

__attribute__((always_inline)) static inline void read_everything(struct upmu_set *set)
{
	if (!set->is_running)
		return;
	if (UPMU_UNLIKELY(set->watches_cpus))
		upmu_hotplug_follow(set, 0, (int)set->cpus.count);
	for (size_t i = 0; i < set->batches.count; i++)
		read_batch(set->batches.items[i]);
}

/* Whether the tally's 0 would stand for "unknown". */
static inline bool is_blind(const struct upmu_tally *tally)
{
	return !tally->total.running_ns && !tally->total.raw &&
	       (tally->total.enabled_ns ||
	        (tally->conditions & (UPMU_IS_EVICTED | UPMU_IS_UNREADABLE)));
}

/* Adds up `count` of the event's tallies. `value` has our own size. */
__attribute__((always_inline)) static inline void sum(struct upmu_set *set,
                                                      struct upmu_event *event,
                                                      struct upmu_tally **tallies, size_t count,
                                                      unsigned flags, struct upmu_value *value)
{
	struct upmu_counts total = {0};
	unsigned conditions = set->was_started ? 0 : UPMU_NOT_STARTED;
	uint64_t scaled = 0;
	double in_units = 0;
	bool any_seen = false, any_blind = false;

	*value = event->blank;
	if (UPMU_UNLIKELY(!event->alternative))
		return;
	for (size_t i = 0; i < count; i++) {
		struct upmu_tally *tally = tallies[i];

		if (UPMU_UNLIKELY(tally->sharers > 1))
			upmu_tally_settle_shared(tally);
		uint64_t steps = tally->total.raw + tally->scaled_up;
		upmu_counts_add(&total, tally->total);
		scaled += steps;
		in_units += (double)steps * tally->scale;
		conditions |= tally->conditions;
		if (UPMU_LIKELY(tally->total.running_ns || tally->total.raw))
			any_seen = true;
		else
			any_blind |= is_blind(tally);
		if (flags & UPMU_READ_RESET)
			upmu_tally_reset(tally);
	}
	value->value = in_units;
	value->count = scaled;
	value->raw = total.raw;
	value->enabled_ns = total.enabled_ns;
	value->running_ns = total.running_ns;
	if (UPMU_UNLIKELY(any_blind))
		conditions |= any_seen ? UPMU_PART_NEVER_RAN : UPMU_NEVER_RAN;
	if (UPMU_UNLIKELY(conditions))
		upmu_apply_conditions(set, event, conditions, value);
}

static void put(struct upmu_value *values, size_t stride, size_t index,
                const struct upmu_value *value)
{
	upmu_sized_write((char *)values + index * stride, stride, value, sizeof *value);
}

__attribute__((noinline)) static int check_request(const struct upmu_set *set,
                                                   const struct upmu_value *values, size_t capacity,
                                                   unsigned flags)
{
	if (flags & ~UPMU_READ_RESET)
		return UPMU_FAIL(EINVAL, ("cannot read the set"), ("a flag is unknown"),
		                 ("give 0 or UPMU_READ_RESET"));
	if (capacity < upmu_event_count(set))
		return UPMU_FAIL(ENOSPC, ("cannot read the set"),
		                 ("it has %zu events, and there is room for %zu",
		                  upmu_event_count(set), capacity),
		                 ("make room for upmu_event_count values"));
	return upmu_sized_check(values);
}

__attribute__((noinline)) static void sum_for_other_size(struct upmu_set *set,
                                                         struct upmu_value *values, unsigned flags)
{
	UPMU_EACH(event, set->events) {
		struct upmu_value value;

		sum(set, event, event->tallies.items, event->tallies.count, flags, &value);
		put(values, values->size, value.index, &value);
	}
}

int upmu_read(struct upmu_set *set, struct upmu_value *values, size_t capacity, unsigned flags)
{
	bool is_plain = set && values && capacity >= set->events.count &&
	                values->size == sizeof *values && !(flags & ~UPMU_READ_RESET);
	int result = UPMU_LIKELY(is_plain) ? 0 : check_request(set, values, capacity, flags);

	if (UPMU_LIKELY(result == 0))
		result = upmu_set_lock(set);
	if (UPMU_UNLIKELY(result < 0))
		return result;
	read_everything(set);
	size_t count = set->events.count;
	if (UPMU_UNLIKELY(!is_plain))
		sum_for_other_size(set, values, flags);
	else
		for (struct upmu_event *event = set->events.items, *end = event + count;
		     event < end; event++)
			sum(set, event, event->tallies.items, event->tallies.count, flags,
			    values++);
	upmu_set_unlock(set);
	return (int)count;
}

/* The end of the run of tallies from `first` that are at one place. Says if any is shown. */
static size_t end_of_part(const struct upmu_event *event, size_t first, bool *is_shown)
{
	struct upmu_tally *const *tallies = event->tallies.items;
	size_t end = first;

	for (*is_shown = false;
	     end < event->tallies.count && tallies[end]->cpu == tallies[first]->cpu &&
	     tallies[end]->tid == tallies[first]->tid;
	     end++)
		*is_shown |= tallies[end]->is_shown;
	return end;
}

static void sum_part(struct upmu_set *set, struct upmu_event *event, size_t first, size_t end,
                     unsigned flags, struct upmu_value *value)
{
	sum(set, event, end > first ? event->tallies.items + first : NULL, end - first, flags,
	    value);
	if (end == first)
		return;
	value->cpu = event->tallies.items[first]->cpu;
	value->tid = event->tallies.items[first]->tid;
	if (value->cpu >= 0)
		value->scope = event->cpu_scope;
}

/* Writes the parts if `values` is not NULL, and counts them either way. */
static size_t visit_parts(struct upmu_set *set, struct upmu_value *values, unsigned flags)
{
	struct upmu_value value;
	size_t count = 0;

	UPMU_EACH(event, set->events) {
		size_t before = count;
		bool is_shown;

		for (size_t first = 0, end; first < event->tallies.count; first = end) {
			end = end_of_part(event, first, &is_shown);
			if (is_shown && values) {
				sum_part(set, event, first, end, flags, &value);
				put(values, values->size, count, &value);
			}
			count += is_shown;
		}
		if (count == before && values) {
			sum_part(set, event, 0, 0, flags, &value);
			put(values, values->size, count, &value);
		}
		count += count == before;
	}
	return count;
}

int upmu_read_parts(struct upmu_set *set, struct upmu_value *values, size_t capacity,
                    unsigned flags)
{
	int result = capacity ? check_request(NULL, values, capacity, flags) : 0;

	if (result == 0)
		result = upmu_set_lock(set);
	if (result < 0)
		return result;
	if (capacity)
		read_everything(set);
	size_t count = visit_parts(set, NULL, flags);
	if (count <= capacity)
		visit_parts(set, values, flags);
	upmu_set_unlock(set);
	return (int)count;
}

static void sum_cpu(struct upmu_set *set, struct upmu_event *event, int cpu, unsigned flags,
                    struct upmu_value *value)
{
	size_t first = 0, end = event->tallies.count;
	bool is_shown = false;

	while (first < end) {
		size_t middle = first + (end - first) / 2;

		if (event->tallies.items[middle]->cpu < cpu)
			first = middle + 1;
		else
			end = middle;
	}
	if (first < event->tallies.count && event->tallies.items[first]->cpu == cpu)
		end = end_of_part(event, first, &is_shown);
	if (is_shown) {
		sum_part(set, event, first, end, flags, value);
		return;
	}
	*value = event->blank;
	value->cpu = cpu;
	if (event->alternative)
		upmu_apply_conditions(set, event, UPMU_NOT_HERE, value);
}

int upmu_read_cpu(struct upmu_set *set, int cpu, struct upmu_value *values, size_t capacity,
                  unsigned flags)
{
	int result = check_request(set, values, capacity, flags);

	if (result == 0 && set &&
	    (cpu < 0 || (size_t)cpu >= set->cpus.count || !set->cpus.items[cpu].is_wanted))
		return UPMU_FAIL(
			ENODEV, ("cannot read CPU %d", cpu), ("the set does not count that CPU"),
			("open it on the machine, or on a list of CPUs that has this one"));
	if (result == 0)
		result = upmu_set_lock(set);
	if (result < 0)
		return result;
	if (set->is_running) {
		upmu_hotplug_follow(set, cpu, cpu + 1);
		UPMU_EACH(batch, set->cpus.items[cpu].batches)
			upmu_batch_read(*batch);
	}
	UPMU_EACH(event, set->events) {
		struct upmu_value value;

		sum_cpu(set, event, cpu, flags, &value);
		put(values, values->size, value.index, &value);
	}
	upmu_set_unlock(set);
	return (int)upmu_event_count(set);
}

int upmu_reset(struct upmu_set *set)
{
	int result = upmu_set_lock(set);

	if (result < 0)
		return result;
	read_everything(set);
	UPMU_EACH(event, set->events)
		UPMU_EACH(tally, event->tallies)
			upmu_tally_reset(*tally);
	upmu_set_unlock(set);
	return 0;
}
