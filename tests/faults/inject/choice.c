/* SPDX-License-Identifier: MIT */
/* Which call fails, and the log. Nothing here allocates, or makes a call that could be failed. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include "inject.h"

extern const char __executable_start[], etext[];

/* Mapped, so that it outlasts a crash, a change of user and the closing of descriptors. */
static struct {
	uint32_t length;
	uint32_t calls_from_site;
	char text[];
} * shared;

static unsigned long chosen_site, chosen_call;
static __thread bool is_unwinding;

bool is_sweeping(void)
{
	return shared && !is_unwinding;
}

bool is_in_program(const void *address)
{
	return (const char *)address >= __executable_start && (const char *)address < etext;
}

struct unwinding {
	struct stack stack;
	size_t depth;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context)
{
	struct unwinding *so_far = context;
	const char *address = (const char *)_Unwind_GetIP(frame);

	if (is_in_program(address))
		so_far->stack.offsets[so_far->depth++] = (uint32_t)(address - __executable_start);
	return so_far->depth < STACK_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

struct stack own_stack(void)
{
	struct unwinding so_far = {0};

	is_unwinding = true;
	_Unwind_Backtrace(add_frame, &so_far);
	is_unwinding = false;
	return so_far.stack;
}

void log_line(const char *kind, const char *detail, const struct stack *stack)
{
	char line[512];
	int length = snprintf(line, sizeof line, "%s\t%.300s\t", kind, detail);

	for (size_t i = 0; stack && i < STACK_DEPTH && stack->offsets[i]; i++)
		length += sprintf(line + length, "%x ", stack->offsets[i]);
	line[length++] = '\n';

	size_t at = __atomic_fetch_add(&shared->length, length, __ATOMIC_RELAXED);
	if (sizeof *shared + at + (size_t)length > LOG_BYTES)
		abort();
	memcpy(shared->text + at, line, (size_t)length);
}

bool must_fail(const char *name, int code, const void *caller)
{
	if (!is_sweeping() || (chosen_call && __atomic_load_n(&shared->calls_from_site,
	                                                      __ATOMIC_RELAXED) >= chosen_call))
		return false;

	struct stack stack = own_stack();
	/* Within a page, an address is the same wherever its library is loaded. */
	uint64_t site = (uintptr_t)caller & 0xfff;
	char detail[96];

	for (size_t i = 0; i < STACK_DEPTH; i++)
		site = site * 1000003 + stack.offsets[i];
	if (!chosen_call) {
		Dl_info from;
		bool is_foreign = !is_in_program(caller) && dladdr(caller, &from);

		snprintf(detail, sizeof detail, "%lx %s %s", site, name,
		         is_foreign ? basename(from.dli_fname) : "upmu");
		log_line("call", detail, NULL);
		return false;
	}
	if (site != chosen_site ||
	    __atomic_add_fetch(&shared->calls_from_site, 1, __ATOMIC_RELAXED) != chosen_call)
		return false;
	snprintf(detail, sizeof detail, "%s %d", name, code);
	log_line("failed", detail, &stack);
	errno = code;
	return true;
}

void *next_definition(void **kept, void *sanitizers, const char *name)
{
	void *next = sanitizers ? sanitizers : __atomic_load_n(kept, __ATOMIC_RELAXED);

	if (!next) {
		next = dlsym(RTLD_NEXT, name);
		__atomic_store_n(kept, next, __ATOMIC_RELAXED);
	}
	return next;
}

/* First in the link, so it runs before UPMU_DEFINE_EVENT's constructors. */
__attribute__((constructor(101))) static void start(void)
{
	const char *path = getenv("FAULT_LOG");
	char *fault = getenv("FAULT");

	if (!path)
		return;
	if (fault) {
		chosen_site = strtoul(fault, &fault, 16);
		chosen_call = strtoul(fault + 1, NULL, 10);
	}

	int fd = open(path, O_RDWR);
	void *log = mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (log == MAP_FAILED)
		abort();
	close(fd);
	unsetenv("FAULT_LOG");
	note_first_descriptors();
	shared = log;
}
