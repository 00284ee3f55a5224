/* SPDX-License-Identifier: MIT */
/* Many threads on one handle, and the library's own thread. Run under ThreadSanitizer too. */
#include "real.h"

#define THREADS 4

static struct upmu_set *set;
static struct calls calls;
static struct worker worker;
static bool is_done;

static bool goes_on(void)
{
	return !__atomic_load_n(&is_done, __ATOMIC_ACQUIRE);
}

static uint64_t calls_so_far(void)
{
	return __atomic_load_n(&calls.count, __ATOMIC_ACQUIRE);
}

/* Runs `body` on several threads while the worker faults, and adds up their results. */
static uint64_t beside_the_worker(void *(*body)(void *), size_t pages)
{
	pthread_t threads[THREADS];
	uint64_t sum = 0;

	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(body, (void *)i);
	worker_do(&worker, touch_pages, pages);
	__atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
	for (size_t i = 0; i < THREADS; i++)
		sum += (uintptr_t)join_thread(threads[i]);
	return sum;
}

static void start_worker(void)
{
	require_own_tasks();
	workers_start(&worker, 1);
}

static void *take_counts(void *number)
{
	uintptr_t sum = 0;

	while (goes_on())
		sum += ((uintptr_t)number % 2 ? read_all : read_parts)(set, UPMU_READ_RESET)
		               .at[0]
		               .count;
	return (void *)sum;
}

TEST(threads_that_read_and_reset_share_out_every_count)
{
	start_worker();
	set = start_set("page-faults", OPTIONS(ON_THREAD(worker)));
	struct upmu_set *reference = start_set("page-faults", OPTIONS(ON_THREAD(worker)));
	uint64_t taken = beside_the_worker(take_counts, 20000);

	workers_end(&worker, 1);
	assert_true(read_first(reference).count >= 20000);
	assert_int_equal(taken + read_first(set).count, read_first(reference).count);
	upmu_close(set);
	upmu_close(reference);
}

static void *call_anything(void *number)
{
	uint64_t seed = (uintptr_t)number;

	while (goes_on()) {
		assert_ok(random_below(&seed, 4) ? upmu_start(set) : upmu_stop(set));
		assert_ok(upmu_change_period(set, 0, 1 + random_below(&seed, 20)));
		assert_ok(random_below(&seed, 2) ? upmu_dispatch(set, 0) : upmu_reset(set));
		assert_int_not_equal(read_first(set).quality, UPMU_SCALED);
		assert_string_equal(info_of(set, 0).event, "page-faults");
		overflows_of(set, 0);
	}
	return NULL;
}

TEST(any_thread_may_call_anything)
{
	start_worker();
	set = start_set("page-faults,task-clock/period=0/,duration_time/period=0/",
	                OPTIONS(ON_THREAD(worker), NOTING(&calls), .period = 10));
	worker_do(&worker, touch_pages, 100);
	beside_the_worker(call_anything, 20000);
	drain(set);
	assert_true(calls.count >= 10);
	assert_int_equal(overflows_of(set, 0).delivered, calls.count);
	upmu_close(set);
	workers_end(&worker, 1);
}

static void *watch_the_clock(void *unused)
{
	uint64_t last = 0;

	do {
		uint64_t now = read_first(set).count;

		assert_true(now >= last);
		last = now;
	} while (goes_on());
	return unused;
}

TEST(a_clock_read_directly_by_its_thread_never_falls_for_the_others)
{
	require_own_tasks();
	set = start_set("task-clock", NULL);
	pthread_t other = start_thread(watch_the_clock, NULL);

	for (uint64_t i = 0, last = 0; i < 20000; i++) {
		uint64_t now = read_first(set).count;

		assert_true(now >= last);
		last = now;
	}
	__atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
	join_thread(other);
	upmu_close(set);
}

static void *open_on_shared_machine(void *machine)
{
	for (int round = 0; round < 20; round++) {
		char wrong[32];
		struct upmu_set *own = start_set("cycles,task-clock", OPTIONS(.machine = machine));

		assert_int_equal(read_all(own, 0).count, 2);
		upmu_close(own);
		snprintf(wrong, sizeof wrong, "thread%d,", gettid());
		assert_fails(upmu_open(&own, wrong, OPTIONS(.machine = machine)), EINVAL);
		sched_yield();
		assert_contains(upmu_last_error()->what, wrong);
	}
	return NULL;
}

