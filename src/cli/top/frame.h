/* SPDX-License-Identifier: MIT */
/* The board as lines of text, which hold no control character. */
#pragma once

#include "cli/top/board.h"

enum line_style {
	STYLE_PLAIN,
	STYLE_TITLE,
	STYLE_GAUGE,
	STYLE_HEADING,
	STYLE_FAINT,
};

struct line {
	size_t start;
	size_t length;
	enum line_style style;
	size_t mark_column; /* the part that stands out */
	size_t mark_width;
};

/* Starts zeroed but for the first three. */
struct frame {
	size_t width;
	size_t height;    /* 0 for every row, and every column */
	bool has_unicode; /* for the graphs */
	struct buffer text;
	struct line *lines;
	size_t count;
};

void frame_clear(struct frame *frame);
void frame_free(struct frame *frame);
/* Makes a line of what has been added to `text` since the last. */
struct line *frame_end_line(struct frame *frame, enum line_style style);

/* header.c */
void frame_put_header(struct frame *frame, const struct board *board, bool is_paused);
/* To about three digits, with k, M, G or T after `space`. */
void put_scaled(struct buffer *out, double number, const char *space);

/* table.c: fills all but the frame's last line. `*first` is brought within the rows. */
void frame_put_table(struct frame *frame, const struct board *board, size_t *first);

/* help.c: the keys, and where each figure comes from. */
void frame_put_help(struct frame *frame, const struct board *board);
