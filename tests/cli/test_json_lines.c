/* SPDX-License-Identifier: MIT */
/* The reader of JSON lines, on a file that is still being written. */
#include "check.h"
#include "cli/json_lines.h"

static const char *const marks[] = {"\"mark\"", NULL};

static struct json_lines open_lines(bool follows)
{
	if (json_value_load())
		SKIP("jansson is missing");
	return (struct json_lines){
		.fd = memfd_create("lines", 0), .name = "log", .marks = marks, .follows = follows};
}

static void append(const struct json_lines *lines, const char *text)
{
	off_t position = lseek(lines->fd, 0, SEEK_CUR);

	lseek(lines->fd, 0, SEEK_END);
	assert_int_equal(write(lines->fd, text, strlen(text)), strlen(text));
	lseek(lines->fd, position, SEEK_SET);
}

static void expect_record(struct json_lines *lines, int mark, int line)
{
	assert_int_equal(json_lines_next(lines), JSON_LINES_RECORD);
	assert_int_equal((int)json_number_at(lines->record, "mark"), mark);
	assert_int_equal(lines->line, line);
}

static void waits_for_the_end_of_a_line(void **state)
{
	struct json_lines lines = open_lines(true);

	(void)state;
	assert_int_equal(json_lines_next(&lines), JSON_LINES_END);
	append(&lines, "{\"mark\": 1}\n{\"mark\": 2");
	expect_record(&lines, 1, 1);
	assert_int_equal(json_lines_next(&lines), JSON_LINES_END);
	append(&lines, "3}\n");
	expect_record(&lines, 23, 2);
	assert_int_equal(json_lines_next(&lines), JSON_LINES_END);
	assert_int_equal(lines.cut_line + lines.foreign_lines + lines.blank_lines, 0);
	json_lines_free(&lines);
}

static void goes_on_after_damage(void **state)
{
	struct json_lines lines = open_lines(true);
	char *piece = cli_zeroed(1 << 20, 1);

	(void)state;
	memset(piece, 'x', (1 << 20) - 1);
	append(&lines, "{\"mark\": }\n{\"mark\": 1}\n");
	for (int i = 0; i < JSON_LINES_MAX_LINE_MIB + 2; i++)
		append(&lines, piece);
	assert_int_equal(json_lines_next(&lines), JSON_LINES_DAMAGED);
	expect_record(&lines, 1, 2);
	assert_int_equal(json_lines_next(&lines), JSON_LINES_DAMAGED);
	assert_non_null(strstr(lines.why, "limit"));
	assert_int_equal(json_lines_next(&lines), JSON_LINES_END);
	append(&lines, "{\"mark\": 0}\n{\"mark\": 2}\n");
	expect_record(&lines, 2, 4);
	free(piece);
	json_lines_free(&lines);
}

static void counts_what_it_skips(void **state)
{
	struct json_lines lines = open_lines(false);

	(void)state;
	append(&lines, "\xef\xbb\xbf{\"mark\": 1}\r\n \r\n{\"other\": 1}\nhello {\n"
	               "{\"a\": 1}{{{{{{{{{{{{ 50%\r{\"name\": \"}{\", \"b\": 1}{\"mark\": 2}\n"
	               "{\"name\": \"}{\xe2\x82\", \"mark\": 3}\r{\"mark\": 4}\n{\"mark\": 5");
	expect_record(&lines, 1, 1);
	expect_record(&lines, 2, 5);
	expect_record(&lines, 3, 6);
	assert_string_equal(json_text_at(lines.record, "name"), "}{??");
	expect_record(&lines, 4, 6);
	assert_int_equal(json_lines_next(&lines), JSON_LINES_END);
	assert_int_equal(lines.blank_lines, 1);
	assert_int_equal(lines.foreign_lines, 3);
	assert_int_equal(lines.cut_line, 7);
	json_lines_free(&lines);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(waits_for_the_end_of_a_line),
		cmocka_unit_test(goes_on_after_damage),
		cmocka_unit_test(counts_what_it_skips),
	};

	return RUN_TESTS(tests);
}
