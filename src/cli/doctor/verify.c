/* SPDX-License-Identifier: MIT */
#include "cli/doctor/verify.h"

#include <math.h>
#include <unistd.h>

#include "cli/output/escape.h"
#include "cli/output/terminal.h"
#include "cli/output/value.h"

/* A hypervisor that takes the CPU away can spoil one attempt; a wrong counter spoils them all. */
#define MAX_ATTEMPTS 5

enum verdict {
	VERDICT_PASS,
	VERDICT_FAIL,
	VERDICT_UNAVAILABLE
};

static const struct {
	const char *name;
	enum colour colour;
} verdicts[] = {
	[VERDICT_PASS] = {"pass", COLOUR_GREEN},
	[VERDICT_FAIL] = {"fail", COLOUR_RED},
	[VERDICT_UNAVAILABLE] = {"unavailable", COLOUR_DIM},
};

struct outcome {
	enum verdict verdict;
	int attempts;
	double expected; /* NaN if the workload did not run */
	double error;    /* in percent */
	struct upmu_value value;
	char remark[96];
};

struct verifier {
	bool json;
	struct terminal terminal;
	struct buffer out;
	struct footnotes footnotes;
	size_t tally[COUNT_OF(verdicts)];
};

static int attempt(const struct check *check, struct upmu_set *set, struct outcome *outcome)
{
	if (upmu_reset(set) || upmu_start(set))
		return cli_fail_library(NULL);
	double expected = check->run();
	if (upmu_stop(set) || upmu_read(set, &outcome->value, 1, 0) < 0)
		return cli_fail_library(NULL);

	outcome->attempts++;
	outcome->verdict = VERDICT_UNAVAILABLE;
	outcome->expected = outcome->error = NAN;
	if (expected <= 0) {
		strcpy(outcome->remark, "the workload cannot run here: ");
		strncat(outcome->remark, expected < 0 ? strerror((int)-expected) : "it did nothing",
		        60);
	} else if (outcome->value.quality != UPMU_UNAVAILABLE) {
		outcome->expected = expected;
		outcome->error = 100 * (outcome->value.value - expected) / expected;
		outcome->verdict =
			outcome->error >= -check->tolerance && outcome->error <= check->tolerance
				? VERDICT_PASS
				: VERDICT_FAIL;
	}
	return 0;
}

static int measure(const struct check *check, struct upmu_set *set, struct outcome *outcome)
{
	struct upmu_event_info info = UPMU_INIT(upmu_event_info);

	*outcome = (struct outcome){
		.verdict = VERDICT_UNAVAILABLE,
		.expected = NAN,
		.error = NAN,
		.value = UPMU_INIT(upmu_value),
	};
	if (upmu_event_info(set, 0, &info) || upmu_read(set, &outcome->value, 1, 0) < 0) {
		cli_fail_library(NULL);
		return CLI_FAILED;
	}
	if (info.quality == UPMU_UNAVAILABLE)
		return 0;
	do {
		if (attempt(check, set, outcome))
			return CLI_FAILED;
	} while (outcome->verdict == VERDICT_FAIL && outcome->attempts < MAX_ATTEMPTS);
	return 0;
}

static void put_json_outcome(struct buffer *out, const struct check *check,
                             const struct outcome *outcome)
{
	buffer_char(out, '{');
	put_json_text(out, "event", check->event);
	put_json_text(out, "verdict", verdicts[outcome->verdict].name);
	put_json_text(out, "workload", check->workload);
	put_json_number(out, "expected", outcome->expected);
	put_json_number(out, "measured", outcome->value.value);
	put_json_number(out, "error-percent", outcome->error);
	put_json_number(out, "tolerance-percent", check->tolerance);
	put_json_number(out, "attempts", outcome->attempts);
	put_json_text(out, "unit", outcome->value.unit);
	put_json_value(out, &outcome->value, outcome->remark);
	buffer_text(out, "}\n");
}

static void put_text_outcome(struct verifier *verifier, const struct check *check,
                             const struct outcome *outcome)
{
	const char *notes[] = {outcome->value.note, outcome->remark};
	int decimals = *outcome->value.unit ? 2 : 0;
	struct buffer *out = &verifier->out;

	buffer_format(out, "%-17s", check->event);
	if (outcome->verdict == VERDICT_UNAVAILABLE)
		buffer_format(out, "%10s %10s %-4s %9s", "-", "-", "", "-");
	else
		buffer_format(out, "%10.*f %10.*f %-4s %+8.3f%%", decimals, outcome->expected,
		              decimals, outcome->value.value, outcome->value.unit, outcome->error);
	buffer_format(out, " %8g%%  ", check->tolerance);
	put_colour(out, &verifier->terminal, verdicts[outcome->verdict].colour);
	buffer_text(out, verdicts[outcome->verdict].name);
	put_colour(out, &verifier->terminal, COLOUR_PLAIN);
	if (outcome->attempts > 1)
		buffer_format(out, " (try %d)", outcome->attempts);
	for (size_t i = 0; i < COUNT_OF(notes); i++)
		if (*notes[i])
			buffer_format(out, " [%zu]",
			              footnote_number(&verifier->footnotes, notes[i]));
	buffer_char(out, '\n');
}

static int run_check(struct verifier *verifier, const struct check *check,
                     struct upmu_machine *machine)
{
	struct upmu_options options = UPMU_INIT(upmu_options);
	struct outcome outcome;
	struct upmu_set *set;

	options.machine = machine;
	if (upmu_open(&set, check->event, &options))
		return cli_fail_library(check->event);

	int result = measure(check, set, &outcome);
	if (!result) {
		verifier->tally[outcome.verdict]++;
		if (verifier->json)
			put_json_outcome(&verifier->out, check, &outcome);
		else
			put_text_outcome(verifier, check, &outcome);
	}
	upmu_close(set);
	return result;
}

int verify_counters(struct upmu_machine *machine, bool json)
{
	struct verifier verifier = {.json = json, .terminal = terminal_of(STDOUT_FILENO)};
	const size_t *tally = verifier.tally;
	int result = 0;

	if (!json)
		buffer_format(&verifier.out, "%-17s%10s %10s %-4s %9s %9s  %s\n", "event",
		              "expected", "measured", "unit", "error", "tolerance", "verdict");
	for (size_t i = 0; !result && i < check_count; i++)
		result = run_check(&verifier, &checks[i], machine);
	if (!json) {
		buffer_format(&verifier.out, "\n%zu passed, %zu failed, %zu unavailable\n",
		              tally[VERDICT_PASS], tally[VERDICT_FAIL], tally[VERDICT_UNAVAILABLE]);
		put_footnotes(&verifier.out, &verifier.footnotes, "");
	}
	if (!result)
		result = buffer_print(&verifier.out);
	buffer_free(&verifier.out);
	footnotes_free(&verifier.footnotes);
	return result ? result : tally[VERDICT_FAIL] > 0;
}
