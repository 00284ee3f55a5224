/* SPDX-License-Identifier: MIT */
/*
 * Decodes a recording. All threads do the same: read the next part, guess at it, and then deliver
 * whichever parts have come to their turn, unless another thread is doing that.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sized.h"
#include "trace/worker.h"

#define JOBS_PER_THREAD 3
#define MOST_JOBS (JOBS_PER_THREAD * UPMU_TRACE_MAX_THREADS)
#define FIRST_PART_BYTES ((size_t)16 * 1024)
#define LEAST_PART_BYTES ((size_t)1024)
#define MOST_PART_BYTES ((size_t)128 * 1024)

struct slot {
	bool is_taken;
	bool is_ready;
	struct upmu_job job;
};

struct member {
	struct team *team;
	pthread_t thread;
	struct upmu_worker worker;
	/* Its own, so that it writes to memory that no other CPU has cached. */
	struct slot slots[JOBS_PER_THREAD];
};

/* Errors belong to a thread, so one that another thread met is carried over. */
struct failure {
	int code;
	char what[512];
	char why[512];
	char fix[512];
};

struct team {
	struct upmu_trace_decoding decoding;
	unsigned size;
	struct member *members;

	pthread_mutex_t reading;
	struct upmu_streams streams;
	bool is_read;

	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t has_room;
	struct slot *turns[MOST_JOBS]; /* those read and not yet delivered; NULL elsewhere */
	uint64_t read_count;
	uint64_t delivered_count;
	size_t part_bytes;
	bool is_delivering;
	int result;
	struct failure failure;
};

static void stop(struct team *team, int result)
{
	const struct upmu_error *error = upmu_last_error();

	if (!result || team->result)
		return;
	team->result = result;
	if (error->code && error->code == -result) {
		team->failure.code = error->code;
		snprintf(team->failure.what, sizeof team->failure.what, "%s", error->what);
		snprintf(team->failure.why, sizeof team->failure.why, "%s", error->why);
		snprintf(team->failure.fix, sizeof team->failure.fix, "%s", error->fix);
	}
	pthread_cond_broadcast(&team->has_room);
}

/* With the lock held. NULL once the work has been stopped. */
static struct slot *await_slot(struct team *team, struct member *member)
{
	for (; !team->result; pthread_cond_wait(&team->has_room, &team->lock))
		for (size_t i = 0; i < JOBS_PER_THREAD; i++)
			if (!member->slots[i].is_taken)
				return &member->slots[i];
	return NULL;
}

/* With the lock held, which it lets go of meanwhile. False at the end. */
static bool read_part(struct team *team, struct slot *slot)
{
	size_t part_bytes = team->part_bytes;

	pthread_mutex_unlock(&team->lock);
	pthread_mutex_lock(&team->reading);
	team->streams.part_bytes = part_bytes;

	int result = team->is_read ? 0 : upmu_streams_next(&team->streams, &slot->job.part);
	team->is_read = result <= 0;
	pthread_mutex_lock(&team->lock);
	pthread_mutex_unlock(&team->reading);
	if (result <= 0) {
		stop(team, result);
		return false;
	}
	slot->is_taken = true;
	slot->job.is_due = false;
	team->turns[team->read_count++ % MOST_JOBS] = slot;
	return true;
}

static int deliver(struct team *team, struct upmu_worker *worker, struct upmu_job *job)
{
	const struct upmu_trace_decoding *decoding = &team->decoding;
	int result = upmu_worker_deliver(worker, job);

	if (!result && decoding->on_progress)
		result = decoding->on_progress(job->part.progress, team->streams.trace->total_bytes,
		                               decoding->context);
	if (job->part.ends_stream)
		upmu_stream_free(job->part.stream);
	return result;
}

/* A byte gives anything from none to 24 elements, so parts are sized by what the last one gave. */
static void size_parts(struct team *team, const struct upmu_job *job)
{
	if (job->guessed_bytes < LEAST_PART_BYTES || team->streams.trace->job_bytes)
		return;

	size_t bytes = job->guessed_bytes * UPMU_GUESS_ELEMENTS / (job->element_count + 1);
	team->part_bytes = upmu_least(upmu_most(bytes, LEAST_PART_BYTES), MOST_PART_BYTES);
}

static void deliver_ready(struct team *team, struct upmu_worker *worker)
{
	struct slot *slot;

	team->is_delivering = true;
	while (!team->result && (slot = team->turns[team->delivered_count % MOST_JOBS]) &&
	       slot->is_ready) {
		pthread_mutex_unlock(&team->lock);
		int result = deliver(team, worker, &slot->job);
		pthread_mutex_lock(&team->lock);
		stop(team, result);
		slot->is_taken = slot->is_ready = false;
		team->turns[team->delivered_count++ % MOST_JOBS] = NULL;
		pthread_cond_broadcast(&team->has_room);
	}
	team->is_delivering = false;
	/* The rest of a part is quicker to deliver as it is decoded than by way of memory. */
	if ((slot = team->turns[team->delivered_count % MOST_JOBS]) &&
	    !team->streams.trace->job_bytes)
		__atomic_store_n(&slot->job.is_due, true, __ATOMIC_RELAXED);
}

