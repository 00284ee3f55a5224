/* SPDX-License-Identifier: MIT */
/*
 * upmu sched spread: two non-temporal writers and two spinners on two CPUs. There are two such
 * teams, which take short turns. upmu places one, and never touches the other, so that the kernel's
 * placement owes nothing to it. Each episode starts a new controller that knows nothing.
 */
#include "memory.h"

#define WANTED_PAIRS 60
#define PAIRS_AN_EPISODE 6
#define LEARNING_SECONDS 2.8
#define TEAM 4

struct results {
	struct samples hogs;
	struct samples spinners;
};

static struct worker *teams[2][TEAM]; /* the kernel's, and upmu's; the hogs first */
static struct results near, far;

/* In a random order, as programs would start. */
static void let_team(struct worker *const team[], bool may_run)
{
	size_t first = (size_t)random(), stride = random() % 2 ? 1 : TEAM - 1, swap = random() % 2;

	for (size_t i = 0; i < TEAM; i++) {
		size_t place = (first + i * stride) % TEAM;

		worker_let(team[swap && (place == 1 || place == 2) ? 3 - place : place], may_run);
	}
}

static void run_pair(void)
{
	double rates[2][TEAM] = {0};
	bool was_near = is_near();
	long first = random() % 2;

	for (long turn = first; turn < first + 2; turn++) {
		let_team(teams[turn % 2], true);
		/* For the kernel to balance its queues. */
		sleep_for(0.04);
		measure(teams[turn % 2], TEAM, 0.1, rates[turn % 2]);
		let_team(teams[turn % 2], false);
		if (is_near() != was_near)
			return;
	}
	struct results *results = was_near ? &near : &far;
	samples_add(&results->hogs, (rates[1][0] + rates[1][1]) / (rates[0][0] + rates[0][1]));
	samples_add(&results->spinners, (rates[1][2] + rates[1][3]) / (rates[0][2] + rates[0][3]));
}

static void run_episode(void)
{
	struct worker *const *team = teams[1];

	let_team(team, true);
	pid_t controller = CONTROLLER_START("spread", "-e app:bytes -p %d,%d,%d,%d", team[0]->pid,
	                                    team[1]->pid, team[2]->pid, team[3]->pid);
	sleep_for(LEARNING_SECONDS);
	let_team(team, false);
	for (int pair = 0; pair < PAIRS_AN_EPISODE; pair++)
		run_pair();
	controller_end(controller);
}

int main(int argc, char **argv)
{
	double deadline = seconds_now() + time_allowed(argc, argv);

	if (!find_two_cpus())
		return 0;
	for (size_t i = 0; i < 2 * TEAM; i++)
		teams[i / TEAM][i % TEAM] =
			worker_start(i % TEAM < 2 ? write_past_the_caches : spin, -1);
	while (seconds_now() < deadline && near.hogs.count < WANTED_PAIRS)
		run_episode();
	for (size_t i = 0; i < 2 * TEAM; i++)
		worker_end(teams[i / TEAM][i % TEAM]);

	printf("spread, over the kernel's placement\n");
	report_median("  hogs, with the CPUs near", &near.hogs, 1.1);
	report_median("  spinners, with the CPUs near", &near.spinners, 0.97);
	report_median("  hogs, with the CPUs far", &far.hogs, 0);
	report_median("  spinners, with the CPUs far", &far.spinners, 0);
	return 0;
}
