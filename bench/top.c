/* SPDX-License-Identifier: MIT */
/* upmu top among many threads, and under a storm of brief processes: bench-top UPMU */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "crowd.h"
#include "programs.h"

#define THREADS 10000
#define WAKEFUL_ONE_IN 100
#define ROUNDS 3
#define MORE_REFRESHES 10
#define MOST_KIB (50 * 1024)

#define BRIEF_PROCESSES 100000
#define WARMING_PROCESSES 20000

static const char *upmu;

static struct cost refresh(bool is_ours, int times)
{
	char count[16];
	int output = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY);

	snprintf(count, sizeof count, "%d", times);
	dup2(nowhere, STDOUT_FILENO);
	struct cost cost =
		is_ours ? RUN(upmu, "top", "-b", "--by", "thread", "-I", "200", "-n", count)
			: RUN("top", "-H", "-b", "-d", "0.2", "-n", count);
	dup2(output, STDOUT_FILENO);
	close(output);
	close(nowhere);
	return cost;
}

static void among_many_threads(void)
{
	double once[2] = {INFINITY, INFINITY}, often[2] = {INFINITY, INFINITY}, peak_kib = 0;
	pid_t crowd = crowd_start(THREADS, WAKEFUL_ONE_IN);

	for (int round = 0; round < ROUNDS; round++)
		for (int is_ours = 0; is_ours < 2; is_ours++) {
			struct cost one = refresh(is_ours, 1),
				    more = refresh(is_ours, 1 + MORE_REFRESHES);

			once[is_ours] = one.cpu_ns < once[is_ours] ? one.cpu_ns : once[is_ours];
			often[is_ours] =
				more.cpu_ns < often[is_ours] ? more.cpu_ns : often[is_ours];
			peak_kib = is_ours && more.peak_kib > peak_kib ? more.peak_kib : peak_kib;
		}
	crowd_end(crowd);
	report_better("start and one refresh, 10,000 threads, CPU", "ms", once[1] / 1e6,
	              "top -H -b -n 1", once[0] / 1e6, 5);
	report_better("start and 11 refreshes", "ms", often[1] / 1e6, "top -H -b -n 11",
	              often[0] / 1e6, 5);
	report_within("its peak memory", "MiB", peak_kib / 1024, "the limit", MOST_KIB / 1024.0, 1);
}

static double resident_mib(pid_t pid)
{
	char line[256];
	double kib = NAN;

	snprintf(line, sizeof line, "/proc/%d/status", pid);
	FILE *file = fopen(line, "r");
	REQUIRE(file);
	while (fgets(line, sizeof line, file))
		if (strncmp(line, "VmRSS:", strlen("VmRSS:")) == 0)
			kib = strtod(line + strlen("VmRSS:"), NULL);
	fclose(file);
	REQUIRE(kib > 0);
	return kib / 1024;
}

static void make_brief_processes(int count)
{
	while (count--) {
		pid_t child = fork();

		if (child == 0)
			_exit(0);
		REQUIRE(waitpid(child, NULL, 0) == child);
	}
}

static void under_a_storm(void)
{
	static const char *const methods[] = {"threads", "samples", "bpf"};
	size_t count = geteuid() == 0 ? LENGTH(methods) : 1;
	pid_t tops[LENGTH(methods)];
	double warm[LENGTH(methods)];

	for (size_t i = 0; i < count; i++)
		if ((tops[i] = fork()) == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
			execl(upmu, upmu, "top", "-b", "-I", "250", "--method", methods[i], NULL);
			_exit(1);
		}
	make_brief_processes(WARMING_PROCESSES);
	for (size_t i = 0; i < count; i++)
		warm[i] = resident_mib(tops[i]);
	make_brief_processes(BRIEF_PROCESSES);
	for (size_t i = 0; i < count; i++) {
		char what[64];

		snprintf(what, sizeof what, "after 100,000 more processes, by %s", methods[i]);
		report_within(what, "MiB", resident_mib(tops[i]), "after the first 20,000", warm[i],
		              1.2);
		kill(tops[i], SIGKILL);
		waitpid(tops[i], NULL, 0);
	}
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	upmu = argv[1];
	among_many_threads();
	under_a_storm();
	return 0;
}