TEST(threads_share_a_machine_but_not_their_errors)
{
	struct upmu_machine *machine;
	pthread_t threads[THREADS];

	assert_ok(upmu_machine_open(&machine, NULL));
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(open_on_shared_machine, machine);
	for (size_t i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	assert_int_equal(upmu_last_error()->code, 0);
	upmu_machine_close(machine);
}

static void note_thread(struct upmu_set *own, const struct upmu_sample *sample, void *blocked)
{
	pthread_sigmask(SIG_SETMASK, NULL, blocked);
	read_first(own);
	note_call(own, sample, &calls);
}

TEST(the_librarys_thread_delivers_with_signals_blocked)
{
	sigset_t blocked;

	require_own_tasks();
	set = start_set("page-faults", OPTIONS(.flags = UPMU_OPEN_THREAD, .handler = note_thread,
	                                       .context = &blocked, .period = 100));
	touch_pages(10000);
	assert_ok(upmu_stop(set));
	uint64_t due = read_first(set).count / 100;
	AWAIT(calls_so_far() >= due);
	assert_fails(upmu_dispatch(set, 0), EBUSY);
	upmu_close(set);
	assert_int_equal(calls.count, due);
	assert_true(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD));
}

static void close_the_set(struct upmu_set *own, const struct upmu_sample *sample, void *context)
{
	note_call(own, sample, context);
	upmu_close(own);
}

TEST(the_librarys_thread_may_close_its_set)
{
	start_worker();
	int descriptors = open_descriptors();

	for (uint64_t round = 1; round <= 10; round++) {
		worker_do(&worker, touch_pages, 1);
		start_set("page-faults",
		          OPTIONS(ON_THREAD(worker), .flags = UPMU_OPEN_THREAD,
		                  .handler = close_the_set, .context = &calls, .period = 50));
		worker_do(&worker, touch_pages, 500);
		AWAIT(open_descriptors() == descriptors);
		assert_int_equal(calls_so_far(), round);
	}
	workers_end(&worker, 1);
}

static void linger(struct upmu_set *own, const struct upmu_sample *sample, void *has_left)
{
	note_call(own, sample, &calls);
	usleep(20000);
	read_first(own);
	*(bool *)has_left = true;
}

TEST(a_close_from_elsewhere_waits_for_the_handler)
{
	bool has_left = false;

	require_own_tasks();
	set = start_set("page-faults", OPTIONS(.flags = UPMU_OPEN_THREAD, .handler = linger,
	                                       .context = &has_left, .period = 1000));
	touch_pages(1000);
	AWAIT(calls_so_far() > 0);
	upmu_close(set);
	assert_true(has_left);
}

static void *wait_for(void *command)
{
	struct upmu_exit result = UPMU_INIT(upmu_exit);

	assert_ok(upmu_command_wait(command, &result, 0));
	return (void *)(intptr_t)result.status;
}

TEST(threads_may_wait_for_one_command)
{
	struct upmu_command *command;
	pthread_t threads[THREADS];

	assert_ok(upmu_command_prepare(&command,
	                               (const char *[]){"sh", "-c", "sleep 0.05; exit 3", NULL}));
	set = start_set("user_time", OPTIONS(.target = UPMU_TARGET_COMMAND, .command = command));
	assert_ok(upmu_command_run(command));
	for (size_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(wait_for, command);
	assert_int_equal(read_first(set).quality, UPMU_MEASURED);
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal((intptr_t)join_thread(threads[i]), W_EXITCODE(3, 0));
	upmu_command_close(command);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_that_read_and_reset_share_out_every_count),
		cmocka_unit_test(any_thread_may_call_anything),
		cmocka_unit_test(a_clock_read_directly_by_its_thread_never_falls_for_the_others),
		cmocka_unit_test(threads_share_a_machine_but_not_their_errors),
		cmocka_unit_test(the_librarys_thread_delivers_with_signals_blocked),
		cmocka_unit_test(the_librarys_thread_may_close_its_set),
		cmocka_unit_test(a_close_from_elsewhere_waits_for_the_handler),
		cmocka_unit_test(threads_may_wait_for_one_command),
	};

	return RUN_TESTS(tests);
}
