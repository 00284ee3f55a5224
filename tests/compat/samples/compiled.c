/* SPDX-License-Identifier: MIT */
/*
 * What the macros and inline code of release 0.1 leave in a program. It includes no header of the
 * library's, so it stays as that release compiled it. It fires 321 requests, 20 of them under the
 * key 404, and passes twice through the region "parse".
 */
#include <sched.h>
#include <stddef.h>
#include <stdint.h>

struct event {
	uint64_t *gate;
	ptrdiff_t rseq_offset;
	uint64_t index;
	uint64_t closed;
};

struct site {
	uint32_t state;
	const char *spelling;
};

int upmu_app_register(struct event *event, const char *name, const char *description);
void upmu_app_fire(const struct event *event, uint64_t amount);
void upmu_app_fire_key(const struct event *event, uint64_t key, uint64_t amount);
void upmu_region_begin_at(struct site *site);
void upmu_region_end_at(struct site *site);

__attribute__((used, section(".note.upmu"), aligned(4))) static const struct {
	uint32_t owner_bytes, text_bytes, type;
	char owner[8];
	char text[28];
} note = {5, 25, 1, "upmu", "requests\0Requests served"};

static struct event requests = {.gate = &requests.closed};

/* The process keeps to one CPU, so the add needs no restartable sequence. */
static int fire_inline(uint64_t amount)
{
	const char *rseq = (char *)__builtin_thread_pointer() + requests.rseq_offset;
	int32_t cpu = *(const int32_t *)(rseq + 4);
	uint32_t gate = (uint32_t)*requests.gate;

	if (!gate)
		return 1;
	if (cpu < (int64_t)gate - 1)
		return 0;
	requests.gate[(0xf800 + ((size_t)cpu << 16)) / sizeof(uint64_t)] += amount;
	return 1;
}

int main(void)
{
	static struct site begin = {1, "parse"}, end = {1, "\"parse\""};
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET((size_t)sched_getcpu(), &here);
	if (sched_setaffinity(0, sizeof here, &here) != 0 ||
	    upmu_app_register(&requests, "requests", "Requests served") != 0)
		return 1;
	if (!fire_inline(1))
		upmu_app_fire(&requests, 1);
	if (!fire_inline(20))
		upmu_app_fire_key(&requests, 404, 20);
	for (int pass = 0; pass < 2; pass++) {
		if (begin.state)
			upmu_region_begin_at(&begin);
		if (!fire_inline(150))
			upmu_app_fire(&requests, 150);
		if (end.state)
			upmu_region_end_at(&end);
	}
	return 0;
}
