/* SPDX-License-Identifier: MIT */
/*
 * upmu sched protect: a pointer chase alone on one CPU, and on the other a non-temporal writer and
 * a spinner. Each episode takes four slices in a shuffled order, and starts a new controller that
 * knows nothing. It counts only if the CPUs were near, or far, before and after every slice.
 */
#include "memory.h"

#define WANTED_EPISODES 30
#define LEARNING_SECONDS 1.2

enum {
	VICTIM,
	HOG,
	SPINNER,
	ROLES
};

enum {
	SOLO,
	BESIDE_SPINNER,
	UNMANAGED,
	MANAGED,
	ARMS
};

struct results {
	struct samples victim[ARMS];
	struct samples hog;
	struct samples spinner;
};

static struct worker *workers[ROLES];
static struct results near, far;
static size_t wanted_near = WANTED_EPISODES, wanted_far = WANTED_EPISODES;

static void run_arm(int arm, double rates[ROLES])
{
	worker_let(workers[VICTIM], true);
	worker_let(workers[SPINNER], arm != SOLO);
	worker_let(workers[HOG], arm >= UNMANAGED);
	if (arm == MANAGED) {
		pid_t controller = CONTROLLER_START(
			"protect", "--victim %d --progress app:steps -p %d,%d",
			workers[VICTIM]->pid, workers[HOG]->pid, workers[SPINNER]->pid);

		sleep_for(LEARNING_SECONDS);
		measure(workers, ROLES, 0.4, rates);
		controller_end(controller);
	} else {
		/* For the caches to forget the last slice. */
		sleep_for(0.02);
		measure(workers, ROLES, arm == BESIDE_SPINNER ? 0.05 : 0.12, rates);
	}
	for (size_t role = 0; role < ROLES; role++)
		worker_let(workers[role], false);
}

static void run_episode(void)
{
	int order[ARMS] = {0};
	double rates[ARMS][ROLES];
	bool was_near = is_near();
	struct results *results = was_near ? &near : &far;

	if (results->hog.count >= (was_near ? wanted_near : wanted_far)) {
		worker_let(workers[VICTIM], true);
		worker_let(workers[SPINNER], true);
		sleep_for(0.1);
		worker_let(workers[VICTIM], false);
		worker_let(workers[SPINNER], false);
		return;
	}
	for (int i = 0; i < ARMS; i++) {
		long other = random() % (i + 1);

		order[i] = order[other];
		order[other] = i;
	}
	for (int i = 0; i < ARMS; i++) {
		run_arm(order[i], rates[order[i]]);
		if (is_near() != was_near)
			return;
	}
	for (int arm = 0; arm < ARMS; arm++)
		samples_add(&results->victim[arm], rates[arm][VICTIM] / rates[SOLO][VICTIM]);
	samples_add(&results->hog, rates[MANAGED][HOG] / rates[UNMANAGED][HOG]);
	samples_add(&results->spinner, rates[MANAGED][SPINNER] / rates[UNMANAGED][SPINNER]);
}

static void report_results(struct results *results, bool is_near_case)
{
	printf("protect, with the CPUs %s\n", is_near_case ? "near" : "far");
	report_median("  victim beside the spinner, of solo", &results->victim[BESIDE_SPINNER], 0);
	report_median("  victim without upmu, of solo", &results->victim[UNMANAGED], 0);
	report_median("  victim with upmu, of solo", &results->victim[MANAGED],
	              is_near_case ? 0.95 : 0);
	report_median("  spinner, of its rate without upmu", &results->spinner,
	              is_near_case ? 1 : 0.9);
	report_median("  hog, of its rate without upmu", &results->hog, is_near_case ? 0.1 : 0.9);
}

int main(int argc, char **argv)
{
	double deadline = seconds_now() + time_allowed(argc, argv);

	/* A last argument of "near" or "far" spends all the time on that. */
	if (strcmp(argv[argc - 1], "near") == 0 && argc > 3)
		wanted_far = 0;
	if (strcmp(argv[argc - 1], "far") == 0 && argc > 3)
		wanted_near = 0;
	if (!find_two_cpus())
		return 0;
	workers[VICTIM] = worker_start(chase_pointers, cpus[0]);
	workers[HOG] = worker_start(write_past_the_caches, cpus[1]);
	workers[SPINNER] = worker_start(spin, cpus[1]);
	while (seconds_now() < deadline &&
	       (near.hog.count < wanted_near || far.hog.count < wanted_far))
		run_episode();
	for (size_t role = 0; role < ROLES; role++)
		worker_end(workers[role]);
	report_results(&near, true);
	report_results(&far, false);
	return 0;
}
