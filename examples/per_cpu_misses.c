/* SPDX-License-Identifier: MIT */
/*
 * A pinned last-level-miss counter and a cycle counter on every CPU, each with an overflow handler,
 * read and reset as it goes: per_cpu_misses [EVENT...]
 *
 * CPUs that go offline and come back are followed. Without a PMU, try: page-faults cpu-clock
 */
#include <stdio.h>
#include <unistd.h>
#include <upmu/upmu.h>

enum {
	MOST_CPUS = 8192,
	MOST_EVENTS = 8,
	ROUNDS = 5
};

static unsigned long overflows[MOST_CPUS][MOST_EVENTS];

/* Runs on the library's thread. A scheduler would act on sample->tid here. */
static void on_overflow(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	(void)set;
	(void)context;
	if (sample->index < MOST_EVENTS)
		__atomic_add_fetch(&overflows[sample->cpu][sample->index], 1, __ATOMIC_RELAXED);
}

static void print_round(struct upmu_set *set)
{
	struct upmu_value values[MOST_EVENTS] = {UPMU_INIT(upmu_value)};

	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		int count = upmu_read_cpu(set, cpu, values, MOST_EVENTS, UPMU_READ_RESET);

		for (int i = 0; i < count; i++)
			printf("CPU%-3d %-16s %14.0f %-4s %-11s %5lu overflows  %s\n", cpu,
			       values[i].event, values[i].value, values[i].unit,
			       upmu_quality_name(values[i].quality),
			       __atomic_exchange_n(&overflows[cpu][i], 0, __ATOMIC_RELAXED),
			       values[i].note);
	}
}

int main(int argc, char **argv)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	char events[1024] = "llc-misses/period=100000/D,cycles:D";
	struct upmu_set *set;

	for (int i = 1, used = 0; i < argc && i <= MOST_EVENTS; i++)
		used += snprintf(events + used, sizeof events - (size_t)used, "%s{%.100s}:D",
		                 used ? "," : "", argv[i]);
	options.target = UPMU_TARGET_MACHINE;
	options.flags = UPMU_OPEN_STRICT | UPMU_OPEN_THREAD;
	options.handler = on_overflow;
	options.period = 10000000;
	if (upmu_open(&set, events, &options) < 0 || upmu_start(set) < 0) {
		fprintf(stderr, "%s\n", upmu_last_error()->text);
		upmu_close(set);
		return 1;
	}
	for (int round = 0; round < ROUNDS; round++) {
		usleep(200000);
		print_round(set);
	}
	upmu_close(set);
	return 0;
}
