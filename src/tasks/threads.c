/* SPDX-License-Identifier: MIT */
/*
 * The method threads: counters on each thread of this user's processes.
 *
 * A thread's counters are inherited by the threads that it starts, so a process's sum misses none.
 * The kernel does not say who started whom. So when a read finds that a process's threads have
 * changed, all of its counters are replaced, and from then on each thread has its own.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cut.h"
#include "base/order.h"
#include "base/text.h"
#include "os/files.h"
#include "os/tasks.h"
#include "tasks/thread_counters.h"

#define LOOK_NS 20000000
#define LIST_NS 100000000
/* With more new IDs than this since the last look, listing /proc is quicker than trying each. */
#define MOST_IDS_TRIED 256

struct process {
	struct upmu_key key;
	struct upmu_who who; /* of its first thread */
	struct upmu_counted_thread **threads;
	size_t count;
	bool may_end_unseen; /* its first thread is past being counted, or one has no counters */
};

struct scanner {
	struct upmu_table processes;
	struct upmu_arena scratch;
	bool inherits;
	uid_t user;
	pid_t last_id; /* the newest that the kernel had given out at the last look */
	uint64_t listed_ns;
	uint64_t last_ns;
	uint64_t last_idle_ns;
};

static void drop_threads(struct upmu_counted_thread **threads, size_t count)
{
	while (count)
		upmu_thread_close(threads[--count]);
	free(threads);
}

/* Ascending, and none if the process has gone. */
static upmu_tids list_threads(struct scanner *scanner, pid_t pid)
{
	upmu_tids tids = {0};

	upmu_os_list_threads(&scanner->scratch, pid, &tids);
	if (tids.count > 1)
		qsort(tids.items, tids.count, sizeof *tids.items, upmu_compare_pids);
	return tids;
}

static bool has_threads(const struct process *process, upmu_tids tids)
{
	for (size_t i = 0; i < tids.count && i < process->count; i++)
		if (process->threads[i]->who.tid != tids.items[i])
			return false;
	return tids.count == process->count;
}

static const struct upmu_counted_thread *find_thread(const struct process *process, pid_t tid,
                                                     size_t *from)
{
	while (*from < process->count && process->threads[*from]->who.tid < tid)
		++*from;
	return *from < process->count && process->threads[*from]->who.tid == tid
	               ? process->threads[*from]
	               : NULL;
}

/* What happens between the end of the old counters and the start of the new is lost. */
static void hand_over(const struct process *process, struct upmu_counted_thread *const *threads,
                      size_t count)
{
	struct upmu_cut cut = {0};
	uint64_t began_ns;

	do {
		began_ns = upmu_now_ns();
		for (size_t i = 0; i < process->count; i++)
			upmu_thread_read(process->threads[i]);
		for (size_t i = 0; i < count; i++)
			upmu_thread_skip(threads[i]);
	} while (count && upmu_cut_needs_repeat(&cut, began_ns, began_ns, upmu_now_ns()));
}

static bool has_newcomers(upmu_tids now, upmu_tids before)
{
	size_t known = 0;

	UPMU_EACH(tid, now) {
		while (known < before.count && before.items[known] < *tid)
			known++;
		if (known == before.count || before.items[known] != *tid)
			return true;
	}
	return false;
}

/* Gives the process new counters, and says whether any thread has some. */
static bool attach(struct upmu_tasks *tasks, struct process *process, upmu_tids tids)
{
	struct scanner *scanner = tasks->state;
	struct upmu_counted_thread **threads = calloc(tids.count + 1, sizeof(void *));
	size_t count = 0, from = 0;
	bool any_open = false;

	for (; threads && count < tids.count; count++) {
		threads[count] = upmu_thread_open(tasks, &process->who, tids.items[count],
		                                  scanner->inherits);
		if (!threads[count])
			break;
		any_open |= threads[count]->fd_count > 0;
	}
	/* A thread born meanwhile has inherited the old counters, but perhaps not the new. */
	if (scanner->inherits && process->count && count &&
	    has_newcomers(list_threads(scanner, process->who.pid), tids)) {
		drop_threads(threads, count);
		return true;
	}
	if (process->count)
		hand_over(process, threads, count);
	for (size_t i = 0; i < process->count; i++)
		upmu_thread_charge(tasks, process->threads[i]);
	for (size_t i = 0; process->count && i < count; i++) {
		const struct upmu_counted_thread *old = find_thread(process, tids.items[i], &from);

		threads[i]->switches = old ? old->switches : 0;
	}
	drop_threads(process->threads, process->count);
	process->threads = threads;
	process->count = count;
	return any_open;
}

