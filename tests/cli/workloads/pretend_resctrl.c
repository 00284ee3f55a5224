/* SPDX-License-Identifier: MIT */
/*
 * Linked round the C library, this does the kernel's part in a folder that stands in for resctrl. A
 * new group gets its files, each write to them is kept, and a group that is removed is renamed to
 * ../removed for the test to read.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK "/sys/fs/resctrl/"

__typeof__(mkdir) __real_mkdir, __wrap_mkdir;
__typeof__(rmdir) __real_rmdir, __wrap_rmdir;
__typeof__(write) __real_write, __wrap_write;

int __wrap_mkdir(const char *path, mode_t mode)
{
	static const char *const files[] = {"tasks", "schemata"};
	int result = __real_mkdir(path, mode);
	char file[PATH_MAX];

	for (size_t i = 0; result == 0 && strstr(path, MARK) && i < 2; i++) {
		snprintf(file, sizeof file, "%s/%s", path, files[i]);
		mknod(file, S_IFREG | 0644, 0);
	}
	return result;
}

int __wrap_rmdir(const char *path)
{
	const char *mark = strstr(path, MARK);
	char grave[PATH_MAX];

	if (!mark)
		return __real_rmdir(path);
	snprintf(grave, sizeof grave, "%.*s/sys/fs/removed", (int)(mark - path), path);
	return rename(path, grave);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t count)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, MARK))
		lseek(fd, 0, SEEK_END);
	return __real_write(fd, bytes, count);
}
