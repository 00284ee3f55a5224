/* SPDX-License-Identifier: MIT */
/* Arenas, CPU lists, numbers in text, and optional libraries. */
#include <stdalign.h>

#include "base/cpus.h"
#include "base/optional.h"
#include "base/text.h"
#include "expect.h"

TEST(an_arena_gives_zeroed_aligned_memory_that_never_overlaps)
{
	struct upmu_arena arena = {0};
	unsigned char *blocks[300];
	size_t sizes[LENGTH(blocks)];
	uint64_t seed = 1;

	for (size_t i = 0; i < LENGTH(blocks); i++) {
		sizes[i] = 1 + random_below(&seed, i % 50 ? 100 : 100000);
		blocks[i] = upmu_arena_alloc(&arena, sizes[i]);
		assert_non_null(blocks[i]);
		assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
		assert_int_equal(blocks[i][0] | blocks[i][sizes[i] - 1], 0);
		memset(blocks[i], (int)(i % 255 + 1), sizes[i]);
	}
	for (size_t i = 0; i < LENGTH(blocks); i++)
		assert_true(blocks[i][0] == i % 255 + 1 && blocks[i][sizes[i] - 1] == i % 255 + 1);
	upmu_arena_free(&arena);
}

TEST(an_arena_refuses_a_size_that_would_wrap)
{
	struct upmu_arena arena = {0};

	assert_non_null(upmu_arena_alloc(&arena, 64));
	assert_null(upmu_arena_alloc(&arena, SIZE_MAX - 8));
	assert_true(arena.failed);
	upmu_arena_free(&arena);
}

TEST(a_vector_keeps_its_items_as_it_grows)
{
	struct upmu_arena arena = {0};
	UPMU_VECTOR(int) numbers = {0};
	int expected = 0;

	for (int i = 0; i < 1000; i++)
		assert_true(UPMU_PUSH(&arena, numbers, i));
	UPMU_EACH(number, numbers)
		assert_int_equal(*number, expected++);
	assert_int_equal(expected, 1000);
	upmu_arena_free(&arena);
}

TEST(cpu_lists_are_sorted_and_merged)
{
	static const char *const cases[][2] = {{"", ""},
	                                       {"0\n", "0"},
	                                       {"8,0-3", "0-3,8"},
	                                       {"1,2,2,3-5,4", "1-5"},
	                                       {"0, 8191", "0,8191"}};
	static const char *const bad[] = {"a", "-1", "1-", "3-1", "1,,2", "1 2", "0x1", "1-2-3"};
	struct upmu_arena arena = {0};
	struct upmu_cpus cpus;

	for (size_t i = 0; i < LENGTH(cases); i++) {
		assert_int_equal(upmu_cpus_parse(&arena, cases[i][0], &cpus), 0);
		assert_string_equal(upmu_cpus_format(&arena, cpus), cases[i][1]);
		for (int cpu = -1; cpu < 10; cpu++)
			assert_int_equal(upmu_cpu_text_has(cases[i][0], cpu),
			                 upmu_cpus_has(cpus, cpu));
	}
	for (size_t i = 0; i < LENGTH(bad); i++)
		assert_int_equal(upmu_cpus_parse(&arena, bad[i], &cpus), -EINVAL);
	assert_int_equal(upmu_cpus_parse(&arena, "8192", &cpus), -ERANGE);
	assert_int_equal(upmu_cpus_parse(&arena, "0-18446744073709551615", &cpus), -ERANGE);
	upmu_arena_free(&arena);
}

TEST(numbers_are_read_to_the_last_bit)
{
	uint64_t number;
	double real;

	assert_int_equal(upmu_parse_number("18446744073709551615", 0, &number), 0);
	assert_int_equal(number, UINT64_MAX);
	assert_int_equal(upmu_parse_number("0XfF", 0, &number), 0);
	assert_int_equal(number, 255);
	assert_int_equal(upmu_parse_number("18446744073709551616", 0, &number), -ERANGE);
	assert_int_equal(upmu_parse_number("0x10", 10, &number), -EINVAL);
	assert_int_equal(upmu_parse_number(" 1", 10, &number), -EINVAL);
	assert_int_equal(upmu_parse_number("", 0, &number), -EINVAL);
	assert_int_equal(upmu_parse_real("2.3283064365386962890625e-10", &real), 0);
	assert_true(real == 0x1p-32);
	assert_int_equal(upmu_parse_real("1,5", &real), -EINVAL);
	assert_int_equal(upmu_parse_real("inf", &real), -EINVAL);
}

TEST(the_nearest_name_is_the_closest_that_is_close)
{
	struct upmu_nearest nearest = {.wanted = "bracnhes"};

	upmu_nearest_offer(&nearest, "cycles");
	assert_string_equal(nearest.best, "");
	upmu_nearest_offer(&nearest, "branch");
	upmu_nearest_offer(&nearest, "branches");
	upmu_nearest_offer(&nearest, "brunches");
	assert_string_equal(nearest.best, "branches");
}

#define IN_LIBC(F)                                                                                 \
	F(getpid)                                                                                  \
	F(getppid)
#define NOT_IN_LIBC(F)                                                                             \
	F(getpid)                                                                                  \
	F(upmu_version)

TEST(an_optional_library_loads_or_names_its_package)
{
	UPMU_OPTIONAL_TABLE(IN_LIBC) libc = {0};
	UPMU_OPTIONAL_TABLE(NOT_IN_LIBC) old = {0};

	assert_fails(UPMU_OPTIONAL_LOAD(libc, IN_LIBC, "libabsent.so.1", "libabsent1", "try"),
	             ELIBACC);
	assert_contains(upmu_last_error()->fix, "libabsent1");
	assert_ok(UPMU_OPTIONAL_LOAD(libc, IN_LIBC, "libc.so.6", "libc6", "try"));
	assert_int_equal(libc.getppid(), getppid());
	for (int attempt = 0; attempt < 2; attempt++) {
		assert_fails(UPMU_OPTIONAL_LOAD(old, NOT_IN_LIBC, "libc.so.6", "libc6", "try"),
		             ELIBBAD);
		assert_contains(upmu_last_error()->why, "upmu_version");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_arena_gives_zeroed_aligned_memory_that_never_overlaps),
		cmocka_unit_test(an_arena_refuses_a_size_that_would_wrap),
		cmocka_unit_test(a_vector_keeps_its_items_as_it_grows),
		cmocka_unit_test(cpu_lists_are_sorted_and_merged),
		cmocka_unit_test(numbers_are_read_to_the_last_bit),
		cmocka_unit_test(the_nearest_name_is_the_closest_that_is_close),
		cmocka_unit_test(an_optional_library_loads_or_names_its_package),
	};

	return RUN_TESTS(tests);
}
