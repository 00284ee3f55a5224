/* SPDX-License-Identifier: MIT */
/*
 * Processes' own events. They are added up by the process's name, so a program's series outlast its
 * restarts, and its workers share them.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <upmu/app.h>

#include "cli/serve/collector.h"
#include "cli/serve/privileges.h"
#include "cli/task_watch.h"
#include "cli/tasks.h"

#define MOST_PROCESSES 1024
#define MOST_EVENTS 256
#define MOST_KEYS 1000 /* of one event */
/* The kernel keeps this much of a program's name. */
#define NAME_BYTES 15

struct program_event {
	struct exported *exported;
	struct series_table table;
	struct upmu_value summary; /* of this reading */
	char *flaw;                /* why the totals are an estimate, once they are */
};

struct program {
	char *name;
	bool is_followed; /* processes of this name are looked for */
	size_t attached;
	char *refusal; /* why a process was last left out, or NULL */
};

struct process {
	pid_t pid;
	struct pid_list alone;
	struct task_watch watch;
	size_t program;
	struct upmu_set *set;
	size_t event_of[MOST_EVENTS]; /* for each of the set's, its place among the collector's */
	bool has_ended;
};

struct programs {
	struct collector collector;
	const struct serve_config *config;
	struct catalogue *catalogue;
	struct program *programs;
	size_t program_count;
	struct process *processes[MOST_PROCESSES];
	size_t process_count;
	struct program_event events[MOST_EVENTS];
	size_t event_count;
	struct pid_list everyone;
	struct parts parts;
	struct buffer labels;
};

static size_t program_named(struct programs *all, const char *name)
{
	for (size_t i = 0; i < all->program_count; i++)
		if (strcmp(all->programs[i].name, name) == 0)
			return i;
	all->programs = cli_grow(all->programs, all->program_count, sizeof *all->programs);
	all->programs[all->program_count] = (struct program){.name = cli_copy(name)};
	return all->program_count++;
}

static int refuse(struct program *program, const char *why, const char *fix)
{
	struct buffer text = {0};

	buffer_format(&text, "%s; fix: %s", why, fix);
	free(program->refusal);
	program->refusal = cli_copy(buffer_string(&text));
	buffer_free(&text);
	return CLI_FAILED;
}

/* MOST_EVENTS if it cannot have a metric. */
static size_t event_named(struct programs *all, const struct upmu_event_info *info)
{
	const struct exported *rival;

	for (size_t i = 0; i < all->event_count; i++)
		if (strcmp(all->events[i].exported->event, info->event) == 0)
			return i;
	struct exported *exported =
		all->event_count < MOST_EVENTS
			? catalogue_try_add(all->catalogue, "", "as the program fired it", info,
	                                    &rival)
			: NULL;
	if (!exported)
		return MOST_EVENTS;
	all->events[all->event_count] = (struct program_event){exported, {.columns = 1}, {0}, NULL};
	return all->event_count++;
}

struct event_list {
	struct buffer text;
	size_t count;
};

static int add_to_list(const struct upmu_listing *listing, void *context)
{
	struct event_list *list = context;

	if (list->count++ < MOST_EVENTS)
		buffer_format(&list->text, "%s%s", list->text.length ? "," : "", listing->event);
	return 0;
}

/* Opens the events that were asked for, or else all that it has. */
static int open_events(struct programs *all, struct process *process)
{
	struct program *program = &all->programs[process->program];
	const struct name_list *asked = &all->config->program_events;
	struct upmu_options options = UPMU_INIT(upmu_options);
	struct event_list list = {0};
	int result =
		asked->count ? 0 : upmu_app_list_process(process->pid, NULL, add_to_list, &list);

	for (size_t i = 0; i < asked->count; i++)
		add_to_list(&(struct upmu_listing){.event = asked->names[i]}, &list);
	options.target = UPMU_TARGET_PROCESSES;
	options.machine = all->config->machine;
	options.pids = &process->pid;
	options.pid_count = 1;
	if (!result && list.count)
		result = upmu_open(&process->set, buffer_string(&list.text), &options);
	if (!result && list.count)
		result = upmu_start(process->set);
	buffer_free(&list.text);

	if (result)
		return refuse(program, upmu_last_error()->why, upmu_last_error()->fix);
	if (!list.count)
		return refuse(program, "it has defined no events of its own",
		              "name the process that uses <upmu/app.h>");
	if (list.count > MOST_EVENTS)
		refuse(program, "it has more than 256 events", "choose among them with -e");
	return 0;
}

static int match_events(struct programs *all, struct process *process)
{
	struct program *program = &all->programs[process->program];

	for (size_t i = 0; i < upmu_event_count(process->set); i++) {
		struct upmu_event_info info = UPMU_INIT(upmu_event_info);

		if (upmu_event_info(process->set, i, &info))
			return refuse(program, upmu_last_error()->why, upmu_last_error()->fix);
		/* They are opened together, so the first speaks for the process. */
		if (i == 0 && info.quality == UPMU_UNAVAILABLE)
			return refuse(program, info.why, info.fix);
		process->event_of[i] = event_named(all, &info);
		if (process->event_of[i] == MOST_EVENTS)
			refuse(program,
			       "an event is left out: another has its metric's name, or there are "
			       "more than 256",
			       "choose among them with -e");
	}
	return 0;
}