static void adopt(struct upmu_tasks *tasks, pid_t pid, bool may_be_thread)
{
	struct scanner *scanner = tasks->state;
	struct upmu_task_status status;
	struct upmu_task_facts facts;
	struct stat folder;

	if (upmu_table_find(&scanner->processes, UPMU_KEY((uint64_t)pid)) ||
	    stat(UPMU_PATH("/proc/%d", pid), &folder) < 0 || folder.st_uid != scanner->user ||
	    (may_be_thread && (upmu_os_task_status(pid, &status) < 0 || status.process != pid)) ||
	    upmu_os_task_facts(pid, &facts) < 0)
		return;
	struct process found = {UPMU_KEY((uint64_t)pid),
	                        .who = {.pid = pid, .process_start_ns = facts.start_ns}};
	memcpy(found.who.process_name, facts.name, UPMU_NAME_BYTES);

	/* One that cannot be opened now is tried again when /proc is next listed. */
	struct process *process = attach(tasks, &found, list_threads(scanner, pid))
	                                  ? upmu_table_add(&scanner->processes, found.key)
	                                  : NULL;
	if (process)
		*process = found;
	else
		drop_threads(found.threads, found.count);
	upmu_arena_free(&scanner->scratch);
}

static int adopt_entry(const char *name, void *tasks)
{
	uint64_t pid;

	if (upmu_parse_number(name, 10, &pid) == 0)
		adopt(tasks, (pid_t)pid, false);
	return 0;
}

/* Finds the processes born since the last look, from the IDs that the kernel has given out. */
static void look(struct upmu_tasks *tasks)
{
	struct scanner *scanner = tasks->state;
	char text[128];
	uint64_t newest;
	const char *last_word = upmu_os_read_text("/proc/loadavg", text, sizeof text) == 0
	                                ? strrchr(text, ' ')
	                                : NULL;

	if (!last_word || upmu_parse_number(last_word + 1, 10, &newest) < 0)
		return;
	pid_t first = scanner->last_id + 1;
	scanner->last_id = (pid_t)newest;
	if (scanner->last_id + 1 < first || scanner->last_id - first > MOST_IDS_TRIED)
		upmu_os_each_entry("/proc", adopt_entry, tasks);
	else
		for (pid_t id = first; id <= scanner->last_id; id++)
			adopt(tasks, id, true);
}

/* Charges the process, and says whether it lives. Only one that has run can have changed. */
static bool update(void *item, void *context)
{
	struct upmu_tasks *tasks = context;
	struct scanner *scanner = tasks->state;
	struct process *process = item;
	struct upmu_task_facts facts;
	bool has_run = false;

	for (size_t i = 0; i < process->count; i++)
		has_run |= upmu_thread_read(process->threads[i]);
	if (!has_run && !process->may_end_unseen)
		return true;

	bool lives = upmu_os_task_facts(process->who.pid, &facts) == 0 &&
	             facts.start_ns == process->who.process_start_ns;
	upmu_tids tids = lives ? list_threads(scanner, process->who.pid) : (upmu_tids){0};
	lives = tids.count > (size_t)(lives && facts.has_ended);
	if (lives) {
		memcpy(process->who.process_name, facts.name, UPMU_NAME_BYTES);
		process->may_end_unseen = facts.has_ended;
		for (size_t i = 0; i < process->count; i++) {
			struct upmu_counted_thread *thread = process->threads[i];

			memcpy(thread->who.process_name, facts.name, UPMU_NAME_BYTES);
			upmu_thread_charge(tasks, thread);
			process->may_end_unseen |= !thread->fd_count;
		}
		lives = has_threads(process, tids) || attach(tasks, process, tids);
	}
	upmu_arena_free(&scanner->scratch);
	if (lives)
		return true;
	/* It may have run on to its end since it was read. */
	attach(tasks, process, (upmu_tids){0});
	drop_threads(process->threads, process->count);
	return false;
}

