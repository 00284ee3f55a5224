/* SPDX-License-Identifier: MIT */
/*
 * Reading the calling thread's cycles from the counter registers. The references, for cycles and
 * for system calls, are opened here without the library.
 * lab: cpus=4
 */
#include "support/lab.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/syscall.h>

#define USER_ACCESS "/proc/sys/kernel/perf_user_access"

static int open_reference(uint32_t type, uint64_t config)
{
	struct perf_event_attr attr = {.size = sizeof attr, .type = type, .config = config};
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	assert_true(fd >= 0);
	return fd;
}

static int count_system_calls(void)
{
	FILE *file = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
	char id[32];

	assert_non_null(file);
	assert_non_null(fgets(id, sizeof id, file));
	fclose(file);
	return open_reference(PERF_TYPE_TRACEPOINT, strtoull(id, NULL, 10));
}

static uint64_t read_reference(int fd)
{
	uint64_t count;

	assert_int_equal(read(fd, &count, sizeof count), sizeof count);
	return count;
}

/* Reads a set of one event many times, checks it against read(), and counts the system calls. */
static uint64_t system_calls_for_reads(struct upmu_set *set, int reads)
{
	int cycles = open_reference(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	int calls = count_system_calls();

	read_one(set);
	uint64_t outer_start = read_reference(cycles);
	uint64_t first = read_one(set).count, last = first;
	uint64_t inner_start = read_reference(cycles);
	uint64_t calls_before = read_reference(calls);

	for (int i = 0; i < reads; i++) {
		uint64_t count = read_one(set).count;

		assert_between(count, last, INFINITY);
		last = count;
	}
	/* Reading the reference is itself a system call. */
	uint64_t made = read_reference(calls) - calls_before - 1;
	uint64_t inner = read_reference(cycles) - inner_start;
	struct upmu_value value = read_one(set);
	uint64_t outer = read_reference(cycles) - outer_start;

	assert_int_equal(value.quality, UPMU_MEASURED);
	assert_between(value.count - first, 0.99 * inner, 1.01 * outer);
	close(calls);
	close(cycles);
	return made;
}

static void a_million_reads_make_no_system_call(void **state)
{
	(void)state;
	write_setting(USER_ACCESS, 1);
	struct upmu_set *set = start_set("cycles", NULL);

	assert_int_equal(system_calls_for_reads(set, 1000000), 0);
	upmu_close(set);
}

static void reads_fall_back_without_user_access(void **state)
{
	(void)state;
	write_setting(USER_ACCESS, 0);
	struct upmu_set *set = start_set("cycles", NULL);

	assert_int_equal(system_calls_for_reads(set, 10000), 10000);
	upmu_close(set);
}

static void *read_from_another_thread(void *set)
{
	static struct upmu_value value = UPMU_INIT(upmu_value);

	move_to_cpu(2);
	return upmu_read(set, &value, 1, 0) == 1 ? &value : NULL;
}

/* Another thread has to ask the kernel, since its CPU's registers hold some other count. */
static void another_threads_read_lies_between_the_owners(void **state)
{
	pthread_t thread;
	void *theirs = NULL;

	(void)state;
	write_setting(USER_ACCESS, 1);
	move_to_cpu(1);
	struct upmu_set *set = start_set("cycles", NULL);

	spin_ms(50);
	double before = read_one(set).value;

	assert_int_equal(pthread_create(&thread, NULL, read_from_another_thread, set), 0);
	while (pthread_tryjoin_np(thread, &theirs) == EBUSY)
		run_instructions(1000);
	assert_non_null(theirs);
	assert_between(((struct upmu_value *)theirs)->value, before, read_one(set).value);
	upmu_close(set);
}

static void the_count_follows_the_thread_across_cpus(void **state)
{
	(void)state;
	write_setting(USER_ACCESS, 1);
	struct upmu_set *set = start_set("cycles", NULL);
	double last = 0;

	for (int move = 0; move < 40; move++) {
		move_to_cpu(move % CPUS);
		spin_ms(5);
		double now = read_one(set).value;

		assert_between(now, last + 4 * CYCLES_PER_MS, INFINITY);
		last = now;
	}
	/* A stopped counter has no register, so this is the kernel's own figure. */
	assert_succeeds(upmu_stop(set));
	assert_between(read_one(set).value, last, 1.5 * last);
	upmu_close(set);
}

static void multiplexed_events_are_still_scaled(void **state)
{
	struct upmu_value values[2 * COUNTERS];

	(void)state;
	write_setting(USER_ACCESS, 1);
	struct upmu_set *set = start_set(repeated("", "cycles", 2 * COUNTERS, ""), NULL);
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	spin_ms(1000);
	read_all(set, values, 2 * COUNTERS);
	uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;

	for (int i = 0; i < 2 * COUNTERS; i++) {
		assert_int_equal(values[i].quality, UPMU_SCALED);
		assert_near(values[i].value, used, 0.15);
	}
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_million_reads_make_no_system_call),
		cmocka_unit_test(reads_fall_back_without_user_access),
		cmocka_unit_test(another_threads_read_lies_between_the_owners),
		cmocka_unit_test(the_count_follows_the_thread_across_cpus),
		cmocka_unit_test(multiplexed_events_are_still_scaled),
	};

	return RUN_TESTS(tests);
}
