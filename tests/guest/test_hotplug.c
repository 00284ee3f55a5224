/* SPDX-License-Identifier: MIT */
/*
 * A machine-wide set while CPUs leave and arrive.
 * lab: cpus=4
 */
#include "support/lab.h"

#include <poll.h>

#define MOST_EVENTS 4

static int bring_all_online(void **state)
{
	(void)state;
	for (int cpu = 1; cpu < CPUS; cpu++)
		set_online(cpu, true);
	return 0;
}

static struct upmu_set *start_machine(const char *events, unsigned flags)
{
	struct upmu_options options = UPMU_INIT(upmu_options);

	options.target = UPMU_TARGET_MACHINE;
	options.flags = flags | UPMU_OPEN_STRICT;
	return start_set(events, &options);
}

static struct upmu_value read_cpu(struct upmu_set *set, int cpu, size_t index)
{
	struct upmu_value values[MOST_EVENTS] = {UPMU_INIT(upmu_value)};

	assert_succeeds(upmu_read_cpu(set, cpu, values, MOST_EVENTS, 0));
	return values[index];
}

/* For events that count a nanosecond at a time: cycles and cpu-clock. */
static void assert_advances(struct upmu_set *set, int cpu)
{
	for (size_t i = 0; i < upmu_event_count(set); i++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		uint64_t before = read_cpu(set, cpu, i).count;

		usleep(100000);
		uint64_t gain = read_cpu(set, cpu, i).count - before;

		assert_between(gain, 80 * CYCLES_PER_MS, 1.1 * (clock_ns(CLOCK_MONOTONIC) - start));
	}
}

static void assert_gap_noted(struct upmu_value value)
{
	assert_true(value.flags & UPMU_VALUE_GAP);
	assert_contains(value.note, "offline");
}

static void a_cpu_that_was_offline_at_the_open_arrives(void **state)
{
	(void)state;
	set_online(3, false);
	struct upmu_set *set = start_machine("cycles,cpu-clock", 0);
	struct pollfd work = {.fd = upmu_fd(set), .events = POLLIN};

	assert_succeeds(work.fd);
	usleep(100000);
	set_online(3, true);
	assert_int_equal(poll(&work, 1, 10000), 1);
	assert_succeeds(upmu_dispatch(set, 0));
	/* It counts from the dispatch, and not just from the first read. */
	usleep(200000);
	assert_between(read_cpu(set, 3, 0).value, 150 * CYCLES_PER_MS, INFINITY);
	assert_gap_noted(read_cpu(set, 3, 0));
	assert_false(read_cpu(set, 2, 0).flags & UPMU_VALUE_GAP);
	assert_advances(set, 3);
	upmu_close(set);
}

static void a_cpu_keeps_its_total_while_it_is_away(void **state)
{
	struct upmu_set *set = start_machine("cycles", 0);

	(void)state;
	usleep(200000);
	set_online(2, false);
	struct upmu_value away = read_cpu(set, 2, 0);

	assert_between(away.value, 150 * CYCLES_PER_MS, INFINITY);
	usleep(100000);
	assert_int_equal(read_cpu(set, 2, 0).count, away.count);
	set_online(2, true);
	assert_between(read_cpu(set, 2, 0).value, away.value, INFINITY);
	assert_advances(set, 2);
	assert_gap_noted(read_cpu(set, 2, 0));
	assert_gap_noted(read_one(set));

	assert_succeeds(upmu_reset(set));
	usleep(10000);
	assert_false(read_one(set).flags & UPMU_VALUE_GAP);
	upmu_close(set);
}

/* The CPU is online at each read, so only the dead counters show that it was ever away. */
static void a_cpu_that_left_and_returned_between_reads_is_reopened(void **state)
{
	struct upmu_set *set = start_machine("cycles,cpu-clock", 0);

	(void)state;
	assert_advances(set, 1);
	set_online(1, false);
	set_online(1, true);
	assert_advances(set, 1);
	assert_gap_noted(read_cpu(set, 1, 0));
	upmu_close(set);
}

