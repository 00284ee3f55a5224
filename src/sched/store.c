/* SPDX-License-Identifier: MIT */
#include "sched/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/shortage.h"
#include "base/text.h"
#include "sched/cgroup.h"

#define LOCK_PATIENCE (10 * UPMU_NS_PER_SECOND)
/* A guardian holds the journal for as long as it is undoing. */
#define GUARDIAN_GRACE (3 * UPMU_NS_PER_SECOND)

/* Not $XDG_RUNTIME_DIR, which a login has and cron has not: undo must find the same folder. */
static const char *default_folder(char path[static PATH_MAX])
{
	const char *named = secure_getenv("UPMU_STATE_DIR");
	uid_t user = geteuid();

	if (named && *named)
		return named;
	if (user == 0 && access("/run", W_OK) == 0)
		return "/run/upmu";
	if (access(PATH_OF("/run/user/%u", user), W_OK) == 0)
		return path_of(path, "/run/user/%u/upmu", user);
	return path_of(path, "/tmp/upmu-%u", user);
}

static bool lock_within(int fd, uint64_t patience)
{
	uint64_t deadline = upmu_now_ns() + patience;

	while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		if (upmu_now_ns() >= deadline)
			return false;
		sleep_ns(UPMU_NS_PER_MS);
	}
	return true;
}

static int refuse_folder(struct store *store, int code, const char *why, const char *fix)
{
	store_close(store);
	return UPMU_FAIL(code, ("cannot keep journals in %.300s", store->path), ("%s", why),
	                 ("%s, or name another folder with --state-dir", fix));
}

int store_open(struct store *store, const char *folder)
{
	char usual[PATH_MAX];
	struct stat status;

	snprintf(store->path, sizeof store->path, "%s", folder ? folder : default_folder(usual));
	int error = mkdir(store->path, 0700) < 0 && errno != EEXIST ? errno : 0;
	store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (store->fd < 0 || fstat(store->fd, &status) < 0) {
		error = error ? error : errno;
		return refuse_folder(store, error, upmu_errno_text(error),
		                     "make it a real folder of this user's, and not a link");
	}
	/* Taking over the folder would lend this user's privilege to the journals in it. */
	if (status.st_uid != geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)))
		return refuse_folder(store, EPERM, "it belongs to another user",
		                     "run upmu as its owner");
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		return refuse_folder(store, EPERM, "another user can write there",
		                     "make it this user's, with mode 700");
	if (!lock_within(store->fd, LOCK_PATIENCE))
		return refuse_folder(store, EBUSY, "another upmu has had it locked for 10 seconds",
		                     "end that one");
	return 0;
}

void store_close(struct store *store)
{
	/* A child that was forked meanwhile shares the lock. */
	if (store->fd >= 0) {
		flock(store->fd, LOCK_UN);
		close(store->fd);
	}
	store->fd = -1;
}

static upmu_names list_journals(const struct store *store, struct upmu_arena *arena)
{
	DIR *folder = UPMU_NOTING(opendir(store->path));
	upmu_names paths = {0};

	for (const struct dirent *entry; folder && (entry = UPMU_NOTING(readdir(folder)));)
		if (upmu_ends_with(entry->d_name, JOURNAL_SUFFIX))
			UPMU_PUSH(arena, paths,
			          upmu_arena_printf(arena, "%s/%s", store->path, entry->d_name));
	if (folder)
		closedir(folder);
	return paths;
}

static bool controller_lives(const struct journal *journal)
{
	struct task_id id = journal->header->controller;
	struct task_facts facts;

	return process_read(id.pid, &facts) == 0 && facts.id.start == id.start && !facts.has_ended;
}

static enum replay_outcome leave(const char *path, const char *why, const char *fix)
{
	(void)UPMU_FAIL(EINVAL, ("cannot replay the journal %.300s", path), ("%s", why),
	                ("%s", fix));
	return REPLAY_FAILED;
}

static enum replay_outcome set_aside(const struct journal *journal)
{
	const char *aside = PATH_OF("%s.damaged", journal->path);

	(void)rename(journal->path, aside);
	(void)UPMU_FAIL(EINVAL, ("the journal %.300s is damaged", journal->path),
	                ("it was cut short or overwritten, so only what is still readable was "
	                 "undone, and the cgroups that bear its name"),
	                ("look for tasks that are still stopped, frozen or pinned, then remove "
	                 "%.300s",
	                 aside));
	return REPLAY_DAMAGED;
}

static enum replay_outcome replay(const struct journal *journal, struct undone *undone)
{
	unsigned mark = upmu_shortages();
	enum journal_condition condition = journal_condition(journal);
	bool is_orphaned = condition == JOURNAL_SOUND && !controller_lives(journal);

	/* It would pass for another boot's, and be removed. */
	if (upmu_unless_short(mark, 0, "examine a journal"))
		return REPLAY_FAILED;
	if (!lock_within(journal->fd, is_orphaned ? GUARDIAN_GRACE : 0) && !is_orphaned)
		return REPLAY_IN_USE;
	if (condition == JOURNAL_OTHER_VERSION)
		return leave(journal->path, "another version of upmu wrote it",
		             "run that version's `upmu sched undo`, or remove the file");
	if (condition == JOURNAL_OTHER_NAMESPACE)
		return leave(journal->path, "its process IDs belong to another PID namespace",
		             "run `upmu sched undo` in there; if that has gone, remove the file");
	/* Its guardian may just have finished. */
	if (access(journal->path, F_OK) < 0 && errno == ENOENT)
		return REPLAY_UNDONE;

