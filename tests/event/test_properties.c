/* SPDX-License-Identifier: MIT */
/* What must hold for any list, tried on seeded random ones. */
#include "plans.h"
#include "tree.h"

#define PICK(seed, array) ((array)[random_below(seed, LENGTH(array))])

struct list {
	char text[2048];
	size_t count;
	char names[16][128];
	int groups[16];
	uint64_t configs[16];
};

static const struct upmu_options *on_server(void)
{
	static struct upmu_options options = UPMU_INIT(upmu_options);

	tree_write_server();
	assert_ok(upmu_machine_open(&options.machine, tree_root()));
	return &options;
}

static void append(struct list *list, const char *text)
{
	size_t used = strlen(list->text);

	assert_true(used + strlen(text) < sizeof list->text);
	memmove(list->text + used, text, strlen(text) + 1);
}

static void add_event(struct list *list, uint64_t *seed, int group)
{
	static const char *const modifiers[] = {"", "", ":u", ":kh", ":IG", ":HDe", ":ppp", ":W"};
	static const char *const software[] = {"cpu-clock", "task-clock", "faults", "cs"};
	char *name = list->names[list->count];
	unsigned long long code = random_bits(seed) >> random_below(seed, 64),
			   umask = code >> 8 & 0xffff;
	const char *modifier = PICK(seed, modifiers);

	switch (random_below(seed, 3)) {
	case 0:
		snprintf(name, sizeof *list->names, "r%llx%s", code, modifier);
		break;
	case 1:
		code %= LENGTH(software);
		snprintf(name, sizeof *list->names, "%s%s", software[code], modifier);
		break;
	default:
		snprintf(name, sizeof *list->names, "cpu/umask=%llu,event=0x%llX/%s", umask,
		         code & 0xff, modifier);
		code = (code & 0xffff) | umask >> 8 << 40;
	}
	append(list, name);
	list->groups[list->count] = group;
	list->configs[list->count++] = code;
}

static void make_list(struct list *list, uint64_t *seed)
{
	static const char *const commas[] = {",", ",", " , ", ",\n"};
	int groups = 0;

	*list = (struct list){0};
	for (size_t items = 1 + random_below(seed, 4); items--;) {
		size_t members = random_below(seed, 4);

		append(list, members ? "{" : "");
		add_event(list, seed, members ? groups : -1);
		for (size_t i = 1; i < members; i++) {
			append(list, PICK(seed, commas));
			add_event(list, seed, groups);
		}
		append(list, !members ? "" : random_below(seed, 2) ? "}" : "}:u");
		append(list, items ? PICK(seed, commas) : "");
		groups += members > 0;
	}
}

TEST(a_valid_list_gives_back_its_names_groups_and_codes)
{
	const struct upmu_options *options = on_server();
	struct list list;

	for (uint64_t round = 0, seed = 1; round < 1000; round++) {
		make_list(&list, &seed);
		struct upmu_plan *plan = open_plan(list.text, options);

		assert_int_equal(upmu_plan_event_count(plan), list.count);
		for (size_t i = 0; i < list.count; i++) {
			assert_string_equal(best_of(plan, i).event, list.names[i]);
			assert_int_equal(best_of(plan, i).group, list.groups[i]);
			assert_int_equal(counter_of(plan, i, 0).config, list.configs[i]);
		}
		upmu_plan_close(plan);
	}
	upmu_machine_close(options->machine);
}

TEST(a_foreign_byte_is_blamed_wherever_it_is)
{
	const struct upmu_options *options = on_server();
	struct list list;

	for (uint64_t round = 0, seed = 2; round < 2000; round++) {
		make_list(&list, &seed);
		size_t at = random_below(&seed, strlen(list.text));

		list.text[at] = (char)(0x7f + random_below(&seed, 0x81));
		if (try_plan(list.text, options) != -EINVAL ||
		    upmu_last_error()->column != (int)at + 1)
			fail_msg("byte %zu of \"%s\" gave: %s", at + 1, list.text,
			         upmu_last_error()->text);
	}
	upmu_machine_close(options->machine);
}

TEST(a_damaged_list_resolves_or_is_refused_with_a_column)
{
	static const char damage[] = "{}/,:='\"*?[ x0%\\";
	const struct upmu_options *options = on_server();
	int refused = 0;
	struct list list;

	for (uint64_t round = 0, seed = 3; round < 1500; round++) {
		make_list(&list, &seed);
		for (size_t hits = 1 + random_below(&seed, 2); hits-- && *list.text;)
			list.text[random_below(&seed, strlen(list.text))] = PICK(&seed, damage);
		int result = try_plan(list.text, options);

		if (result == 0)
			continue;
		refused++;
		assert_true(result == -EINVAL || result == -ENOENT || result == -ERANGE);
		assert_true(last_error_is_complete());
		assert_in_range(upmu_last_error()->column, 1, strlen(list.text) + 1);
	}
	assert_in_range(refused, 500, 1499);
	upmu_machine_close(options->machine);
}

TEST(a_value_fills_any_fields_bits_from_the_lowest)
{
	const struct upmu_options *options = on_server();

	for (uint64_t round = 0, seed = 4; round < 200; round++) {
		uint64_t mask = random_bits(&seed) >> random_below(&seed, 63) << round % 2 | 2,
			 bits = random_bits(&seed) & mask;
		unsigned long long value = 0;
		char format[256] = "config1", event[64];
		int width = 0;

		for (int bit = 0; bit < 64; bit++)
			if (mask >> bit & 1) {
				snprintf(format + strlen(format), 4, "%c%d", width ? ',' : ':',
				         bit);
				value |= (bits >> bit & 1) << width++;
			}
		tree_write(format, TREE_PMUS "cpu/format/scattered");
		snprintf(event, sizeof event, "cpu/scattered=%llu/", value);
		struct upmu_plan *plan = open_plan(event, options);
		assert_int_equal(counter_of(plan, 0, 0).config1, bits);
		upmu_plan_close(plan);
		assert_in_range(width, 1, 63);
		snprintf(event, sizeof event, "cpu/scattered=%llu/", 1ULL << width % 64);
		assert_fails(try_plan(event, options), ERANGE);
	}
	upmu_machine_close(options->machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_valid_list_gives_back_its_names_groups_and_codes),
		cmocka_unit_test(a_foreign_byte_is_blamed_wherever_it_is),
		cmocka_unit_test(a_damaged_list_resolves_or_is_refused_with_a_column),
		cmocka_unit_test(a_value_fills_any_fields_bits_from_the_lowest),
	};

	return RUN_TESTS(tests);
}
