/* SPDX-License-Identifier: MIT */
#include "cli/sched/config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "sched/policy/protect.h"

enum {
	FLAG_EXCLUDE = OPTION_FIRST_LONG,
	FLAG_LIMIT,
	FLAG_THRESHOLD,
	FLAG_VICTIM,
	FLAG_PROGRESS,
	FLAG_SLOWDOWN,
	FLAG_PERIOD,
	FLAG_MAX_PAUSE,
	FLAG_ACTUATOR,
	FLAG_DURATION,
	FLAG_LOG,
	FLAG_STATE_DIR,
};

const struct option_spec sched_options[] = {
	{'p', "pid", "PIDS", "control these processes and their descendants", NULL},
	{'G', "cgroup", "CGROUPS", "control these cgroups", NULL},
	{FLAG_EXCLUDE, "exclude", "TASKS", "leave out these processes or cgroups", NULL},
	{'e', "event", "EVENT", "the signal to schedule by (mem-bytes)", NULL},
	{FLAG_LIMIT, "limit", "RATE", "budget: the rate to hold, as in 2GB/s or 50000/s", NULL},
	{FLAG_THRESHOLD, "threshold", "RATE", "spread: below this no thread is heavy", NULL},
	{FLAG_VICTIM, "victim", "TASKS", "protect: a process or cgroup to keep fast", NULL},
	{FLAG_PROGRESS, "progress", "EVENT", "protect: what measures its work (instructions)",
         NULL},
	{FLAG_SLOWDOWN, "slowdown", "PERCENT", "protect: how much it may lose (5%)", NULL},
	{FLAG_PERIOD, "period", "MS", "the time between decisions (10; spread: 100)", NULL},
	{FLAG_MAX_PAUSE, "max-pause", "MS", "the longest that one pause may last (100)", NULL},
	{FLAG_ACTUATOR, "actuator", "ACTUATOR", "auto, freeze, stop or resctrl", NULL},
	{'n', "dry-run", NULL, "show the decisions, and touch nothing", NULL},
	{FLAG_DURATION, "duration", "SECONDS", "end after this long", NULL},
	{FLAG_LOG, "log", "FILE", "record each decision as a line of JSON", NULL},
	{FLAG_STATE_DIR, "state-dir", "DIR", "keep the journal here", NULL},
	{0},
};

static const char *const policies[] = {"budget", "spread", "protect", "undo"};

/* The policies that take a flag, for those that not all three do. */
static const char *takers_of(int flag)
{
	switch (flag) {
	case FLAG_LIMIT:
		return "budget";
	case FLAG_THRESHOLD:
		return "spread";
	case FLAG_VICTIM:
	case FLAG_PROGRESS:
	case FLAG_SLOWDOWN:
		return "protect";
	case FLAG_MAX_PAUSE:
	case FLAG_ACTUATOR:
		return "budget and protect";
	case FLAG_STATE_DIR:
		return "budget, spread, protect and undo";
	default:
		return "budget, spread and protect";
	}
}

/* Reads a plain decimal number, and gives what follows it and any spaces; or NULL. */
static const char *scan_real(const char *text, double *number)
{
	char *end;

	text += strspn(text, " ");
	if (!strspn(text, "0123456789.") || upmu_after_name(text, "0x"))
		return NULL;
	*number = strtod(text, &end);
	return end == text ? NULL : end + strspn(end, " ");
}

static int parse_rate(const struct option_parser *parser, struct rate *rate)
{
	static const char fix[] =
		"write it as in 2GB/s, 500MiB/s, 50000/s or 50k/s, or for CPU time 250ms/s";
	static const char prefixes[] = "kKMGT";
	const char *rest = scan_real(parser->value, &rate->per_second);

	if (!rest)
		return option_refuse(parser, "it does not begin with a number", fix);
	const char *prefix = *rest ? strchr(prefixes, *rest) : NULL;
	if (prefix) {
		bool is_binary = *++rest == 'i';

		rest += is_binary;
		for (ptrdiff_t power = prefix > prefixes ? prefix - prefixes : 1; power; power--)
			rate->per_second *= is_binary ? 1024 : 1000;
	}
	if (*rest == 'b')
		return option_refuse(parser, "a small b stands for bits",
		                     "write B for bytes, as in 2GB/s");
	rate->is_in_bytes = *rest == 'B';
	rest += rate->is_in_bytes;
	rate->is_in_msec = !prefix && !rate->is_in_bytes && upmu_starts_with(rest, "ms");
	if (rate->is_in_msec)
		rest += strlen(upmu_starts_with(rest, "msec") ? "msec" : "ms");
	if (*rest && strcmp(rest, "/s") != 0 && strcmp(rest, "/sec") != 0)
		return option_refuse(parser, "its unit is unknown", fix);
	if (!(rate->per_second >= 1e-3 && rate->per_second <= 1e18))
		return option_refuse(parser, "it is out of range",
		                     "give from 0.001 to 10^18 a second");
	return 0;
}