struct machine_time {
	uint64_t idle_ticks;
	uint64_t cpus;
};

static bool note_time_line(char *line, void *context)
{
	enum {
		IDLE = 3,
		IOWAIT
	};
	struct machine_time *time = context;
	const char *at = line + strlen("cpu ");
	uint64_t ticks;

	if (!upmu_starts_with(line, "cpu "))
		return !upmu_starts_with(line, "cpu") || !++time->cpus;
	for (int field = 0; field <= IOWAIT; field++) {
		at += strspn(at, " ");
		if (upmu_scan_number(&at, 10, &ticks) == 0 && field >= IDLE)
			time->idle_ticks += ticks;
	}
	return false;
}

static void charge_time(struct upmu_tasks *tasks, enum upmu_row_kind kind, uint64_t time_ns)
{
	struct upmu_account *account =
		time_ns ? upmu_account_of(tasks, &(struct upmu_who){.kind = kind}) : NULL;

	if (account)
		account->cells[UPMU_COLUMN_TIME].counts.raw += time_ns;
}

/* The CPUs' time that was not ours was idle, or somebody else's. */
static void charge_the_rest(struct upmu_tasks *tasks, uint64_t now_ns)
{
	struct scanner *scanner = tasks->state;
	struct machine_time time = {0};

	upmu_os_each_line("/proc/stat", note_time_line, &time);
	uint64_t rest = (now_ns - scanner->last_ns) * time.cpus;
	uint64_t idle_ns = upmu_os_ticks_to_ns(time.idle_ticks);
	uint64_t idle = idle_ns > scanner->last_idle_ns ? idle_ns - scanner->last_idle_ns : 0;

	UPMU_EACH_IN(const struct upmu_account, account, tasks->open.accounts)
	{
		uint64_t own = account->cells[UPMU_COLUMN_TIME].counts.raw;

		rest -= own < rest ? own : rest;
	}
	idle = idle < rest ? idle : rest;
	charge_time(tasks, UPMU_ROW_IDLE, idle);
	charge_time(tasks, UPMU_ROW_UNATTRIBUTED, rest - idle);
	scanner->last_ns = now_ns;
	scanner->last_idle_ns = idle_ns;
}

static void cut(struct upmu_tasks *tasks)
{
	struct scanner *scanner = tasks->state;

	upmu_table_filter(&scanner->processes, update, tasks);
}

static void collect(struct upmu_tasks *tasks)
{
	struct scanner *scanner = tasks->state;
	uint64_t now_ns = tasks->open.end_ns;

	/* A process may also become ours long after its birth. */
	if (now_ns - scanner->listed_ns >= LIST_NS) {
		scanner->listed_ns = now_ns;
		upmu_os_each_entry("/proc", adopt_entry, tasks);
	}
	look(tasks);
	charge_the_rest(tasks, now_ns);
}

static int open_scanner(struct upmu_tasks *tasks)
{
	struct scanner *scanner = tasks->state = malloc(sizeof *scanner);

	if (!scanner)
		return UPMU_FAIL_MEMORY();
	*scanner = (struct scanner){
		.processes.item_bytes = sizeof(struct process),
		.inherits = upmu_threads_can_inherit(),
		.user = geteuid(),
		.last_id = INT_MAX - 1,
	};
	if (upmu_os_exists("/proc/self/task") < 0)
		return UPMU_FAIL(ENOENT, ("cannot list the processes"),
		                 ("/proc is not mounted for this pid namespace"),
		                 ("mount -t proc proc /proc"));
	look(tasks);
	return 0;
}

static void close_scanner(struct upmu_tasks *tasks, bool after_fork)
{
	struct scanner *scanner = tasks->state;

	(void)after_fork;
	UPMU_EACH_IN(struct process, process, scanner->processes)
	drop_threads(process->threads, process->count);
	upmu_table_free(&scanner->processes);
	upmu_arena_free(&scanner->scratch);
	free(scanner);
}

const struct upmu_method upmu_threads_method = {
	.id = UPMU_TASKS_THREADS,
	.tend_ns = LOOK_NS,
	.open = open_scanner,
	.close = close_scanner,
	.cut = cut,
	.collect = collect,
	.tend = look,
};