/* The kernel takes a group apart when its CPU leaves. */
static void groups_are_rebuilt_and_their_members_keep_their_totals(void **state)
{
	struct upmu_set *set = start_machine("{cycles,cycles},{cpu-clock,cpu-clock}", 0);

	(void)state;
	usleep(300000);
	set_online(1, false);
	set_online(1, true);
	for (size_t i = 0; i < 4; i++)
		assert_between(read_cpu(set, 1, i).count, 250 * CYCLES_PER_MS, INFINITY);
	assert_advances(set, 1);
	upmu_close(set);
}

static void the_librarys_thread_follows_cpus_unasked(void **state)
{
	(void)state;
	set_online(3, false);
	struct upmu_set *set = start_machine("cycles", UPMU_OPEN_THREAD);

	set_online(3, true);
	usleep(1500000);
	assert_between(read_cpu(set, 3, 0).value, 300 * CYCLES_PER_MS, INFINITY);
	upmu_close(set);
}

/* The kernel announces no devices in a network namespace that another user namespace owns. */
static void enter_a_containers_network(void)
{
	char path[64];
	int status = -1;
	pid_t owner = fork();

	assert_true(owner >= 0);
	if (owner == 0)
		_exit(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 ? raise(SIGSTOP) : 1);
	assert_int_equal(waitpid(owner, &status, WUNTRACED), owner);
	assert_true(WIFSTOPPED(status));
	snprintf(path, sizeof path, "/proc/%d/ns/net", owner);
	int network = open(path, O_RDONLY | O_CLOEXEC);

	kill(owner, SIGKILL);
	waitpid(owner, NULL, 0);
	assert_int_equal(setns(network, CLONE_NEWNET), 0);
	close(network);
}

static void cpus_are_followed_in_a_container(void **state)
{
	enter_a_containers_network();
	the_librarys_thread_follows_cpus_unasked(state);
}

static void a_stopped_set_stays_stopped_on_a_cpu_that_arrives(void **state)
{
	(void)state;
	struct upmu_set *set = start_machine("cycles", 0);

	assert_succeeds(upmu_stop(set));
	uint64_t total = read_one(set).count;

	set_online(2, false);
	set_online(2, true);
	assert_succeeds(upmu_dispatch(set, 100));
	read_one(set);
	usleep(50000);
	assert_int_equal(read_one(set).count, total);
	assert_succeeds(upmu_start(set));
	assert_advances(set, 2);
	upmu_close(set);
}

static void count_sample(struct upmu_set *set, const struct upmu_sample *sample, void *context)
{
	(void)set;
	((int *)context)[sample->cpu]++;
}

static void overflows_resume_on_a_cpu_that_returns(void **state)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	int samples[CPUS] = {0};

	(void)state;
	options.target = UPMU_TARGET_MACHINE;
	options.handler = count_sample;
	options.context = samples;
	options.period = 20 * CYCLES_PER_MS;
	struct upmu_set *set = start_set("cycles", &options);

	set_online(1, false);
	assert_succeeds(upmu_dispatch(set, 100));
	samples[1] = 0;
	set_online(1, true);
	for (int wait = 0; wait < 500 && samples[1] < 5; wait++)
		assert_succeeds(upmu_dispatch(set, 20));
	assert_between(samples[1], 5, INFINITY);
	upmu_close(set);
}

#define HOTPLUG_TEST(test) cmocka_unit_test_setup(test, bring_all_online)

int main(void)
{
	const struct CMUnitTest tests[] = {
		HOTPLUG_TEST(a_cpu_that_was_offline_at_the_open_arrives),
		HOTPLUG_TEST(a_cpu_keeps_its_total_while_it_is_away),
		HOTPLUG_TEST(a_cpu_that_left_and_returned_between_reads_is_reopened),
		HOTPLUG_TEST(groups_are_rebuilt_and_their_members_keep_their_totals),
		HOTPLUG_TEST(the_librarys_thread_follows_cpus_unasked),
		HOTPLUG_TEST(cpus_are_followed_in_a_container),
		HOTPLUG_TEST(a_stopped_set_stays_stopped_on_a_cpu_that_arrives),
		HOTPLUG_TEST(overflows_resume_on_a_cpu_that_returns),
	};

	return RUN_TESTS(tests);
}