/* `unit` may follow the number. */
static int parse_amount(const struct option_parser *parser, const char *unit, double least,
                        double most, const char *meaning, double *number)
{
	const char *rest = scan_real(parser->value, number);
	char fix[128];

	snprintf(fix, sizeof fix, "give %s, from %g to %.0f", meaning, least, most);
	if (!rest || (*rest && strcmp(rest, unit) != 0))
		return option_refuse(parser, "it is not such a number", fix);
	return *number >= least && *number <= most
	               ? 0
	               : option_refuse(parser, "it is out of range", fix);
}

static int parse_milliseconds(const struct option_parser *parser, double least, uint64_t *ns)
{
	double number = 0;
	int result = parse_amount(parser, "ms", least, 10000, "milliseconds", &number);

	*ns = result ? 0 : (uint64_t)(number * 1e6);
	return result;
}

static int parse_slowdown(const struct option_parser *parser, double *slowdown)
{
	int result = parse_amount(parser, "%", 0.5, 90, "a percentage, as in 5%", slowdown);

	if (!result && *slowdown < 1 && !strchr(parser->value, '%'))
		return option_refuse(parser, "it could be a fraction or a percentage",
		                     "write the sign, as in 5%");
	*slowdown /= 100;
	return result;
}

static int parse_actuator(const struct option_parser *parser, enum actuator *actuator)
{
	static const char *const names[] = {"auto", "freeze", "stop", "resctrl"};
	int choice = option_choice(parser, names, UPMU_LENGTH(names), "no actuator has that name");

	if (choice < 0)
		return choice;
	*actuator = (enum actuator)choice;
	return 0;
}

static int parse_names(const struct option_parser *parser, struct name_list *list)
{
	if (upmu_starts_with(parser->value, "--"))
		return option_refuse(parser, "that is another flag, so the value is missing",
		                     "name a process or a cgroup");
	name_list_split(list, parser->value);
	for (size_t i = 0; i < list->count; i++)
		if (!*list->names[i])
			return option_refuse(parser, "it has an empty item",
			                     "separate the items with single commas");
	return 0;
}

static int parse_event(const struct option_parser *parser, const char **event)
{
	if (*event)
		return option_refuse(parser, "an event was named already", "name one");
	*event = parser->value;
	return 0;
}

static int parse_flag(struct sched_config *config, const struct option_parser *parser, int flag)
{
	double seconds = 0;
	int result = 0;

	switch (flag) {
	case 'p':
		return pid_list_parse(&config->pids, parser);
	case 'G':
		return parse_names(parser, &config->cgroups);
	case FLAG_EXCLUDE:
		return parse_names(parser, &config->excluded);
	case FLAG_VICTIM:
		return parse_names(parser, &config->victims);
	case 'e':
		return parse_event(parser, &config->event);
	case FLAG_PROGRESS:
		return parse_event(parser, &config->progress);
	case FLAG_LIMIT:
		return parse_rate(parser, &config->limit);
	case FLAG_THRESHOLD:
		return parse_rate(parser, &config->threshold);
	case FLAG_SLOWDOWN:
		return parse_slowdown(parser, &config->slowdown);
	case FLAG_PERIOD:
		return parse_milliseconds(parser, 1, &config->period_ns);
	case FLAG_MAX_PAUSE:
		return parse_milliseconds(parser, 2, &config->max_pause_ns);
	case FLAG_ACTUATOR:
		return parse_actuator(parser, &config->actuator);
	case FLAG_DURATION:
		result = parse_amount(parser, "s", 0.001, 1e9, "seconds", &seconds);
		config->duration_ns = result ? 0 : (uint64_t)(seconds * 1e9);
		break;
	case 'n':
		config->is_dry_run = true;
		break;
	case FLAG_LOG:
		config->log_path = parser->value;
		break;
	default:
		config->state_folder = parser->value;
	}
	return result;
}

