/* SPDX-License-Identifier: MIT */
/* What charging two events to tasks adds to a context switch: bench-switch LEAST_BPF_OBJECT */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <upmu/tasks.h>

#include "../harness.h"

#define ROUNDS 30
#define BURSTS 40
#define TRIPS 250

static int there[2], back[2];
static struct bpf_object *least;

/* The best burst's nanoseconds a switch. */
static double ping_pong(struct upmu_tasks *tasks)
{
	double best = INFINITY;
	char ball = 0;

	for (int burst = 0; burst < BURSTS; burst++) {
		double began = now_ns(CLOCK_MONOTONIC);

		for (int trip = 0; trip < TRIPS; trip++)
			REQUIRE(write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1);
		double each = (now_ns(CLOCK_MONOTONIC) - began) / (2 * TRIPS);
		best = each < best ? each : best;
		REQUIRE(!tasks || upmu_tasks_dispatch(tasks, 0) == 0);
	}
	return best;
}

static double alone(void)
{
	return ping_pong(NULL);
}

static int hand_over(const char *map, uint64_t config)
{
	struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, sizeof attr, .config = config};
	int cpu = sched_getcpu(), fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0L);

	REQUIRE(bpf_map_update_elem(bpf_object__find_map_fd_by_name(least, map), &cpu, &fd, 0) ==
	        0);
	return fd;
}

static double with_least_program(void)
{
	int fds[] = {hand_over("first", PERF_COUNT_SW_PAGE_FAULTS),
	             hand_over("second", PERF_COUNT_SW_PAGE_FAULTS_MIN)};
	struct bpf_link *link = bpf_program__attach(bpf_object__next_program(least, NULL));

	REQUIRE(link);
	double cost = ping_pong(NULL);
	bpf_link__destroy(link);
	close(fds[0]);
	close(fds[1]);
	return cost;
}

static double with_method(enum upmu_tasks_method method)
{
	struct upmu_tasks_options options = {sizeof options, .method = method};
	struct upmu_row row = UPMU_INIT(upmu_row);
	struct upmu_tasks *tasks;
	bool was_charged = false;

	REQUIRE(upmu_tasks_open(&tasks, "page-faults,minor-faults", &options) == 0);
	double cost = ping_pong(tasks);
	REQUIRE(upmu_tasks_read(tasks, NULL) == 0);
	for (int i = upmu_tasks_group(tasks, UPMU_BY_PROCESS, 0); i-- > 0;)
		was_charged |= upmu_tasks_row(tasks, (size_t)i, &row) == 0 && row.pid == getpid() &&
		               (double)row.cpu_ns > cost * BURSTS * TRIPS / 2;
	REQUIRE(was_charged);
	upmu_tasks_close(tasks);
	return cost;
}

static double with_bpf(void)
{
	return with_method(UPMU_TASKS_BPF);
}

static double with_samples(void)
{
	return with_method(UPMU_TASKS_SAMPLES);
}

int main(int argc, char **argv)
{
	contestant *const contestants[] = {alone, with_least_program, with_bpf, with_samples};
	double best[LENGTH(contestants)];
	char ball;

	REQUIRE(argc == 2);
	if (geteuid() != 0) {
		puts("a context switch: left out, since BPF needs root");
		return 0;
	}
	least = bpf_object__open(argv[1]);
	REQUIRE(least && bpf_object__load(least) == 0 && pipe(there) == 0 && pipe(back) == 0);
	stay_on_cpu(sched_getcpu());
	pid_t partner = fork();
	if (partner == 0) {
		close(there[1]);
		while (read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1)
			continue;
		_exit(0);
	}
	race(ROUNDS, LENGTH(contestants), contestants, best);
	close(there[1]);
	waitpid(partner, NULL, 0);
	bpf_object__close(least);
	report_within("added to a switch, two events, by BPF", "ns", best[2] - best[0],
	              "the least BPF program", best[1] - best[0], 1.2);
	report("the same, by samples", "ns", best[3] - best[0], "the switch itself", best[0]);
	putchar('\n');
	return 0;
}
