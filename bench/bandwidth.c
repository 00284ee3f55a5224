/* SPDX-License-Identifier: MIT */
/* The peak that upmu doctor --verify reports, beside likwid-bench's: bandwidth UPMU */
#include <string.h>

#include "programs.h"

#define ROUNDS 3

/* The program's standard output. It lasts until the next call. */
static const char *output_of(const char *const argv[])
{
	static char text[1 << 20];
	posix_spawn_file_actions_t actions;
	size_t length = 0;
	int ends[2];
	pid_t child;

	REQUIRE(pipe2(ends, O_CLOEXEC) == 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	bool has_started =
		posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	for (ssize_t got; (got = read(ends[0], text + length, sizeof text - 1 - length)) > 0;)
		length += (size_t)got;
	close(ends[0]);
	if (has_started)
		waitpid(child, NULL, 0);
	text[length] = '\0';
	return text;
}

#define OUTPUT_OF(...) output_of((const char *const[]){__VA_ARGS__, NULL})

/* The number after `key`, which follows `place`; or 0. */
static double number_after(const char *text, const char *place, const char *key)
{
	const char *at = strstr(text, place);

	at = at ? strstr(at, key) : NULL;
	return at ? strtod(at + strlen(key), NULL) : 0;
}

static const struct {
	const char *what;
	const char *event;
	const char *kernels[4]; /* the best of those that this CPU can run counts */
} kinds[] = {
	{"peak bandwidth, loads",
         "load-bandwidth",
         {"load", "load_sse", "load_avx", "load_avx512"}},
	{"peak bandwidth, non-temporal stores",
         "store-bandwidth",
         {"store_mem", "store_mem_sse", "store_mem_avx", "store_mem_avx512"}},
};

/* Over as many bytes as ours, on every CPU. Its mean over a short run is the nearest to a peak. */
static double likwid_gigabytes(const char *kernel, double bytes)
{
	char group[64];

	snprintf(group, sizeof group, "N:%.0fkB", bytes / 1e3);
	const char *text = OUTPUT_OF("likwid-bench", "-t", kernel, "-W", group, "-i", "10");
	return number_after(text, "", "MByte/s:") / 1e3;
}

static void keep_best(double *best, double rate)
{
	*best = rate > *best ? rate : *best;
}

int main(int argc, char **argv)
{
	double ours[LENGTH(kinds)] = {0}, theirs[LENGTH(kinds)] = {0};

	REQUIRE(argc == 2);
	if (!*OUTPUT_OF("likwid-bench", "-a")) {
		puts("peak bandwidth: left out, as likwid-bench is not installed");
		return 0;
	}
	for (int round = 0; round < ROUNDS; round++) {
		const char *text = OUTPUT_OF(argv[1], "doctor", "--verify", "-j");
		double bytes = number_after(text, kinds[0].event, "\"buffer-bytes\" : ");

		for (size_t i = 0; i < LENGTH(kinds); i++)
			keep_best(&ours[i], number_after(text, kinds[i].event, "\"value\" : "));
		REQUIRE(bytes > 0);
		for (size_t i = 0; i < LENGTH(kinds); i++)
			for (size_t k = 0; k < LENGTH(kinds[i].kernels); k++)
				keep_best(&theirs[i], likwid_gigabytes(kinds[i].kernels[k], bytes));
	}
	for (size_t i = 0; i < LENGTH(kinds); i++) {
		REQUIRE(ours[i] > 0 && theirs[i] > 0);
		report(kinds[i].what, "GB/s", ours[i], "likwid-bench", theirs[i]);
		printf("  %7.2f times, at least 0.9  %s\n", ours[i] / theirs[i],
		       ours[i] / theirs[i] >= 0.9 ? "met" : "MISSED");
	}
	return 0;
}
