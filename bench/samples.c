/* SPDX-License-Identifier: MIT */
/* Handling overflows: a ring of page-fault samples is filled, and only its emptying is timed. */
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "bare.h"

enum {
	SAMPLES = 3000,
	RING_BYTES = 128 << 10
};

static struct upmu_set *set;
static struct perf_event_mmap_page *page;
static int bare_fd, bare_epoll;
static uint64_t calls, checksum;

__attribute__((noinline)) static void handle(struct upmu_set *from,
                                             const struct upmu_sample *sample, void *context)
{
	(void)from;
	(void)context;
	calls++;
	checksum +=
		sample->ip + sample->time_ns + (uint64_t)(sample->cpu + sample->pid + sample->tid);
}

static void fault(void)
{
	size_t step = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, SAMPLES * step, PROT_READ | PROT_WRITE,
	                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	madvise((void *)memory, SAMPLES * step, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < SAMPLES; i++)
		(void)memory[i * step];
	munmap((void *)memory, SAMPLES * step);
}

static void empty_ours(void)
{
	upmu_dispatch(set, 0);
}

/* As people write it: wait, then take each record, copying one that wraps. */
static void empty_bare(void)
{
	const char *data = (const char *)page + page->data_offset;
	struct epoll_event ready;
	struct record {
		struct perf_event_header header;
		uint64_t ip;
		uint32_t pid, tid;
		uint64_t time;
		uint32_t cpu, reserved;
	} wrapped;

	epoll_wait(bare_epoll, &ready, 1, 0);
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
	while (tail != head) {
		size_t at = tail % RING_BYTES;
		const struct record *record = (const struct record *)(data + at);

		if (at + sizeof wrapped > RING_BYTES) {
			memcpy(&wrapped, data + at, RING_BYTES - at);
			memcpy((char *)&wrapped + RING_BYTES - at, data,
			       sizeof wrapped - (RING_BYTES - at));
			record = &wrapped;
		}
		if (record->header.type == PERF_RECORD_SAMPLE)
			handle(NULL,
			       &(struct upmu_sample){.cpu = (int)record->cpu,
			                             .pid = (pid_t)record->pid,
			                             .tid = (pid_t)record->tid,
			                             .time_ns = record->time,
			                             .ip = record->ip},
			       NULL);
		tail += record->header.size;
	}
	__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
}

static double time_emptying(void (*empty)(void))
{
	calls = 0;
	double began = now_ns(CLOCK_MONOTONIC);
	empty();
	double elapsed = now_ns(CLOCK_MONOTONIC) - began;
	REQUIRE(calls >= SAMPLES && checksum);
	return elapsed / (double)calls;
}

static double ours(void)
{
	REQUIRE(upmu_start(set) == 0);
	fault();
	REQUIRE(upmu_stop(set) == 0);
	return time_emptying(empty_ours);
}

static double bare(void)
{
	ioctl(bare_fd, PERF_EVENT_IOC_ENABLE, 0);
	fault();
	ioctl(bare_fd, PERF_EVENT_IOC_DISABLE, 0);
	return time_emptying(empty_bare);
}

int main(void)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	double best[2];

	stay_on_cpu(sched_getcpu());
	options.handler = handle;
	options.period = 1;
	options.buffer_bytes = RING_BYTES;
	REQUIRE(upmu_open(&set, "page-faults:u", &options) == 0);
	bare_fd = open_bare(
		(struct perf_event_attr){.config = PERF_COUNT_SW_PAGE_FAULTS,
	                                 .disabled = 1,
	                                 .sample_period = 1,
	                                 .wakeup_events = 1,
	                                 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID |
	                                                PERF_SAMPLE_TIME | PERF_SAMPLE_CPU},
		-1);
	page = mmap(NULL, (size_t)getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
	            bare_fd, 0);
	bare_epoll = epoll_create1(0);
	REQUIRE(page != MAP_FAILED && epoll_ctl(bare_epoll, EPOLL_CTL_ADD, bare_fd,
	                                        &(struct epoll_event){.events = EPOLLIN}) == 0);
	race(100, 2, (contestant *const[]){ours, bare}, best);
	report_within("handle a sample", "ns", best[0], "a bare ring-buffer loop", best[1], 1.2);
	return 0;
}
