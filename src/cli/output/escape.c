/* SPDX-License-Identifier: MIT */
#include "cli/output/escape.h"

#define BROKEN UINT32_MAX

/* Decodes one character and returns its length. A byte that starts none is BROKEN, of length 1. */
static size_t decode_utf8(const char *text, size_t available, uint32_t *character)
{
	static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
	unsigned char lead = (unsigned char)text[0];

	*character = lead < 0x80 ? lead : BROKEN;
	if (lead < 0xc0 || lead >= 0xf8)
		return 1;

	size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
	uint32_t code = lead & (0x7fU >> length);
	if (length > available)
		return 1;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 1;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < least_of_length[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 1;
	*character = code;
	return length;
}

/* Also the separators and direction overrides, which can break or reorder a line. */
static bool is_control(uint32_t character)
{
	return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

static size_t plain_length(const char *text, size_t length)
{
	size_t count = 0;

	while (count < length && text[count] >= ' ' && text[count] <= '~' && text[count] != '"' &&
	       text[count] != '\\')
		count++;
	return count;
}

static void escape_as_hex(struct buffer *out, const char *text, size_t length, bool keep_newlines)
{
	for (const char *end = text + length; text < end;) {
		uint32_t character = ' ';
		size_t step = plain_length(text, (size_t)(end - text));

		if (!step)
			step = decode_utf8(text, (size_t)(end - text), &character);

		bool kept = keep_newlines && (character == '\n' || character == '\t');
		if (!kept && (character == BROKEN || is_control(character))) {
			for (size_t i = 0; i < step; i++)
				buffer_format(out, "\\x%02x", (unsigned char)text[i]);
		} else {
			buffer_bytes(out, text, step);
		}
		text += step;
	}
}

void escape_terminal_bytes(struct buffer *out, const char *text, size_t length)
{
	escape_as_hex(out, text, length, false);
}

void escape_terminal(struct buffer *out, const char *text)
{
	escape_as_hex(out, text, strlen(text), false);
}

void escape_json(struct buffer *out, const char *text)
{
	for (const char *end = text + strlen(text); text < end;) {
		uint32_t character = ' ';
		size_t step = plain_length(text, (size_t)(end - text));

		if (!step)
			step = decode_utf8(text, (size_t)(end - text), &character);

		if (character == '"' || character == '\\')
			buffer_char(out, '\\');
		if (character == BROKEN)
			buffer_text(out, "\\ufffd");
		else if (is_control(character))
			buffer_format(out, "\\u%04x", character);
		else
			buffer_bytes(out, text, step);
		text += step;
	}
}

void put_json_string(struct buffer *out, const char *text)
{
	buffer_char(out, '"');
	escape_json(out, text);
	buffer_char(out, '"');
}

void escape_csv(struct buffer *out, const char *text, bool keep_newlines)
{
	char first = text[strspn(text, " \t\n")];

	if (first == '=' || first == '+' || first == '-' || first == '@')
		buffer_char(out, '\'');
	escape_as_hex(out, text, strlen(text), keep_newlines);
}

static bool needs_quotes(const char *field, size_t length, const char *separator)
{
	size_t separator_length = strlen(separator);

	for (size_t i = 0; i < length; i++) {
		if (field[i] == '"' || field[i] == '\n')
			return true;
		if (field[i] == separator[0] && length - i >= separator_length &&
		    memcmp(field + i, separator, separator_length) == 0)
			return true;
	}
	return false;
}

void quote_csv_field(struct buffer *out, size_t start, const char *separator)
{
	if (start == out->length ||
	    !needs_quotes(out->data + start, out->length - start, separator))
		return;
	for (size_t i = out->length; i > start; i--)
		if (out->data[i - 1] == '"')
			buffer_insert(out, i, '"', 1);
	buffer_insert(out, start, '"', 1);
	buffer_char(out, '"');
}
