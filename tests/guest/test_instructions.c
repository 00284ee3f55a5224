/* SPDX-License-Identifier: MIT */
/*
 * Known numbers of instructions. With one CPU and -icount, the emulator counts them exactly.
 * lab: cpus=1 icount
 */
#include "support/lab.h"

#define LOOP 20000000

static void assert_counts_the_loop(void)
{
	/* The first calls also run the dynamic linker. */
	struct upmu_set *set = start_set("instructions:u", NULL);

	assert_succeeds(upmu_stop(set));
	for (int run = 0; run < 3; run++) {
		assert_succeeds(upmu_reset(set));
		assert_succeeds(upmu_start(set));
		run_instructions(LOOP);
		assert_succeeds(upmu_stop(set));

		struct upmu_value value = read_one(set);

		printf("counted %.0f\n", value.value);
		assert_between(value.value, LOOP, LOOP + 100);
		assert_int_equal(value.quality, UPMU_MEASURED);
	}
	upmu_close(set);
}

static void a_loop_reads_within_100(void **state)
{
	(void)state;
	assert_counts_the_loop();
}

static void a_loop_reads_within_100_with_user_access(void **state)
{
	(void)state;
	write_setting("/proc/sys/kernel/perf_user_access", 1);
	assert_counts_the_loop();
}

static void a_stopped_set_misses_the_loop(void **state)
{
	struct upmu_set *set = start_set("instructions:u", NULL);

	(void)state;
	run_instructions(LOOP);
	assert_succeeds(upmu_stop(set));
	double before = read_one(set).value;

	run_instructions(LOOP);
	assert_near(before, LOOP, 0.001);
	assert_between(read_one(set).value, before, before);
	upmu_close(set);
}

static void user_and_kernel_add_up_to_the_whole(void **state)
{
	struct upmu_set *set = start_set("{instructions,instructions:u,instructions:k}", NULL);
	struct upmu_value values[3];

	(void)state;
	run_instructions(LOOP);
	for (int i = 0; i < 20000; i++)
		getppid();
	assert_succeeds(upmu_stop(set));
	read_all(set, values, 3);
	assert_between(values[1].value, LOOP, LOOP * 1.02);
	assert_between(values[2].value, 20000 * 50, INFINITY);
	assert_near(values[1].value + values[2].value, values[0].value, 0.01);
	upmu_close(set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_reads_within_100),
		cmocka_unit_test(a_stopped_set_misses_the_loop),
		cmocka_unit_test(user_and_kernel_add_up_to_the_whole),
		cmocka_unit_test(a_loop_reads_within_100_with_user_access),
	};

	return RUN_TESTS(tests);
}