static void close_process(struct process *process)
{
	task_watch_close(&process->watch);
	upmu_close(process->set);
	free(process);
}

static int attach(struct programs *all, pid_t pid, size_t program)
{
	for (size_t i = 0; i < all->process_count; i++)
		if (all->processes[i]->pid == pid)
			return 0;
	if (all->process_count == MOST_PROCESSES)
		return refuse(&all->programs[program], "1024 processes are counted already",
		              "share them among several exporters");

	struct process *process = cli_zeroed(1, sizeof *process);
	process->pid = pid;
	process->alone = (struct pid_list){&process->pid, 1};
	process->program = program;
	task_watch_open(&process->watch, &process->alone, false);
	if (open_events(all, process) || match_events(all, process)) {
		close_process(process);
		return CLI_FAILED;
	}
	all->processes[all->process_count++] = process;
	all->programs[program].attached++;
	return 0;
}

static int find_newcomers(struct programs *all)
{
	char name[TASK_NAME_SIZE];

	if (!all->config->process_names.count)
		return 0;
	for (size_t i = 0; i < all->program_count; i++) {
		if (all->programs[i].is_followed && !all->programs[i].attached)
			refuse(&all->programs[i], "no process has that name",
			       "start it, or give the name that ps -o comm shows");
	}
	if (pid_list_of_machine(&all->everyone))
		return CLI_FAILED;
	for (size_t i = 0; i < all->everyone.count; i++) {
		if (!task_name(all->everyone.pids[i], name))
			continue;
		for (size_t j = 0; j < all->program_count; j++) {
			struct program *program = &all->programs[j];

			if (!program->is_followed || strncmp(program->name, name, NAME_BYTES) != 0)
				continue;
			if (!program->attached) {
				free(program->refusal);
				program->refusal = NULL;
			}
			attach(all, all->everyone.pids[i], j);
		}
	}
	return 0;
}

static void add_part(struct programs *all, const struct process *process,
                     const struct upmu_value *part)
{
	struct program_event *event = &all->events[process->event_of[part->index]];
	bool is_keyed = part->flags & (UPMU_VALUE_KEYED | UPMU_VALUE_OTHER_KEYS);
	char key[24] = "other";

	/* One program may lack what another has, which takes nothing from the other's series. */
	if (event->summary.size && event->summary.quality == UPMU_UNAVAILABLE)
		event->summary.size = 0;
	if (!event->summary.size || part->quality != UPMU_UNAVAILABLE)
		summarise(&event->summary, part);
	if (part->quality == UPMU_UNAVAILABLE || (!is_keyed && strstr(part->event, ".*")))
		return;

	all->labels.length = 0;
	add_label(&all->labels, "process", all->programs[process->program].name);
	size_t without_key = all->labels.length;
	if (is_keyed && !(part->flags & UPMU_VALUE_OTHER_KEYS))
		(void)snprintf(key, sizeof key, "%" PRIu64, part->key);
	if (is_keyed)
		add_label(&all->labels, "key", key);
	if (is_keyed && event->table.count >= MOST_KEYS &&
	    !series_find(&event->table, &all->labels)) {
		all->labels.length = without_key;
		add_label(&all->labels, "key", "other");
	}
	add_if_known(series_row(&event->table, &all->labels)->values, part->value);
}

static void judge(struct program_event *event)
{
	struct upmu_value summary = event->summary;

	event->summary.size = 0;
	if (!summary.size || summary.quality == UPMU_UNAVAILABLE) {
		/* What it has counted stands. */
		if (event->table.count)
			return;
		if (!summary.size)
			summary = (struct upmu_value){.quality = UPMU_UNAVAILABLE,
			                              .source = "",
			                              .note = "no process is being counted; "
			                                      "upmu_program_processes says why"};
	} else if (summary.quality != UPMU_MEASURED && !event->flaw) {
		event->flaw = cli_copy(summary.note);
	} else if (summary.quality == UPMU_MEASURED && event->flaw) {
		summary.quality = UPMU_ESTIMATE;
		summary.note = event->flaw;
	}
	export_judge(event->exported, &summary);
}

static int read_process(struct programs *all, struct process *process)
{
	/* Asked first, so that a process's last counts are read before it is let go. */
	process->has_ended = task_watch_all_ended(&process->watch);
	int count = read_parts(process->set, &all->parts, UPMU_READ_RESET);

	for (int i = 0; i < count; i++)
		if (process->event_of[all->parts.values[i].index] < MOST_EVENTS)
			add_part(all, process, &all->parts.values[i]);
	return count < 0 ? cli_fail_library(NULL) : 0;
}