	if (condition == JOURNAL_TORN) {
		/* Without the boot ID, its process IDs mean nothing. Its name still does. */
		undo_by_name(journal->name, undone);
		undone->damaged = journal->size > 0;
	} else if (condition == JOURNAL_SOUND) {
		undo_all(journal, undone);
	}
	if (undone->failed)
		return REPLAY_FAILED;
	if (undone->damaged)
		return set_aside(journal);
	(void)UPMU_NOTING(unlink(journal->path));
	return condition == JOURNAL_STALE ? REPLAY_STALE : REPLAY_UNDONE;
}

void store_replay(const struct store *store, replay_callback *callback, void *context)
{
	struct upmu_arena arena = {0};
	unsigned mark = upmu_shortages();
	upmu_names paths = list_journals(store, &arena);

	if (upmu_unless_short(mark, 0, "list the journals"))
		callback(store->path, REPLAY_FAILED, &(struct undone){0}, context);
	UPMU_EACH(path, paths) {
		struct journal journal;
		struct undone undone = {0};
		int result = journal_open(&journal, *path);

		if (result == 0)
			callback(*path, replay(&journal, &undone), &undone, context);
		else if (result != -ENOENT)
			callback(*path,
			         leave(*path,
			               result == -EPERM
			                       ? "it is not a file that only this user can write"
			                       : upmu_errno_text(-result),
			               "have its owner run `upmu sched undo`, or remove it"),
			         &undone, context);
		journal_close(&journal);
	}
	upmu_arena_free(&arena);
}

static bool open_if_running(struct journal *journal, const char *path)
{
	if (journal_open(journal, path) == 0 && journal_condition(journal) == JOURNAL_SOUND &&
	    controller_lives(journal))
		return true;
	journal_close(journal);
	return false;
}

void store_spare_controllers(const struct store *store, struct scope *scope)
{
	struct upmu_arena arena = {0};
	upmu_names paths = list_journals(store, &arena);
	struct journal journal;

	UPMU_EACH(path, paths)
		if (open_if_running(&journal, *path)) {
			UPMU_PUSH(&scope->arena, scope->controllers, journal.header->controller);
			journal_close(&journal);
		}
	upmu_arena_free(&arena);
}

/* Works out the other's scope anew, from what its journal says that it was given. */
static bool overlaps(const struct journal *journal, const struct scope *scope)
{
	struct journal_walk walk = {.journal = journal};
	struct scope other = {0};
	bool found = false;

	for (const struct record *record; (record = journal_next(&walk));) {
		struct selection *selection =
			record->kind == RECORD_SCOPE ? &other.wanted : &other.spared;

		if (record->kind > RECORD_SPARED)
			continue;
		if (record->data_bytes)
			UPMU_PUSH(&other.arena, selection->cgroups, record->data);
		else
			UPMU_PUSH(&other.arena, selection->processes, record->task);
	}
	UPMU_EACH(ours, scope->wanted.cgroups)
		UPMU_EACH(theirs, other.wanted.cgroups)
			found |= (path_is_within(*ours, *theirs) &&
			          !selection_covers(&other.spared, *ours)) ||
			         (path_is_within(*theirs, *ours) &&
			          !selection_covers(&scope->spared, *theirs));
	scope_refresh(&other, NULL);
	UPMU_EACH(member, other.members)
		found |= scope_find(scope, member->facts.id.pid) != NULL;
	scope_free(&other);
	return found;
}

/* A pen shows a controller that keeps its journal elsewhere, such as another user's. */
static pid_t keeper_of(pid_t pid)
{
	char path[PATH_MAX];
	const char *name = cgroup_of(pid, path) == 0 ? strstr(path, "/" GROUP_PREFIX) : NULL;
	uint64_t keeper, start;

	if (!name)
		return 0;
	name += strlen("/" GROUP_PREFIX);
	if (upmu_scan_number(&name, 10, &keeper) < 0 || *name++ != '-' ||
	    upmu_scan_number(&name, 10, &start) < 0)
		return 0;
	return task_lives((struct task_id){(pid_t)keeper, start}) ? (pid_t)keeper : 0;
}

int store_check_free(const struct store *store, const struct scope *scope)
{
	struct upmu_arena arena = {0};
	upmu_names paths = list_journals(store, &arena);
	struct journal journal;
	pid_t rival = 0;

	UPMU_EACH(path, paths)
		if (!rival && open_if_running(&journal, *path)) {
			rival = overlaps(&journal, scope) ? journal.header->controller.pid : 0;
			journal_close(&journal);
		}
	upmu_arena_free(&arena);
	UPMU_EACH(member, scope->members)
		rival = rival ? rival : keeper_of(member->facts.id.pid);
	if (!rival)
		return 0;
	return UPMU_FAIL(EBUSY, ("the scope already has a controller"),
	                 ("process %d, another `upmu sched`, controls some or all of it", rival),
	                 ("end that one first, or leave its tasks out with --exclude"));
}
