/* SPDX-License-Identifier: MIT */
/*
 * Each call into the kernel fails as it does under a shortage, since that says nothing about the
 * machine and so must never be taken for an answer. Those that cannot fail are left out.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inject.h"
#include "os/syscall.h"

#define FAILS_IF(condition, name, code, result)                                                    \
	REPLACE(name)                                                                              \
	{                                                                                          \
		return (condition) && MUST_FAIL(#name, code) ? (result) : CALL_NEXT(name);         \
	}
#define FAILS(name, code) FAILS_IF(true, name, code, -1)
#define BOTH_FAIL(name, code) FAILS(name, code) FAILS(name##64, code)

/* clang-format off */
BOTH_FAIL(open, ENFILE) BOTH_FAIL(openat, ENFILE) BOTH_FAIL(mkostemp, ENFILE)
FAILS(accept4, ENFILE) FAILS(epoll_create1, ENFILE) FAILS(eventfd, ENFILE)
FAILS(memfd_create, ENFILE) FAILS(signalfd, ENFILE) FAILS(socket, ENFILE) FAILS(socketpair, ENFILE)
FAILS(timerfd_create, ENFILE) FAILS(pipe2, ENFILE)
FAILS_IF(true, fopen64, ENFILE, 0) FAILS_IF(true, opendir, ENFILE, 0)
FAILS_IF(true, setmntent, ENFILE, 0)

BOTH_FAIL(fstat, ENOMEM) BOTH_FAIL(fstatat, ENOMEM) BOTH_FAIL(stat, ENOMEM)
BOTH_FAIL(fstatfs, ENOMEM) BOTH_FAIL(statfs, ENOMEM) BOTH_FAIL(pread, ENOMEM)
FAILS(access, ENOMEM) FAILS(faccessat, ENOMEM) FAILS(getdents64, ENOMEM) FAILS(readlink, ENOMEM)
FAILS_IF(true, readdir64, ENOMEM, 0) FAILS_IF(true, realpath, ENOMEM, 0)

BOTH_FAIL(fallocate, ENOSPC) BOTH_FAIL(ftruncate, ENOSPC)
BOTH_FAIL(pwritev, ENOSPC) FAILS_IF(true, posix_fallocate64, ENOSPC, ENOSPC)
FAILS(mkdir, ENOSPC) FAILS(rename, ENOSPC) FAILS(renameat, ENOSPC) FAILS(symlink, ENOSPC)
FAILS(fchmod, EIO) FAILS(flock, ENOLCK)
FAILS(rmdir, ENOMEM) FAILS(unlink, ENOMEM) FAILS(unlinkat, ENOMEM)

FAILS(bind, ENOMEM) FAILS(connect, ENOMEM) FAILS(listen, ENOMEM) FAILS(getsockname, ENOMEM)
FAILS(recv, ENOMEM) FAILS(recvmsg, ENOMEM) FAILS(send, ENOMEM) FAILS(sendmsg, ENOMEM)
FAILS(setsockopt, ENOMEM) FAILS(poll, ENOMEM) FAILS(ppoll, ENOMEM)

FAILS(fork, EAGAIN) FAILS(execvpe, ENOMEM) FAILS(madvise, ENOMEM) FAILS(sched_getaffinity, ENOMEM)
FAILS(sched_setaffinity, ENOMEM) FAILS(setgroups, ENOMEM) FAILS(setresgid, ENOMEM)
FAILS(setresuid, ENOMEM)
	/* clang-format on */

	/* Reading a socket, a pipe or a timer takes nothing that can run short, and nor does waking
           one. */
	static bool is_file(long fd)
{
	struct stat status = {0};

	return upmu_os_syscall(SYS_fstat, fd, (long)&status, 0) == 0 && S_ISREG(status.st_mode);
}

/* The kernel's own file systems have no blocks to run out of. */
static int write_error(long fd)
{
	struct statfs system = {0};

	return upmu_os_syscall(SYS_fstatfs, fd, (long)&system, 0) == 0 && system.f_blocks ? ENOSPC
	                                                                                  : ENOMEM;
}

FAILS_IF(is_file(a), read, ENOMEM, -1)
/* Where standard error cannot be written, nothing can be said. */
FAILS_IF((int)a != STDERR_FILENO && is_file(a), write, write_error(a), -1)
BOTH_FAIL(pwrite, write_error(a))
FAILS_IF((int)b == EPOLL_CTL_ADD, epoll_ctl, ENOMEM, -1)

REPLACE(fcntl64)
{
	int command = (int)b;

	if ((command == F_DUPFD || command == F_DUPFD_CLOEXEC) && MUST_FAIL("fcntl", ENFILE))
		return -1;
	if (command == F_OFD_SETLK && ((struct flock *)c)->l_type != F_UNLCK &&
	    MUST_FAIL("fcntl", ENOLCK))
		return -1;
	return CALL_NEXT(fcntl64);
}

REPLACE(syscall)
{
	const char *name = a == SYS_perf_event_open     ? "perf_event_open"
	                   : a == SYS_bpf               ? "bpf"
	                   : a == SYS_pidfd_open        ? "pidfd_open"
	                   : a == SYS_fsopen            ? "fsopen"
	                   : a == SYS_fsconfig          ? "fsconfig"
	                   : a == SYS_fsmount           ? "fsmount"
	                   : a == SYS_capset            ? "capset"
	                   : a == SYS_sched_getaffinity ? "sched_getaffinity"
	                                                : NULL;

	return name && MUST_FAIL(name, ENOMEM) ? -1 : CALL_NEXT(syscall);
}

REPLACE(mmap64)
{
	if (MUST_FAIL("mmap", ENOMEM))
		return (long)MAP_FAILED;

	long mapping = CALL_NEXT(mmap64);

	if (mapping != (long)MAP_FAILED && !(d & MAP_FIXED) &&
	    is_in_program(__builtin_return_address(0)))
		note_taken("mapping", (void *)mapping);
	return mapping;
}

REPLACE(mremap)
{
	if (MUST_FAIL("mremap", ENOMEM))
		return (long)MAP_FAILED;

	long mapping = CALL_NEXT(mremap);

	if (mapping != (long)MAP_FAILED && !(d & MREMAP_FIXED) &&
	    is_in_program(__builtin_return_address(0))) {
		note_released((void *)a);
		note_taken("mapping", (void *)mapping);
	}
	return mapping;
}

REPLACE(munmap)
{
	note_released((void *)a);
	return CALL_NEXT(munmap);
}

REPLACE(pthread_create)
{
	int code = MUST_FAIL("pthread_create", EAGAIN) ? EAGAIN : (int)CALL_NEXT(pthread_create);

	if (code == 0)
		note_taken("thread", (void *)*(pthread_t *)a);
	return code;
}

REPLACE(pthread_join)
{
	note_released((void *)a);
	return CALL_NEXT(pthread_join);
}

/* The OS layer makes these two in place, so they are reached through the linker's --wrap. */
#define FAILS_IN_PLACE(function, name)                                                             \
	long __real_##function(long, long, long);                                                  \
	long __wrap_##function(long, long, long);                                                  \
	long __wrap_##function(long a, long b, long c)                                             \
	{                                                                                          \
		return MUST_FAIL(name, ENOMEM) ? -ENOMEM : __real_##function(a, b, c);             \
	}

FAILS_IN_PLACE(upmu_os_perf_read, "read")
FAILS_IN_PLACE(upmu_os_perf_control, "ioctl")
