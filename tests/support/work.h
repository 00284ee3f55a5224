/* SPDX-License-Identifier: MIT */
/* Work whose counts are known. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* One fault a page. A sanitizer would add its own, so it sees neither the mapping nor the stores.
 */
__attribute__((no_sanitize("address", "thread"), unused)) static void touch_pages(size_t count)
{
	const size_t page_bytes = (size_t)getpagesize(), batch = count < 256 ? count + 1 : 256;
	long memory = syscall(SYS_mmap, NULL, batch * page_bytes, PROT_READ | PROT_WRITE,
	                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (memory == -1)
		abort();
	syscall(SYS_madvise, memory, batch * page_bytes, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < count; i++) {
		if (i && i % batch == 0)
			syscall(SYS_madvise, memory, batch * page_bytes, MADV_DONTNEED);
		((volatile char *)memory)[i % batch * page_bytes] = 1;
	}
	syscall(SYS_munmap, memory, batch * page_bytes);
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Uses that much CPU time, nearly all of it in user space. */
static inline void spin_ms(size_t ms)
{
	uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static inline void nap(size_t times)
{
	while (times--)
		usleep(100);
}
