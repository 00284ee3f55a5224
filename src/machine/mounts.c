/* SPDX-License-Identifier: MIT */
#include "machine/mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "os/files.h"
#include "os/process.h"

struct mount_search {
	const char *type;
	const char *option; /* or NULL */
	struct upmu_arena *arena;
	const char *found;
};

/* The kernel writes spaces and the like in paths as \040. */
static void unescape(char *path)
{
	char *to = path;

	for (const char *from = path; *from; to++)
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	*to = '\0';
}

static bool match_mount(char *line, void *context)
{
	struct mount_search *search = context;

	strsep(&line, " ");
	char *point = strsep(&line, " ");
	const char *type = strsep(&line, " ");
	if (!line || strcmp(type, search->type) != 0 ||
	    (search->option && !strstr(line, search->option)))
		return false;
	unescape(point);
	search->found = upmu_arena_copy(search->arena, point, strlen(point));
	return true;
}

/* `*point` is "" if there is none. Fails only for want of memory or descriptors. */
static int find_mount(struct upmu_arena *arena, const char *type, const char *option,
                      const char **point)
{
	struct mount_search search = {type, option, arena, ""};
	int result = upmu_os_each_line("/proc/self/mounts", match_mount, &search);

	*point = search.found;
	return arena->failed ? -ENOMEM : upmu_is_shortage(result) ? result : 0;
}

static int mount_tracefs_privately(struct upmu_machine *machine)
{
	int published = __atomic_load_n(&machine->tracefs_fd, __ATOMIC_ACQUIRE);

	if (published >= 0)
		return published;
	int context = UPMU_NEW_FD(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC));
	if (context < 0)
		return context;
	int fd = syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
	                 ? -errno
	                 : UPMU_NEW_FD(syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
	                                       MOUNT_ATTR_RDONLY));
	close(context);
	if (fd < 0 || __atomic_compare_exchange_n(&machine->tracefs_fd, &published, fd, false,
	                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return fd;
	close(fd);
	return published;
}

const char *upmu_find_tracepoints(struct upmu_machine *machine, struct upmu_arena *arena,
                                  struct upmu_refusal *refusal)
{
	const char *points[] = {
		upmu_arena_printf(arena, "%s/sys/kernel/tracing", machine->root),
		"",
		upmu_arena_printf(arena, "%s/sys/kernel/debug/tracing", machine->root),
	};
	const char *denied = NULL;

	if (!*machine->root)
		find_mount(arena, "tracefs", NULL, &points[1]);
	for (size_t i = 0; i < UPMU_LENGTH(points); i++) {
		if (!*points[i])
			continue;
		const char *folder = upmu_arena_printf(arena, "%s/events", points[i]);
		int fd = upmu_os_open(folder, O_DIRECTORY);
		if (fd >= 0) {
			close(fd);
			return folder;
		}
		if (fd == -EACCES && !denied)
			denied = points[i];
	}

	int fd = denied || *machine->root ? -1
	                                  : upmu_note_shortage(mount_tracefs_privately(machine));
	if (fd >= 0) {
		const char *folder = upmu_arena_printf(arena, "/proc/self/fd/%d/events", fd);

		/* The right to mount it is not the right to read it. */
		if (upmu_os_exists(folder) != -EACCES)
			return folder;
		denied = "tracefs";
	}
	if (denied)
		*refusal = (struct upmu_refusal){
			upmu_arena_printf(arena, "this user may not read the tracepoints in %s",
		                          denied),
			"run as root or with CAP_DAC_READ_SEARCH, or remount tracefs with "
			"-o gid=GROUP,mode=750 for a group of yours",
		};
	else
		*refusal = (struct upmu_refusal){
			upmu_arena_printf(
				arena, "tracefs, which lists the tracepoints, is not mounted at %s",
				points[0]),
			"as root: mount -t tracefs tracefs /sys/kernel/tracing",
		};
	return NULL;
}

static bool is_cgroup(const char *path)
{
	struct statfs status;

	return UPMU_NOTING(statfs(path, &status)) == 0 &&
	       (status.f_type == CGROUP_SUPER_MAGIC || status.f_type == CGROUP2_SUPER_MAGIC);
}

int upmu_find_cgroup_mount(const struct upmu_machine *machine, struct upmu_arena *arena,
                           const char **mount)
{
	static const char *const usual[] = {"/perf_event", "/unified", ""};

	/* A host's mounts seen from a container reach cgroups that the container's own do not. */
	for (size_t i = 0; *machine->root && i < UPMU_LENGTH(usual); i++) {
		*mount = upmu_arena_printf(arena, "%s/sys/fs/cgroup%s", machine->root, usual[i]);
		if (is_cgroup(*mount))
			return 0;
	}
	/* The controller belongs to version 2 unless a version 1 hierarchy has claimed it. */
	int result = find_mount(arena, "cgroup", "perf_event", mount);
	if (result == 0 && !**mount)
		result = find_mount(arena, "cgroup2", NULL, mount);
	return result < 0 ? upmu_fail_system(-result, "read the list of mounts") : 0;
}

int upmu_find_cgroup2_mount(const struct upmu_machine *machine, struct upmu_arena *arena,
                            const char **mount)
{
	static const char *const usual[] = {"", "/unified"};
	struct statfs status;

	for (size_t i = 0; i < UPMU_LENGTH(usual); i++) {
		*mount = upmu_arena_printf(arena, "%s/sys/fs/cgroup%s", machine->root, usual[i]);
		if (UPMU_NOTING(statfs(*mount, &status)) == 0 &&
		    status.f_type == CGROUP2_SUPER_MAGIC)
			return 0;
	}
	int result = find_mount(arena, "cgroup2", NULL, mount);
	return result < 0 ? upmu_fail_system(-result, "read the list of mounts") : 0;
}

int upmu_open_cgroup(const char *mount, const char *name, struct upmu_arena *arena,
                     const char **path)
{
	size_t length = strlen(mount);

	if (!length)
		return UPMU_FAIL(ENOENT, ("cannot count the cgroup %.300s", name),
		                 ("neither cgroup v2 nor v1's perf_event controller is mounted"),
		                 ("as root: mount -t cgroup2 none /sys/fs/cgroup"));
	if (strncmp(name, mount, length) == 0 && (!name[length] || name[length] == '/'))
		*path = upmu_arena_copy(arena, name, strlen(name));
	else
		*path = upmu_arena_printf(arena, "%s/%s", mount, name + strspn(name, "/"));
	if (arena->failed)
		return UPMU_FAIL_MEMORY();

	int fd = upmu_os_open(*path, O_DIRECTORY);
	if (fd >= 0 && is_cgroup(*path))
		return fd;
	if (fd >= 0)
		close(fd);
	else if (fd != -ENOENT && fd != -ENOTDIR)
		return upmu_fail_system(-fd, upmu_arena_printf(arena, "open the cgroup %s", *path));
	return UPMU_FAIL(
		ENOENT, ("no such cgroup: %.300s", name),
		("%.300s is not a cgroup's folder", *path),
		("name a folder beneath %.200s; /proc/PID/cgroup shows a process's", mount));
}
