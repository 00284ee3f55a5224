/* SPDX-License-Identifier: MIT */
/* Finding a running process's boards through /proc, which lets in whoever may inspect it. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/files.h"
#include "os/process.h"
#include "os/tasks.h"
#include "pmu/app/program.h"

#define LINK_TEXT "/memfd:" UPMU_BOARD_NAME " (deleted)"

struct search {
	const char *folder;
	int (*callback)(int fd, void *context);
	void *context;
	size_t found;
	char mapped_range[64];
};

static int offer(struct search *search, const char *path)
{
	/* O_NONBLOCK marks a listener's description; and by now this could be another file. */
	int fd = UPMU_NEW_FD(open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	search->found++;
	return search->callback(fd, search->context);
}

static bool note_flags(char *line, void *is_own)
{
	const char *digits = upmu_after_name(line, "flags:\t");
	uint64_t flags;

	if (digits && upmu_parse_number(digits, 8, &flags) == 0)
		*(bool *)is_own = !(flags & O_NONBLOCK);
	return digits != NULL;
}

static int try_descriptor(const char *number, void *context)
{
	struct search *search = context;
	const char *path = UPMU_PATH("%s/%s", search->folder, number);
	char target[sizeof LINK_TEXT];

	ssize_t length = readlink(path, target, sizeof target);

	if (length < 0)
		return errno == EACCES ? -EACCES : 0;
	if (length != sizeof target - 1 || memcmp(target, LINK_TEXT, sizeof target - 1) != 0)
		return 0;
	/* A process also holds the boards that it listens to, and opens those without blocking. */
	bool is_own = false;
	upmu_os_each_line(UPMU_PATH("%sinfo/%s", search->folder, number), note_flags, &is_own);
	return is_own ? offer(search, path) : 0;
}

static bool find_mapping(char *line, void *context)
{
	struct search *search = context;
	size_t length = strcspn(line, " ");

	if (!upmu_ends_with(line, LINK_TEXT) || !strstr(line, " 00000000 ") ||
	    length >= sizeof search->mapped_range)
		return false;
	memcpy(search->mapped_range, line, length);
	return true;
}

/* Once its first thread has ended, a process shows its descriptors only under the others. */
static const char *folder_of(pid_t pid, struct upmu_arena *arena)
{
	struct upmu_task_status status;
	upmu_tids tids = {0};

	if (upmu_os_task_status(pid, &status) == 0 && status.ended &&
	    upmu_os_list_threads(arena, pid, &tids) == 0 && tids.count > 1)
		pid = tids.items[1];
	return upmu_arena_printf(arena, "/proc/%d/fd", pid);
}

int upmu_program_each_board(pid_t pid, int (*callback)(int fd, void *context), void *context,
                            struct upmu_arena *arena, struct upmu_refusal *refusal)
{
	struct search search = {folder_of(pid, arena), callback, context, 0, ""};
	int result = upmu_os_each_entry(search.folder, try_descriptor, &search);

	if (search.found || upmu_os_is_shortage(result))
		return result;
	if (!upmu_os_task_exists(pid))
		return -ESRCH;
	if (result < 0) {
		*refusal = (struct upmu_refusal){
			upmu_arena_printf(
				arena,
				"this user may not inspect process %d: it is another user's, has "
				"changed its IDs, or is hidden in /proc",
				pid),
			"run as its owner or as root, or start it under upmu",
		};
		return -EACCES;
	}

	upmu_os_each_line(UPMU_PATH("/proc/%d/maps", pid), find_mapping, &search);
	if (!*search.mapped_range) {
		*refusal = (struct upmu_refusal){
			upmu_arena_printf(arena, "process %d has defined no events of its own",
		                          pid),
			"name the process that uses <upmu/app.h>, not a shell or a parent of it",
		};
		return -ENOENT;
	}
	result = offer(&search, UPMU_PATH("/proc/%d/map_files/%s", pid, search.mapped_range));
	if (search.found)
		return result;
	*refusal = (struct upmu_refusal){
		upmu_arena_printf(arena,
	                          "process %d has closed the descriptor that leads to its events",
	                          pid),
		"run as root, or start it under upmu",
	};
	return -ENOTSUP;
}
