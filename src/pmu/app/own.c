/* SPDX-License-Identifier: MIT */
#include "pmu/app/own.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "event/app.h"
#include "os/process.h"
#include "pmu/app/handover.h"
#include "pmu/app/watchers.h"

/* Above the descriptors that programs and shells assume to be free. */
#define LOWEST_FD 40

/* glibc 2.35 and later register an rseq area for each thread. */
extern const ptrdiff_t __rseq_offset __attribute__((weak)); /* NOLINT: glibc's name */

struct upmu_own_board upmu_own_board = {.view.fd = -1};
uint16_t upmu_own_buckets[UPMU_APP_MAX_EVENTS];

/* Kept apart from the board, which listeners can write. */
struct definition {
	struct upmu_app_event handle;
	struct upmu_board_entry entry;
	struct definition *next;
};

static struct {
	pthread_mutex_t lock;
	struct upmu_arena arena;
	bool was_tried;
	int failure;
	ino_t inode;
	sigset_t signals_before_fork;
	const char *invitations;
	UPMU_VECTOR(struct definition *) definitions;
	struct definition *by_bucket[UPMU_BUCKETS];
	struct upmu_interest *interests[UPMU_BUCKETS];
} own = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Where glibc has no area, firing finds this one, whose CPU number says to fall back. */
static UPMU_THREAD_LOCAL struct {
	int32_t cpu_id_start;
	int32_t cpu_id;
	uint64_t rseq_cs;
} no_rseq = {0, -1, 0};

/* The size of the kernel's CPU masks bounds every CPU number, and needs no sysfs. */
static void find_cpus_and_rseq(void)
{
	char mask[UPMU_MOST_BOARD_CPUS / 8];
	long bytes = -1;

	for (size_t tried = 8; bytes <= 0 && tried <= sizeof mask; tried *= 2)
		bytes = syscall(SYS_sched_getaffinity, 0, tried, mask);
	upmu_own_board.view.cpu_count = bytes > 0 ? 8 * (size_t)bytes : 64;
	upmu_own_board.rseq_offset =
		bytes > 0 && &__rseq_offset ? __rseq_offset
					    : (char *)&no_rseq - (char *)__builtin_thread_pointer();
}

/* Without snprintf, whose code is four more page faults before main and in each forked child. */
static void append_pid(char *text)
{
	unsigned pid = (unsigned)getpid();
	size_t digits = 1;

	for (unsigned rest = pid; rest >= 10; rest /= 10)
		digits++;
	for (; digits; pid /= 10)
		text[--digits] = (char)('0' + pid % 10);
}

