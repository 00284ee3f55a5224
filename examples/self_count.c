/* SPDX-License-Identifier: MIT */
/* Counts a stretch of this program: self_count [EVENTS] */
#include <stdio.h>
#include <stdlib.h>
#include <upmu/upmu.h>

#define BYTES (64 << 20)

static void touch_fresh_memory(void)
{
	volatile char *memory = malloc(BYTES);

	for (size_t at = 0; memory && at < BYTES; at += 4096)
		memory[at] = 1;
	free((void *)memory);
}

int main(int argc, char **argv)
{
	const char *events = argc > 1 ? argv[1] : "task-clock,page-faults,instructions";
	struct upmu_value values[16] = {UPMU_INIT(upmu_value)};
	struct upmu_set *set;
	int count = -1;

	if (upmu_open(&set, events, NULL) == 0 && upmu_start(set) == 0) {
		touch_fresh_memory();
		count = upmu_read(set, values, 16, 0);
	}
	if (count < 0)
		fprintf(stderr, "%s\n", upmu_last_error()->text);

	for (const struct upmu_value *value = values; value - values < count; value++) {
		if (value->quality == UPMU_UNAVAILABLE)
			printf("%-14s unavailable\n", value->event);
		else
			printf("%-14s %.*f%s%s, %s from %s\n", value->event, *value->unit ? 2 : 0,
			       value->value, *value->unit ? " " : "", value->unit,
			       upmu_quality_name(value->quality), value->source);
		if (*value->note)
			printf("%-14s %s\n", "", value->note);
	}
	upmu_close(set);
	return count < 0;
}