static void *work(void *argument)
{
	struct member *member = argument;
	struct team *team = member->team;

	pthread_mutex_lock(&team->lock);
	for (struct slot *slot; (slot = await_slot(team, member)) && read_part(team, slot);) {
		pthread_mutex_unlock(&team->lock);
		if (team->size > 1)
			upmu_worker_guess(&member->worker, &slot->job);
		pthread_mutex_lock(&team->lock);
		size_parts(team, &slot->job);
		slot->is_ready = true;
		if (!team->is_delivering)
			deliver_ready(team, &member->worker);
	}
	pthread_mutex_unlock(&team->lock);
	return NULL;
}

/* Where no more threads can be had, fewer do the work. */
static void run_team(struct team *team)
{
	static const int own_signals[] = {SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
	sigset_t blocked, before;
	unsigned started = 1;

	sigfillset(&blocked);
	for (size_t i = 0; i < UPMU_LENGTH(own_signals); i++)
		sigdelset(&blocked, own_signals[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	while (started < team->size && pthread_create(&team->members[started].thread, NULL, work,
	                                              &team->members[started]) == 0)
		started++;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	work(&team->members[0]);
	while (--started)
		pthread_join(team->members[started].thread, NULL);
}

static int form_team(struct team *team, struct upmu_trace *trace)
{
	size_t part_bytes = trace->job_bytes ?: FIRST_PART_BYTES;
	int result = 0;

	/* Each thread fills a table of its own, which a short trace does not repay. */
	team->size = (unsigned)upmu_least(team->decoding.threads ?: 1,
	                                  1 + trace->total_bytes / (4 * part_bytes));
	team->part_bytes = team->size > 1 ? part_bytes : 0;
	team->streams.trace = trace;
	team->streams.by_trace_id = team->decoding.by_trace_id;
	team->streams.by_time = team->decoding.by_time && trace->chronology;
	team->members = calloc(team->size, sizeof *team->members);
	if (!team->members)
		return UPMU_FAIL_MEMORY();
	for (unsigned i = 0; !result && i < team->size; i++) {
		team->members[i].team = team;
		result = upmu_worker_init(&team->members[i].worker, trace, &team->decoding);
	}
	return result;
}

static void disband(struct team *team, struct upmu_trace *trace, struct upmu_trace_totals *totals)
{
	for (uint64_t i = team->delivered_count; i < team->read_count; i++) {
		const struct upmu_part *part = &team->turns[i % MOST_JOBS]->job.part;

		if (part->ends_stream)
			upmu_stream_free(part->stream);
	}
	for (unsigned i = 0; team->members && i < team->size; i++) {
		for (size_t slot = 0; slot < JOBS_PER_THREAD; slot++)
			upmu_job_free(&team->members[i].slots[slot].job);
		upmu_totals_add(totals, &team->members[i].worker.totals);
		trace->right_guesses += team->members[i].worker.right_guesses;
		trace->wrong_guesses += team->members[i].worker.wrong_guesses;
		upmu_worker_free(&team->members[i].worker);
	}
	upmu_totals_add(totals, &team->streams.totals);
	upmu_streams_free(&team->streams);
	free(team->members);
}

int upmu_trace_decode(struct upmu_trace *trace, const struct upmu_trace_decoding *decoding,
                      struct upmu_trace_totals *totals)
{
	struct team team = {
		.reading = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.has_room = PTHREAD_COND_INITIALIZER,
	};
	int result = upmu_sized_import(&team.decoding, sizeof team.decoding, decoding);

	if (!result && totals)
		result = upmu_sized_check(totals);
	if (result)
		return result;
	if (!trace || team.decoding.threads > UPMU_TRACE_MAX_THREADS)
		return UPMU_FAIL_ARGUMENT("trace is null, or threads is over %d",
		                          UPMU_TRACE_MAX_THREADS);

	struct upmu_trace_totals sum = {.size = sizeof sum, .truncations = trace->truncations};
	if (!(result = form_team(&team, trace)))
		run_team(&team);
	disband(&team, trace, &sum);
	if (totals)
		upmu_sized_export(totals, &sum, sizeof sum);
	if (team.failure.code)
		return UPMU_FAIL(team.failure.code, ("%s", team.failure.what),
		                 ("%s", team.failure.why), ("%s", team.failure.fix));
	return result ?: team.result;
}
