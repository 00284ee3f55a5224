/* SPDX-License-Identifier: MIT */
/*
 * A program that takes N of something, for the trials of limits: soak_excess WHAT N
 *
 *   events        defines N events
 *   held          the same, then prints a line and waits for the end of its input
 *   name          defines an event whose name has N bytes
 *   description   defines one whose description has, then does as held
 *   rows          passes through N pairs of a region and a thread
 *   threads       runs N threads, one after another
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <upmu/app.h>
#include <upmu/region.h>

#define REGIONS_A_THREAD 1000

static void define(const char *name, const char *description)
{
	struct upmu_app_event *event;

	if (upmu_app_define(&event, name, description))
		errx(1, "%s; %s", upmu_last_error()->why, upmu_last_error()->fix);
}

static void define_many(size_t count)
{
	char name[32];

	for (size_t i = 0; i < count; i++) {
		(void)snprintf(name, sizeof name, "e%zu", i);
		define(name, NULL);
	}
}

static const char *text_of(size_t length)
{
	static char text[4096];

	return memset(text, 'x', length < sizeof text ? length : sizeof text - 1);
}

static void *pass_regions(void *left)
{
	size_t *count = left;
	char name[32];

	for (int i = 0; i < REGIONS_A_THREAD && *count; i++, --*count) {
		(void)snprintf(name, sizeof name, "r%d", i);
		upmu_region_begin(name);
		upmu_region_end(name);
	}
	return NULL;
}

static void *count_down(void *left)
{
	--*(size_t *)left;
	return NULL;
}

static void run_threads(void *(*work)(void *), size_t left)
{
	for (pthread_t thread; left;)
		if (pthread_create(&thread, NULL, work, &left) || pthread_join(thread, NULL))
			errx(1, "cannot run a thread");
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "give WHAT and N");
	const char *what = argv[1];
	size_t count = strtoul(argv[2], NULL, 10);

	if (!strcmp(what, "events") || !strcmp(what, "held"))
		define_many(count);
	else if (!strcmp(what, "name"))
		define(text_of(count), NULL);
	else if (!strcmp(what, "description"))
		define("described", text_of(count));
	else if (!strcmp(what, "rows"))
		run_threads(pass_regions, count);
	else if (!strcmp(what, "threads"))
		run_threads(count_down, count);
	else
		errx(2, "cannot take %s", what);
	if (!strcmp(what, "held") || !strcmp(what, "description"))
		return puts("ready") < 0 || fflush(stdout) || getchar() != EOF;
	return 0;
}
