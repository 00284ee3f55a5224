/* SPDX-License-Identifier: MIT */
/* Listing the events of a file or a process. */
#include <elf.h>

#include "app.h"

#define TEN "0123456789"
#define NINETY TEN TEN TEN TEN TEN TEN TEN TEN TEN
#define JUST_UNDER NINETY NINETY TEN

UPMU_DEFINE_EVENT(fits, JUST_UNDER "x");
UPMU_DEFINE_EVENT(over, JUST_UNDER "xy");
UPMU_DEFINE_EVENT(accented, JUST_UNDER "\xc3\xa9" NINETY);

_Static_assert(sizeof JUST_UNDER == UPMU_APP_MAX_DESCRIPTION, "one byte under the limit");

#define PLUGIN_EVENTS 2

static struct listed list_file(const char *path, const char *pattern)
{
	struct listed listed = {0};

	assert_ok(upmu_app_list_file(path, pattern, note_listing, &listed));
	return listed;
}

struct copy {
	int fd;
	char path[64];
};

static struct copy copy_of_plugin(void)
{
	struct copy copy = {.fd = memfd_create("copy", 0)};

	copy_file(program_in("UPMU_APP_PLUGIN"), copy.fd);
	snprintf(copy.path, sizeof copy.path, "/proc/self/fd/%d", copy.fd);
	return copy;
}

static int try_listing(const char *path)
{
	return upmu_app_list_file(path, NULL, note_listing, &(struct listed){0});
}

TEST(lists_executables_and_shared_objects)
{
	struct listed listed = list_file(program_in("UPMU_APP_ACTOR"), NULL);

	assert_int_equal(listed.count, 3);
	assert_contains(listed.text, "app:hits=Hits taken\n");
	assert_string_equal(list_file(program_in("UPMU_APP_PLUGIN"), "PLUG").text,
	                    "app:plugged=Fired by the plugin alone\n");
	assert_int_equal(list_file("/bin/sh", NULL).count, 0);
}

TEST(a_file_and_its_process_cut_descriptions_alike)
{
	struct listed both[] = {list_file("/proc/self/exe", NULL), list_process(getpid(), NULL)};

	for (size_t i = 0; i < LENGTH(both); i++) {
		assert_int_equal(both[i].count, 4);
		assert_contains(both[i].text, "app:fits=" JUST_UNDER "x\n");
		assert_contains(both[i].text, "app:over=" JUST_UNDER "x\n");
		assert_contains(both[i].text, "app:accented=" JUST_UNDER "\n");
	}
}

static int stop_at_once(const struct upmu_listing *listing, void *calls)
{
	(void)listing;
	++*(int *)calls;
	return 42;
}

TEST(takes_a_pattern_and_stops_when_told)
{
	struct upmu_app_event *event;
	int calls = 0;

	assert_ok(upmu_app_define(&event, "late", "At run time"));
	assert_string_equal(list_process(getpid(), "app:l*").text, "app:late=At run time\n");
	assert_int_equal(upmu_app_list_process(getpid(), NULL, stop_at_once, &calls), 42);
	assert_int_equal(upmu_app_list_file("/proc/self/exe", NULL, stop_at_once, &calls), 42);
	assert_int_equal(calls, 2);
	assert_fails(upmu_app_list_process(getpid(), NULL, NULL, NULL), EINVAL);
	assert_fails(upmu_app_list_file(NULL, NULL, stop_at_once, NULL), EINVAL);
}

TEST(lists_a_stripped_file)
{
	char path[] = "/tmp/upmu-stripped-XXXXXX";
	const char *plugin = program_in("UPMU_APP_PLUGIN");
	struct listed listed = {0};

	close(mkstemp(path));
	struct upmu_command *command =
		prepare((const char *[]){"strip", "--strip-all", "-o", path, plugin, NULL});
	bool has_run = upmu_command_run(command) == 0 && upmu_command_wait(command, NULL, 0) == 0;
	int result = upmu_app_list_file(path, NULL, note_listing, &listed);
	upmu_command_close(command);
	unlink(path);
	if (!has_run)
		SKIP("there is no strip");
	assert_int_equal(result, 0);
	assert_int_equal(listed.count, PLUGIN_EVENTS);
}