static int collect(struct collector *collector, uint64_t now_ns)
{
	struct programs *all = (struct programs *)collector;
	int result = find_newcomers(all);
	size_t kept = 0;

	(void)now_ns;
	for (size_t i = 0; i < all->process_count && !result; i++)
		result = read_process(all, all->processes[i]);
	for (size_t i = 0; i < all->event_count; i++)
		judge(&all->events[i]);
	for (size_t i = 0; i < all->process_count; i++) {
		struct process *process = all->processes[i];
		struct program *program = &all->programs[process->program];

		if (!process->has_ended) {
			all->processes[kept++] = process;
			continue;
		}
		if (--program->attached == 0)
			refuse(program, "it has ended",
			       program->is_followed ? "start it again"
			                            : "follow its restarts with --process");
		close_process(process);
	}
	all->process_count = kept;
	return result;
}

static void put(struct collector *collector, struct buffer *out)
{
	struct programs *all = (struct programs *)collector;

	for (size_t i = 0; i < all->event_count; i++)
		put_column(out, all->events[i].exported->metric, all->events[i].exported->help,
		           &all->events[i].table, 0);
	put_metric_header(
		out, "upmu_program_processes",
		"Processes whose own events are counted. The note says what is left out.");
	for (size_t i = 0; i < all->program_count; i++) {
		const struct program *program = &all->programs[i];

		all->labels.length = 0;
		add_label(&all->labels, "process", program->name);
		add_label(&all->labels, "note", program->refusal ? program->refusal : "");
		put_sample(out, "upmu_program_processes", &all->labels, (double)program->attached);
	}
}

static void close_programs(struct collector *collector)
{
	struct programs *all = (struct programs *)collector;

	for (size_t i = 0; i < all->process_count; i++)
		close_process(all->processes[i]);
	for (size_t i = 0; i < all->event_count; i++) {
		series_free(&all->events[i].table);
		free(all->events[i].flaw);
	}
	for (size_t i = 0; i < all->program_count; i++) {
		free(all->programs[i].name);
		free(all->programs[i].refusal);
	}
	free(all->programs);
	free(all->everyone.pids);
	free(all->parts.values);
	buffer_free(&all->labels);
	free(all);
}

/* They are in the info metric before any process has them. */
static int name_asked_events(struct programs *all)
{
	const struct name_list *asked = &all->config->program_events;
	struct upmu_options options = UPMU_INIT(upmu_options);

	if (asked->count > MOST_EVENTS)
		return cli_misuse("the limit is 256", "share them among several exporters",
		                  "there are too many app: events");
	options.target = UPMU_TARGET_MACHINE;
	options.machine = all->config->machine;
	for (size_t i = 0; i < asked->count; i++) {
		struct upmu_alternative planned = UPMU_INIT(upmu_alternative);
		struct upmu_plan *plan = NULL;

		if (upmu_plan_open(&plan, asked->names[i], &options) ||
		    upmu_plan_alternative(plan, 0, 0, &planned)) {
			upmu_plan_close(plan);
			return cli_fail_library(asked->names[i]);
		}
		struct upmu_event_info info = {
			.event = planned.event, .unit = "", .source = "", .note = ""};
		struct exported *exported =
			catalogue_add(all->catalogue, "", "as the program fired it", &info);
		upmu_plan_close(plan);
		if (!exported)
			return CLI_MISUSED;
		all->events[all->event_count++] =
			(struct program_event){.exported = exported, .table.columns = 1};
	}
	return 0;
}

static int attach_by_id(struct programs *all, pid_t pid)
{
	char name[TASK_NAME_SIZE];

	if (!task_name(pid, name))
		return cli_fail("no task has that ID; it may have ended",
		                "look it up again, or follow its name with --process",
		                "no such process: %d", pid);
	size_t program = program_named(all, name);
	if (attach(all, pid, program) == 0)
		return 0;

	char *why = all->programs[program].refusal, *fix = strstr(why, "; fix: ");
	*fix = '\0';
	return cli_fail(why, fix + strlen("; fix: "), "cannot export the events of process %d",
	                pid);
}

int programs_collector_open(struct collector **collector, struct serve_config *config,
                            struct catalogue *catalogue)
{
	struct programs *all = cli_zeroed(1, sizeof *all);

	*collector = &all->collector;
	all->collector = (struct collector){collect, put, close_programs, NULL, .fd = -1};
	all->config = config;
	all->catalogue = catalogue;
	for (size_t i = 0; i < config->process_names.count; i++) {
		size_t program = program_named(all, config->process_names.names[i]);

		all->programs[program].is_followed = true;
		all->collector.must_keep_up = true;
		/* Another user's events are reached through /proc/PID/fd. */
		all->collector.capabilities =
			CAPABILITY(CAP_SYS_PTRACE) | CAPABILITY(CAP_DAC_READ_SEARCH);
	}

	int result = name_asked_events(all);
	for (size_t i = 0; i < config->pids.count && !result; i++)
		result = attach_by_id(all, config->pids.pids[i]);
	return result;
}
