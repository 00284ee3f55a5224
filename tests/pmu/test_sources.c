/* SPDX-License-Identifier: MIT */
/* Each source of counts on the running kernel, against a number known some other way. */
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/resource.h>

#include "real.h"

static uint64_t own_switches(void)
{
	struct rusage usage;

	assert_int_equal(getrusage(RUSAGE_THREAD, &usage), 0);
	return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

TEST(context_switches_equal_the_kernels_own_account)
{
	struct upmu_set *set = open_set("context-switches", NULL);
	uint64_t before_start = own_switches();

	assert_ok(upmu_start(set));
	uint64_t after_start = own_switches();
	/* More than one page of records holds. */
	while (own_switches() - after_start < 700)
		nap(1);
	uint64_t before_read = own_switches();
	struct upmu_value value = read_first(set);
	assert_in_range(value.count, before_read - after_start, own_switches() - before_start);
	assert_int_equal(value.quality, UPMU_MEASURED);
	assert_int_equal(value.flags, 0);
	upmu_close(set);
}

static void *nap_and_tell(void *unused)
{
	(void)unused;
	nap(100);
	return (void *)(uintptr_t)own_switches();
}

TEST(so_do_those_of_new_threads)
{
	require_own_tasks();
	uint64_t before = own_switches();
	struct upmu_set *set = start_set("context-switches", OPTIONS(.flags = UPMU_OPEN_INHERIT));
	uint64_t theirs = (uintptr_t)join_thread(start_thread(nap_and_tell, NULL));
	struct upmu_value value = read_first(set);

	/* The thread may be switched a few more times as it ends. */
	assert_in_range(value.count, theirs, theirs + own_switches() - before + 20);
	assert_int_equal(value.quality, UPMU_MEASURED);
	upmu_close(set);
}

/* The kernel's own count of this thread's reads, less those that fetch it. */
static uint64_t read_calls(void)
{
	static uint64_t own;
	char text[512] = "";
	int fd = open("/proc/thread-self/io", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		SKIP("/proc/thread-self/io, which counts reads, cannot be opened: %s",
		     strerror(errno));
	assert_true(read(fd, text, sizeof text - 1) > 0);
	close(fd);
	const char *line = strstr(text, "syscr: ");
	assert_non_null(line);
	return strtoull(line + strlen("syscr: "), NULL, 10) - own++;
}

TEST(task_clock_needs_no_read_between_switches)
{
	struct upmu_value value = UPMU_INIT(upmu_value);

	require_own_tasks();
	uint64_t calls = read_calls(), switches = own_switches(), last = 0;
	uint64_t wall = clock_ns(CLOCK_MONOTONIC);
	struct upmu_set *set = start_set("task-clock", NULL);

	for (int i = 0; i < 100000; i++) {
		assert_ok(upmu_read(set, &value, 1, 0));
		assert_true(value.count >= last);
		last = value.count;
		if (i % 1000 == 0)
			nap(1);
	}
	calls = read_calls() - calls;
	assert_in_range(calls, 1, own_switches() - switches + 20);
	assert_in_range(last, 1, clock_ns(CLOCK_MONOTONIC) - wall);
	assert_int_equal(value.quality, UPMU_MEASURED);
	upmu_close(set);
}

TEST(task_clock_read_directly_stays_between_the_kernels_readings)
{
	pid_t tid = gettid();
	const struct upmu_options *by_kernel =
		OPTIONS(.target = UPMU_TARGET_THREADS, .pids = &tid, .pid_count = 1);

	require_own_tasks();
	struct upmu_set *earlier = start_set("task-clock", by_kernel);
	struct upmu_set *direct = start_set("task-clock", NULL);
	read_first(direct);
	struct upmu_set *later = start_set("task-clock", by_kernel);
	for (int round = 0; round < 10; round++) {
		usleep(2000);
		read_first(direct);
		spin_ms(2);
		uint64_t least = read_first(later).count, count = read_first(direct).count;
		/* The two clocks may be slewed apart, by far less than this. */
		assert_in_range(count, least - least / 10, read_first(earlier).count * 11 / 10);
	}
	upmu_close(earlier);
	upmu_close(direct);
	upmu_close(later);
}

TEST(a_group_of_four_is_one_read)
{
	require_own_tasks();
	struct upmu_set *set = start_set("{faults,minor-faults,major-faults,task-clock}", NULL);
	uint64_t calls = read_calls();

	for (int i = 0; i < 100; i++)
		read_all(set, 0);
	assert_int_equal(read_calls() - calls, 100);
	upmu_close(set);
}

static bool allows_register_reads(void)
{
	struct perf_event_attr attr =
		USER_EVENT(.size = sizeof attr, .config = PERF_COUNT_HW_CPU_CYCLES);

#if defined(__aarch64__)
	attr.config1 = 2;
#endif
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0L);
	if (fd < 0)
		SKIP("cycles cannot be counted here, as without a PMU: %s", strerror(errno));
	struct perf_event_mmap_page *page = mmap(NULL, sizeof *page, PROT_READ, MAP_SHARED, fd, 0);
	assert_true(page != MAP_FAILED);
	bool allows = page->cap_user_rdpmc && page->index;
	munmap(page, sizeof *page);
	close(fd);
	return allows;
}

TEST(a_real_pmus_registers_agree_with_the_kernel)
{
	stay_on_this_cpu();
	if (!allows_register_reads())
		SKIP("the kernel does not let this thread read its counters' registers");
	struct upmu_set *set = start_set("cycles:u", NULL);
	bool is_hybrid = strstr(info_of(set, 0).source, " + ");
	uint64_t calls = read_calls(), last = 0;

	for (int i = 0; i < 10000; i++) {
		uint64_t count = read_first(set).raw;

		assert_true(count >= last);
		last = count;
	}
	assert_ok(upmu_stop(set));
	/* The other kinds of core's counters are off the CPU, so only the kernel can read them. */
	if (!is_hybrid)
		assert_in_range(read_calls() - calls, 0, 1000);
	assert_in_range(read_first(set).raw, last, 2 * last);
	upmu_close(set);
}

static volatile uint64_t watched[2];

__attribute__((noinline)) static void store(uint64_t number)
{
	watched[0] = number;
}

TEST(breakpoints_count_exactly)
{
	char events[128];

	require("with a breakpoint",
	        USER_EVENT(.type = PERF_TYPE_BREAKPOINT, .bp_type = HW_BREAKPOINT_W,
	                   .bp_addr = (uintptr_t)watched, .bp_len = 8),
	        0, -1);
#if !defined(__x86_64__)
	SKIP("only x86 steps past a counted breakpoint on every kernel");
#endif
	snprintf(events, sizeof events, "mem:%p/8:w:u,mem:%p/8:rw:u,mem:%p:x:u", (void *)watched,
	         (void *)(watched + 1), (void *)store);
	struct upmu_set *set = start_set(events, NULL);
	void (*volatile call)(uint64_t) = store;
	for (int i = 0; i < 100; i++) {
		call(watched[1]);
		watched[0] = watched[0] + 1;
		watched[1] = 1;
		watched[1] = 2;
	}
	struct values values = read_all(set, 0);
	assert_measured(values.at[0], 200);
	assert_measured(values.at[1], 300);
	assert_measured(values.at[2], 100);
	upmu_close(set);
}

TEST(tracepoints_count_exactly_under_their_own_names)
{
	char tracepoint[64] = "";
	FILE *kinds = fopen("/proc/filesystems", "re");

	assert_non_null(kinds);
	while (fgets(tracepoint, sizeof tracepoint, kinds) && !strstr(tracepoint, "tracefs"))
		continue;
	fclose(kinds);
	require_cpus();
	if (geteuid() != 0 || !strstr(tracepoint, "tracefs"))
		SKIP("tracepoints need root, and a kernel with tracefs");
	struct upmu_set *set = start_set("task:task_[nr]e[wn]*", NULL);
	if (strstr(info_of(set, 0).why, "tracefs")) {
		upmu_close(set);
		SKIP("tracefs is not mounted, and this root may not mount it");
	}
	for (int i = 0; i < 5; i++)
		prctl(PR_SET_NAME, "renamed");
	touch_in_new_child(0);
	struct values values = read_all(set, 0);
	assert_int_equal(values.count, 2);
	assert_string_equal(values.at[0].event, "task:task_newtask");
	assert_measured(values.at[0], 1);
	assert_string_equal(values.at[1].event, "task:task_rename");
	assert_measured(values.at[1], 5);
	upmu_close(set);
}

TEST(duration_time_leaves_out_the_pauses)
{
	struct upmu_set *set = open_set("duration_time", NULL);
	uint64_t least = 0, most = 0;

	for (int round = 0; round < 3; round++) {
		usleep(2000);
		most -= clock_ns(CLOCK_MONOTONIC);
		assert_ok(upmu_start(set));
		least -= clock_ns(CLOCK_MONOTONIC);
		usleep(2000);
		least += clock_ns(CLOCK_MONOTONIC);
		assert_ok(upmu_stop(set));
		most += clock_ns(CLOCK_MONOTONIC);
	}
	assert_in_range(read_first(set).count, least, most);
	assert_string_equal(read_first(set).unit, "ns");
	upmu_close(set);
}

TEST(a_commands_times_are_its_rusage)
{
	struct upmu_command *command = prepare_touch("5000", "5000", "30");
	struct upmu_set *set =
		start_set("user_time,system_time",
	                  OPTIONS(.target = UPMU_TARGET_COMMAND, .command = command));
	struct upmu_exit result = run_to_the_end(command);

	assert_true(result.user_ns + result.system_ns >= 29000000);
	assert_measured(read_all(set, 0).at[0], result.user_ns);
	assert_measured(read_all(set, 0).at[1], result.system_ns);
	upmu_close(set);
	upmu_command_close(command);
}

TEST(a_threads_times_follow_its_cpu_clock_whatever_its_name)
{
	const uint64_t ticks = 2 * 1000000000ULL / (uint64_t)sysconf(_SC_CLK_TCK);

	assert_int_equal(prctl(PR_SET_NAME, "a) R 1 (2) 3"), 0);
	spin_ms(50);
	uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct upmu_set *set = start_set("user_time,system_time", NULL);
	spin_ms(80);
	struct values values = read_all(set, 0);
	assert_in_range(values.at[0].count + values.at[1].count, 80000000 - 2 * ticks,
	                clock_ns(CLOCK_THREAD_CPUTIME_ID) - before + 2 * ticks);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ALSO_AS_NOBODY(context_switches_equal_the_kernels_own_account),
		ALSO_AS_NOBODY(so_do_those_of_new_threads),
		ALSO_AS_NOBODY(task_clock_needs_no_read_between_switches),
		cmocka_unit_test(task_clock_read_directly_stays_between_the_kernels_readings),
		cmocka_unit_test(a_group_of_four_is_one_read),
		cmocka_unit_test(a_real_pmus_registers_agree_with_the_kernel),
		ALSO_AS_NOBODY(breakpoints_count_exactly),
		cmocka_unit_test(tracepoints_count_exactly_under_their_own_names),
		cmocka_unit_test(duration_time_leaves_out_the_pauses),
		ALSO_AS_NOBODY(a_commands_times_are_its_rusage),
		cmocka_unit_test(a_threads_times_follow_its_cpu_clock_whatever_its_name),
	};

	return RUN_TESTS(tests);
}