/* Section headers and debugging data may go, as they do for the loader. */
TEST(refuses_a_file_that_is_cut_before_its_last_segment_ends)
{
	struct copy copy = copy_of_plugin();
	Elf64_Ehdr header;
	off_t end = 0;

	assert_int_equal(pread(copy.fd, &header, sizeof header, 0), sizeof header);
	for (size_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr segment;

		assert_int_equal(pread(copy.fd, &segment, sizeof segment,
		                       (off_t)(header.e_phoff + i * sizeof segment)),
		                 sizeof segment);
		if ((off_t)(segment.p_offset + segment.p_filesz) > end)
			end = (off_t)(segment.p_offset + segment.p_filesz);
	}
	assert_int_equal(ftruncate(copy.fd, end), 0);
	assert_int_equal(list_file(copy.path, NULL).count, PLUGIN_EVENTS);
	for (off_t size = end - 1; size >= 0; size -= size > 1024 ? 61 : 1) {
		struct listed listed = {0};

		assert_int_equal(ftruncate(copy.fd, size), 0);
		assert_fails(upmu_app_list_file(copy.path, NULL, note_listing, &listed), ENOEXEC);
		assert_int_equal(listed.count, 0);
	}
}

TEST(refuses_what_is_no_program)
{
	struct copy copy = copy_of_plugin();
	char path[64];
	int ends[2];

	assert_int_equal(pwrite(copy.fd, &(char){ELFCLASS32}, 1, EI_CLASS), 1);
	assert_fails(try_listing(copy.path), ENOEXEC);
	assert_contains(upmu_last_error()->why, "64-bit");
	assert_int_equal(pwrite(copy.fd, "#!/bin/sh\n", 10, 0), 10);
	assert_fails(try_listing(copy.path), ENOEXEC);
	assert_contains(upmu_last_error()->why, "not an ELF file");
	assert_fails(try_listing("/"), ENOEXEC);
	assert_fails(try_listing("/dev/zero"), ENOEXEC);
	assert_fails(try_listing("/no/such/file"), ENOENT);
	assert_int_equal(pipe(ends), 0);
	snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
	assert_fails(try_listing(path), ENOEXEC);
}

TEST(refuses_endless_notes_at_once)
{
	struct copy copy = copy_of_plugin();
	Elf64_Phdr notes = {.p_type = PT_NOTE, .p_offset = 8 << 20, .p_filesz = 8 << 20};
	Elf64_Ehdr header;

	assert_int_equal(pread(copy.fd, &header, sizeof header, 0), sizeof header);
	header.e_phnum = 60000;
	header.e_phentsize = 0;
	assert_int_equal(pwrite(copy.fd, &header, sizeof header, 0), sizeof header);
	assert_int_equal(pwrite(copy.fd, &notes, sizeof notes, (off_t)header.e_phoff),
	                 sizeof notes);
	assert_int_equal(ftruncate(copy.fd, 16 << 20), 0);
	assert_fails(try_listing(copy.path), ENOEXEC);
}

TEST(survives_seeded_damage_to_a_file)
{
	struct copy copy = copy_of_plugin();
	uint8_t clean[1024], damaged[sizeof clean];
	uint64_t seed = 7;
	int refused = 0;

	assert_int_equal(pread(copy.fd, clean, sizeof clean, 0), sizeof clean);
	for (int round = 0; round < 3000; round++) {
		memcpy(damaged, clean, sizeof clean);
		for (int i = 0; i < 4; i++)
			damaged[random_below(&seed, sizeof clean)] = (uint8_t)random_bits(&seed);
		assert_int_equal(pwrite(copy.fd, damaged, sizeof damaged, 0), sizeof damaged);
		int result = try_listing(copy.path);
		assert_true(result == 0 || result == -ENOEXEC);
		refused += result < 0;
	}
	assert_in_range(refused, 1, 2999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_executables_and_shared_objects),
		cmocka_unit_test(a_file_and_its_process_cut_descriptions_alike),
		cmocka_unit_test(takes_a_pattern_and_stops_when_told),
		cmocka_unit_test(lists_a_stripped_file),
		cmocka_unit_test(refuses_a_file_that_is_cut_before_its_last_segment_ends),
		cmocka_unit_test(refuses_what_is_no_program),
		cmocka_unit_test(refuses_endless_notes_at_once),
		cmocka_unit_test(survives_seeded_damage_to_a_file),
	};

	return RUN_TESTS(tests);
}