static int parse_policy(struct sched_config *config, struct option_parser *parser)
{
	char fix[128] = "write `upmu sched budget`, `spread`, `protect` or `undo`";
	const char *word = *parser->rest;

	for (size_t i = 0; word && i < UPMU_LENGTH(policies); i++)
		if (strcmp(word, policies[i]) == 0)
			config->policy = *parser->rest++;
	cli_set_runs_command(config->policy && strcmp(config->policy, "undo") != 0);
	if (config->policy)
		return 0;
	if (!word || *word == '-') {
		int result = option_next(parser);

		return result < 0
		               ? result
		               : cli_misuse("the policy comes first", fix, "no policy was named");
	}

	struct upmu_nearest nearest = {.wanted = word};
	for (size_t i = 0; i < UPMU_LENGTH(policies); i++)
		upmu_nearest_offer(&nearest, policies[i]);
	if (*nearest.best)
		snprintf(fix, sizeof fix, "did you mean `upmu sched %s`?", nearest.best);
	return cli_misuse("no policy has that name", fix, "unknown policy '%.100s'", word);
}

static int check_policy(const struct sched_config *config)
{
	bool is_protect = strcmp(config->policy, "protect") == 0;
	int scopes = !!config->pids.count + !!config->cgroups.count + !!config->command;

	if (config->command && **config->command &&
	    !(*config->command)[strspn(*config->command, "0123456789,")])
		return cli_misuse("it looks like a process ID, in the place of a command",
		                  "give process IDs to -p, separated by commas",
		                  "unexpected argument '%.100s'", *config->command);
	if (scopes != 1)
		return cli_misuse("upmu sched acts on one explicit scope, and on nothing else",
		                  "give one of -p PIDS, -G CGROUP and -- COMMAND",
		                  scopes ? "more than one kind of scope was given"
		                         : "no scope was given");
	if (strcmp(config->policy, "budget") == 0 && config->limit.per_second == 0)
		return cli_misuse("budget holds the scope to a rate",
		                  "add --limit, as in --limit 2GB/s", "no limit was given");
	if (is_protect && !config->victims.count)
		return cli_misuse("protect keeps a service near its solo speed",
		                  "add --victim with its process ID or its cgroup",
		                  "no victim was given");
	if (config->victims.count > MOST_VICTIMS)
		return cli_misuse("at most 16 can be told apart", "name a cgroup that holds them",
		                  "too many victims");
	if (is_protect && config->actuator == ACTUATOR_RESCTRL)
		return cli_misuse(
			"protect learns a victim's solo speed by pausing, which resctrl cannot do",
			"use --actuator auto, freeze or stop", "protect cannot use resctrl");
	return 0;
}

int sched_config_parse(struct sched_config *config, struct option_parser *parser)
{
	*config = (struct sched_config){.slowdown = 0.05, .max_pause_ns = 100 * UPMU_NS_PER_MS};
	int result = parse_policy(config, parser);

	if (result)
		return result;
	while ((result = option_next(parser)) > 0) {
		char why[96];

		snprintf(why, sizeof why, "it is for %s", takers_of(result));
		if (!strstr(takers_of(result), config->policy))
			return cli_misuse(why, "leave it out", "upmu sched %s takes no --%s",
			                  config->policy, parser->option->name);
		if ((result = parse_flag(config, parser, result)))
			return result;
	}
	if (result)
		return result;
	config->root = parser->root ? parser->root : secure_getenv("UPMU_ROOT");
	config->command = *parser->rest ? (const char *const *)parser->rest : NULL;
	if (strcmp(config->policy, "undo") == 0) {
		parser->value = *parser->rest;
		return config->command ? option_refuse_operand(parser) : 0;
	}
	if (!config->period_ns)
		config->period_ns =
			(strcmp(config->policy, "spread") == 0 ? 100 : 10) * UPMU_NS_PER_MS;
	return check_policy(config);
}

void sched_config_free(struct sched_config *config)
{
	free(config->pids.pids);
	name_list_free(&config->cgroups);
	name_list_free(&config->excluded);
	name_list_free(&config->victims);
}
