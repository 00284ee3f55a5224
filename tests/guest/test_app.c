/* SPDX-License-Identifier: MIT */
/*
 * A program's own events on arm64, while CPUs leave and arrive.
 * lab: cpus=4 timeout=300
 */
#include "support/lab.h"

#include <pthread.h>
#include <sys/rseq.h>
#include <upmu/app.h>

#define THREADS 8

UPMU_DEFINE_EVENT(hits, "Hits taken");

static int bring_all_online(void **state)
{
	(void)state;
	for (int cpu = 1; cpu < CPUS; cpu++)
		set_online(cpu, true);
	return 0;
}

static struct upmu_set *listen_to_self(const char *events, enum upmu_target target)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	pid_t pid = getpid();

	options.target = target;
	options.pids = &pid;
	options.pid_count = 1;
	return start_set(events, &options);
}

static void assert_exact(struct upmu_value value, uint64_t count)
{
	assert_string_equal(upmu_quality_name(value.quality), "measured");
	assert_int_equal(value.count, count);
}

static struct upmu_value read_cpu(struct upmu_set *set, int cpu)
{
	struct upmu_value value = UPMU_INIT(upmu_value);

	assert_succeeds(upmu_read_cpu(set, cpu, &value, 1, 0));
	return value;
}

static void fire_on(int cpu, uint64_t times)
{
	move_to_cpu(cpu);
	while (times--)
		UPMU_FIRE(hits, 1);
	move_to_cpu(0);
}

static void a_cpu_that_comes_online_counts_from_its_first_event(void **state)
{
	(void)state;
	set_online(3, false);
	/* A child makes its counters afresh, and so with the CPU away. */
	pid_t child = fork();
	if (child == 0) {
		struct upmu_set *set = listen_to_self("app:hits", UPMU_TARGET_MACHINE);

		fire_on(1, 5);
		set_online(3, true);
		fire_on(3, 1);
		assert_exact(read_cpu(set, 3), 1);
		assert_exact(read_one(set), 6);
		_exit(42);
	}
	int status = 0;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, W_EXITCODE(42, 0));
}

static void a_cpu_that_goes_offline_keeps_its_count(void **state)
{
	struct upmu_set *set = listen_to_self("app:hits", UPMU_TARGET_MACHINE);

	(void)state;
	fire_on(2, 1000);
	set_online(2, false);
	fire_on(1, 1);
	assert_exact(read_cpu(set, 2), 1000);
	assert_exact(read_one(set), 1001);
	set_online(2, true);
	fire_on(2, 10);
	assert_exact(read_cpu(set, 2), 1010);
	upmu_close(set);
}

static uint64_t fired;
static bool is_over;

static void fire_on_signal(int number)
{
	(void)number;
	UPMU_FIRE_KEY(hits, 0, 1);
	__atomic_add_fetch(&fired, 1, __ATOMIC_RELAXED);
}

static void *fire_until_over(void *unused)
{
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
		for (int key = 0; key < 10000; key++)
			UPMU_FIRE_KEY(hits, key % 100, 1);
		__atomic_add_fetch(&fired, 10000, __ATOMIC_RELAXED);
	}
	return unused;
}

static void fire_through_hotplug(const char *event, uint64_t at_least)
{
	struct upmu_set *set = listen_to_self(event, UPMU_TARGET_PROCESSES);
	pthread_t threads[THREADS];

	signal(SIGUSR1, fire_on_signal);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, fire_until_over, NULL), 0);
	for (int round = 0; round < 6 || __atomic_load_n(&fired, __ATOMIC_RELAXED) < at_least;
	     round++) {
		set_online(1 + round % (CPUS - 1), false);
		for (int i = 0; i < 10 * THREADS; i++)
			pthread_kill(threads[i % THREADS], SIGUSR1);
		assert_int_equal(read_one(set).quality, UPMU_MEASURED);
		set_online(1 + round % (CPUS - 1), true);
	}
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_exact(read_one(set), fired);
	printf("%s: %llu firings\n", event, (unsigned long long)fired);
	upmu_close(set);
}

static void totals_are_exact_through_hotplug(void **state)
{
	(void)state;
	assert_true(__rseq_size > 0);
	fire_through_hotplug("app:hits", 100000000);
}

static void keys_are_exact_through_hotplug(void **state)
{
	(void)state;
	fire_through_hotplug("app:hits.*", 1000000);
}

static void totals_are_exact_without_rseq(void **state)
{
	(void)state;
	if (!__rseq_size) {
		/* Each asks the kernel for its CPU, which is slow to emulate. */
		fire_through_hotplug("app:hits", 50000);
		return;
	}
	pid_t child = fork();
	if (child == 0) {
		assert_null(getenv("GLIBC_TUNABLES"));
		setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0", 1);
		setenv("UPMU_TEST", __func__, 1);
		execl("/proc/self/exe", "test_app", NULL);
		_exit(1);
	}
	int status = -1;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_cpu_that_comes_online_counts_from_its_first_event,
	                                  bring_all_online),
		cmocka_unit_test_teardown(a_cpu_that_goes_offline_keeps_its_count,
	                                  bring_all_online),
		cmocka_unit_test_teardown(totals_are_exact_through_hotplug, bring_all_online),
		cmocka_unit_test_teardown(keys_are_exact_through_hotplug, bring_all_online),
		cmocka_unit_test_teardown(totals_are_exact_without_rseq, bring_all_online),
	};

	return RUN_TESTS(tests);
}