static int make_file(size_t bytes)
{
	struct rlimit limit;
	struct stat status;
	char name[32] = UPMU_BOARD_NAME ":";

	/* ftruncate would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
		return -EFBIG;
	append_pid(name + sizeof UPMU_BOARD_NAME);
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	int higher = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_FD);
	if (higher >= 0) {
		close(fd);
		fd = higher;
	}
	if (ftruncate(fd, (off_t)bytes) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
	    fstat(fd, &status) < 0 || upmu_board_mark_alive(fd) < 0) {
		int code = errno;
		close(fd);
		return -code;
	}
	own.inode = status.st_ino;
	return fd;
}

/* Maps the file, or blank memory if there is none, at `address` unless that is NULL. */
static void *map_at(void *address, size_t bytes, int fd, size_t offset)
{
	void *mapping = mmap(address, bytes, PROT_READ | PROT_WRITE,
	                     (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED) |
	                             (address ? MAP_FIXED : 0),
	                     fd < 0 ? -1 : fd, fd < 0 ? 0 : (off_t)offset);

	if (mapping == MAP_FAILED)
		return NULL;
	/* A core dump would fill every hole. */
	madvise(mapping, bytes, MADV_DONTDUMP);
	return mapping;
}

static void publish(const struct definition *definition)
{
	struct upmu_board *board = upmu_own_board.view.board;
	uint64_t index = definition->handle.index_;

	upmu_board_directory(board, upmu_own_board.view.cpu_count)[index] = definition->entry;
	/* The order matters: see change_gates. */
	__atomic_store_n(&board->header.event_count, (uint32_t)index + 1, __ATOMIC_SEQ_CST);
	uint16_t wanted =
		__atomic_load_n(&board->header.wanted[upmu_own_buckets[index]], __ATOMIC_SEQ_CST);
	__atomic_or_fetch(&board->gates[index], wanted & (UPMU_GATE_COUNT | UPMU_GATE_KEYS),
	                  __ATOMIC_SEQ_CST);
}

/* After a fork it takes the old board's addresses, which every event's handle points into. */
static void make_board(void)
{
	struct upmu_board_view *view = &upmu_own_board.view;
	size_t keys_offset = upmu_board_keys_offset(view->cpu_count);
	int fd = make_file(keys_offset + UPMU_KEYS_BYTES);
	struct upmu_board *board =
		fd >= 0 || view->board ? map_at(view->board, keys_offset + UPMU_ROW_BYTES, fd, 0)
				       : NULL;

	own.failure = fd < 0 ? -fd : board ? 0 : ENOMEM;
	if (own.failure && fd >= 0)
		close(fd);
	view->fd = own.failure ? -1 : fd;
	for (unsigned level = 0; level < UPMU_KEY_LEVELS; level++)
		if (upmu_own_board.keys.levels[level])
			map_at(upmu_own_board.keys.levels[level], upmu_level_offset(level + 1, 0),
			       view->fd, keys_offset);
	if (!own.failure) {
		view->board = board;
		upmu_own_board.keys.header =
			(struct upmu_key_header *)((char *)board + keys_offset);
		board->header.version = UPMU_BOARD_VERSION;
		__atomic_store_n(&board->header.magic, UPMU_BOARD_MAGIC, __ATOMIC_RELEASE);
		UPMU_EACH(definition, own.definitions)
			publish(*definition);
	}
}

/* What a child's signal handler fired before the handover would be lost, or be the parent's. */
static void before_fork(void)
{
	sigset_t all;

	sigfillset(&all);
	pthread_mutex_lock(&own.lock);
	pthread_sigmask(SIG_SETMASK, &all, &own.signals_before_fork);
}

static void after_fork(void)
{
	sigset_t before = own.signals_before_fork;

	pthread_mutex_unlock(&own.lock);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* In one step, so that a listener that looks meanwhile finds one board or the other. */
static void replace_descriptor(int inherited)
{
	int *fd = &upmu_own_board.view.fd;

	if (*fd >= 0 && dup3(*fd, inherited, O_CLOEXEC) >= 0) {
		close(*fd);
		*fd = inherited;
	} else {
		close(inherited);
	}
}

static void in_child(void)
{
	int saved_errno = errno, inherited = upmu_own_board.view.fd;
	struct stat status;

	/* The program may have closed it, and the number may be another file's by now. */
	if (fstat(inherited, &status) < 0 || status.st_ino != own.inode || status.st_nlink != 0)
		inherited = -1;
	for (size_t bucket = 0; bucket < UPMU_BUCKETS; bucket++)
		if (own.interests[bucket])
			own.interests[bucket] = NULL;
	upmu_watchers_forget();
	make_board();
	if (inherited >= 0)
		replace_descriptor(inherited);
	upmu_hand_over(own.invitations, upmu_own_board.view, own.failure);
	after_fork();
	errno = saved_errno;
}

static int ensure_board(void)
{
	if (own.was_tried)
		return -own.failure;
	const char *invitations = secure_getenv(UPMU_INVITATIONS_VARIABLE);
	/* A copy, since servers write their titles over the environment. */
	if (invitations)
		own.invitations = upmu_arena_copy(&own.arena, invitations, strlen(invitations));
	if ((invitations && *invitations && !*own.invitations) ||
	    pthread_atfork(before_fork, after_fork, in_child) != 0)
		return -ENOMEM;
	own.was_tried = true;
	find_cpus_and_rseq();
	make_board();
	upmu_hand_over(own.invitations, upmu_own_board.view, own.failure);
	return -own.failure;
}

int upmu_own_board_ensure(void)
{
	pthread_mutex_lock(&own.lock);
	int result = ensure_board();
	pthread_mutex_unlock(&own.lock);
	return result;
}

static struct definition *find(const char *name)
{
	struct definition *definition = own.by_bucket[upmu_bucket_of(name)];

	while (definition && strcmp(definition->entry.name, name) != 0)
		definition = definition->next;
	return definition;
}

static void connect_interests(const struct definition *definition)
{
	uint64_t index = definition->handle.index_;
	uint64_t *gate = &upmu_own_board.view.board->gates[index];
	bool is_watched = false;

	for (struct upmu_interest *interest = own.interests[upmu_own_buckets[index]]; interest;
	     interest = interest->next)
		if (strcmp(interest->name, definition->entry.name) == 0) {
			__atomic_store_n(&interest->index, index, __ATOMIC_RELEASE);
			is_watched = true;
		}
	if (is_watched)
		__atomic_or_fetch(gate, UPMU_GATE_WATCHED, __ATOMIC_SEQ_CST);
	else
		__atomic_and_fetch(gate, ~(uint64_t)UPMU_GATE_WATCHED, __ATOMIC_SEQ_CST);
}

static int add_definition(const char *name, const char *description, struct definition **added)
{
	size_t index = own.definitions.count;
	unsigned bucket = upmu_bucket_of(name);

	if (index == UPMU_APP_MAX_EVENTS)
		return UPMU_FAIL(ENOSPC, ("cannot define the event %s", name),
		                 ("a process may have at most %d", UPMU_APP_MAX_EVENTS),
		                 ("make one event of many, and tell them apart by key"));
	struct definition *definition = upmu_arena_alloc(&own.arena, sizeof *definition);
	if (!definition || !UPMU_PUSH(&own.arena, own.definitions, definition))
		return UPMU_FAIL_MEMORY();
	memcpy(definition->entry.name, name, strlen(name));
	memcpy(definition->entry.description, description, upmu_description_length(description));
	definition->handle = (struct upmu_app_event){&upmu_own_board.view.board->gates[index],
	                                             upmu_own_board.rseq_offset, index, 0};
	definition->next = own.by_bucket[bucket];
	own.by_bucket[bucket] = definition;
	upmu_own_buckets[index] = (uint16_t)bucket;
	publish(definition);
	connect_interests(definition);
	*added = definition;
	return 0;
}

int upmu_app_define(struct upmu_app_event **event, const char *name, const char *description)
{
	struct definition *definition = NULL;

	if (!event || !name)
		return UPMU_FAIL_ARGUMENT("the result or the name is NULL");
	*event = NULL;
	if (!*name || name[upmu_app_name_span(name)] || strlen(name) > UPMU_APP_MAX_NAME)
		return UPMU_FAIL(EINVAL, ("cannot define the event \"%.100s\"", name),
		                 ("that is not a name that can be listened to"),
		                 (UPMU_APP_NAME_HELP));

	pthread_mutex_lock(&own.lock);
	int result = ensure_board();
	if (result == -EFBIG)
		result = UPMU_FAIL(EFBIG, ("cannot define the event %s", name),
		                   ("its counters live in a sparse file in memory, larger than "
		                    "ulimit -f allows"),
		                   ("raise that limit to 2 GiB"));
	else if (result < 0)
		result = upmu_fail_system(-result, "make the memory for this program's events");
	else if (!(definition = find(name)))
		result = add_definition(name, description ? description : "", &definition);
	pthread_mutex_unlock(&own.lock);
	if (result == 0)
		*event = &definition->handle;
	return result;
}

int upmu_app_register(struct upmu_app_event *event, const char *name, const char *description)
{
	/* This runs before main, where errno must be 0. */
	int saved_errno = errno;
	struct upmu_app_event *defined = NULL;
	int result = event ? upmu_app_define(&defined, name, description)
	                   : UPMU_FAIL_ARGUMENT("the event is NULL");

	if (defined) {
		event->rseq_offset_ = defined->rseq_offset_;
		event->index_ = defined->index_;
		__atomic_store_n(&event->gate_, defined->gate_, __ATOMIC_RELEASE);
	}
	errno = saved_errno;
	return result;
}

bool upmu_own_event_exists(const char *name, struct upmu_nearest *nearest)
{
	pthread_mutex_lock(&own.lock);
	bool exists = find(name) != NULL;
	UPMU_EACH(definition, own.definitions)
		if (!exists)
			upmu_nearest_offer(nearest, (*definition)->entry.name);
	pthread_mutex_unlock(&own.lock);
	return exists;
}

void upmu_own_interest_add(struct upmu_interest *interest)
{
	pthread_mutex_lock(&own.lock);
	__atomic_store_n(&interest->index, UINT64_MAX, __ATOMIC_RELAXED);
	interest->link = &own.interests[upmu_bucket_of(interest->name)];
	interest->next = *interest->link;
	if (interest->next)
		interest->next->link = &interest->next;
	*interest->link = interest;
	const struct definition *definition = find(interest->name);
	if (definition)
		connect_interests(definition);
	pthread_mutex_unlock(&own.lock);
}

void upmu_own_interest_remove(struct upmu_interest *interest)
{
	pthread_mutex_lock(&own.lock);
	*interest->link = interest->next;
	if (interest->next)
		interest->next->link = interest->link;
	const struct definition *definition = find(interest->name);
	if (definition)
		connect_interests(definition);
	pthread_mutex_unlock(&own.lock);
}
