/* SPDX-License-Identifier: MIT */
/* Which columns there are, given what this machine can count. */
#include <stdio.h>

#include "base/text.h"
#include "cli/output/escape.h"
#include "cli/top/board.h"

#define FIGURE_WIDTH 6
#define ID_WIDTH 7
#define LONGEST_TITLE 24

enum need {
	NEED_SWITCHES,
	NEED_FAULTS,
	NEED_MISSES,
	NEED_IPC,
	NEED_DISTRESS,
	NEED_POWER,
	NEED_TRAFFIC,
	NEED_ASKED,
	NEED_ALWAYS,
};

static void add(struct board *board, struct column column)
{
	size_t least = column.kind == COLUMN_ID ? ID_WIDTH : FIGURE_WIDTH;
	struct buffer title = {.data = column.title, .length = strlen(column.title)};

	column.width = buffer_columns_since(&title, 0);
	column.width = column.width < least ? least : column.width;
	board->columns[board->column_count++] = column;
}

static bool is_called(const struct column *column, const char *key)
{
	return upmu_same_name(column->key, key) || upmu_same_name(column->title, key);
}

/* An empty `why` means that nothing speaks against the column. */
static void add_unless(struct board *board, struct column column, const char *why, const char *fix)
{
	if (!*why) {
		add(board, column);
	} else if (board->top->sort && is_called(&column, board->top->sort)) {
		board->sort_why = why;
		board->sort_fix = fix;
	}
}

/* One of the usual columns is left out if tasks have nothing to show in it. */
static void add_usual(struct board *board, struct column column)
{
	const struct upmu_event_info *events = board->top->events;
	bool lacks_cycles = column.kind == COLUMN_IPC && *events[TOP_CYCLES].why;
	const struct upmu_event_info *event = &events[lacks_cycles ? TOP_CYCLES : column.source];

	add_unless(board, column, event->why, event->fix);
}

static void add_distress(struct board *board, struct column column)
{
	add_unless(board, column,
	           board->top->by == UPMU_BY_CGROUP ? "" : "only cgroups have that column",
	           "add --by cgroup");
}

static void add_asked(struct board *board, size_t index)
{
	const struct upmu_event_info *event = &board->top->events[index];
	struct column column = {COLUMN_RATE, index, event->event, .need = NEED_ASKED};
	const char *suffix = "/s";
	struct buffer name = {0};

	if (event->flags & UPMU_VALUE_LEVEL)
		column.kind = COLUMN_LEVEL, suffix = "";
	else if (strcmp(event->unit, "Joules") == 0)
		column.kind = COLUMN_WATTS, suffix = " W";
	else if (strcmp(event->unit, "msec") == 0)
		column.kind = COLUMN_PERCENT, suffix = "%";
	escape_terminal(&name, event->event);

	/* Long names differ at their ends. */
	const char *shown = buffer_string(&name);
	while (strlen(shown) > LONGEST_TITLE || (*shown & 0xc0) == 0x80)
		shown++;
	(void)snprintf(column.title, sizeof column.title, "%s%s%s", shown == name.data ? "" : "..",
	               shown, suffix);
	buffer_free(&name);
	add(board, column);
}

bool board_sort_by(struct board *board, const char *key)
{
	for (size_t i = 0; i < board->column_count; i++)
		if (is_called(&board->columns[i], key)) {
			board->sort = i;
			return true;
		}
	return false;
}

#define COLUMN(kind_, source_, key_, title_, need_)                                                \
	((struct column){kind_, source_, key_, title_, .need = (need_)})

void board_choose_columns(struct board *board)
{
	const struct top *top = board->top;
	const char *sort = board->column_count ? board->columns[board->sort].key : "";

	board->column_count = 0;
	if (top->by == UPMU_BY_THREAD)
		add(board, COLUMN(COLUMN_ID, 0, "id", "TID", NEED_ALWAYS));
	if (top->by == UPMU_BY_PROCESS)
		add(board, COLUMN(COLUMN_ID, 0, "id", "PID", NEED_ALWAYS));
	add(board, COLUMN(COLUMN_PERCENT, TOP_CLOCK, "cpu", "CPU%", NEED_ALWAYS));
	add_usual(board, COLUMN(COLUMN_RATE, TOP_TRAFFIC, "mem", "MEM B/s", NEED_TRAFFIC));
	add_usual(board, COLUMN(COLUMN_RATE, TOP_MISSES, "misses", "MISS/s", NEED_MISSES));
	add_usual(board, COLUMN(COLUMN_IPC, TOP_INSTRUCTIONS, "ipc", "IPC", NEED_IPC));
	add_usual(board, COLUMN(COLUMN_WATTS, TOP_ENERGY, "watts", "WATTS", NEED_POWER));
	add_usual(board, COLUMN(COLUMN_RATE, TOP_FAULTS, "faults", "FAULT/s", NEED_FAULTS));
	add_usual(board, COLUMN(COLUMN_RATE, TOP_SWITCHES, "switches", "SWTCH/s", NEED_SWITCHES));
	for (size_t i = TOP_USUAL_COUNT; i < top->info.event_count; i++)
		add_asked(board, i);
	add_distress(board,
	             COLUMN(COLUMN_DISTRESS, DISTRESS_CPU, "cpu-wait", "wCPU%", NEED_DISTRESS));
	add_distress(board,
	             COLUMN(COLUMN_DISTRESS, DISTRESS_MEMORY, "mem-wait", "wMEM%", NEED_DISTRESS));
	add_distress(board, COLUMN(COLUMN_DISTRESS, DISTRESS_IO, "io-wait", "wIO%", NEED_DISTRESS));
	add_distress(board, COLUMN(COLUMN_DISTRESS, DISTRESS_THROTTLED, "throttled", "THROT%",
	                           NEED_DISTRESS));
	add(board, COLUMN(COLUMN_NAME, 0, "name", "NAME", NEED_ALWAYS));
	if (!board_sort_by(board, sort) && !board_sort_by(board, "mem"))
		board_sort_by(board, "cpu");
}
