/* SPDX-License-Identifier: MIT */
/* The patterns that stand for cgroups. */
#include <dirent.h>
#include <mntent.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/shortage.h"
#include "cli/output/buffer.h"
#include "cli/targets.h"

#define MOST_PATTERN_BYTES 4096

/* The perf_event controller is in a v1 hierarchy if one has it, and otherwise in v2. */
static char *find_hierarchy(void)
{
	FILE *mounts = UPMU_NOTING(setmntent("/proc/self/mounts", "re"));
	char *found = NULL;

	if (!mounts)
		return NULL;
	for (const struct mntent *mount; (mount = UPMU_NOTING(getmntent(mounts)));) {
		if (strcmp(mount->mnt_type, "cgroup") == 0 && hasmntopt(mount, "perf_event")) {
			free(found);
			found = cli_copy(mount->mnt_dir);
			break;
		}
		if (!found && strcmp(mount->mnt_type, "cgroup2") == 0)
			found = cli_copy(mount->mnt_dir);
	}
	endmntent(mounts);
	return found;
}

static void add_children(struct name_list *all, const char *hierarchy, const char *parent)
{
	struct buffer path = {0};

	buffer_format(&path, "%s/%s", hierarchy, parent);
	DIR *directory = UPMU_NOTING(opendir(buffer_string(&path)));
	for (const struct dirent *entry; directory && (entry = UPMU_NOTING(readdir(directory)));) {
		if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 ||
		    strcmp(entry->d_name, "..") == 0)
			continue;
		path.length = 0;
		if (strcmp(parent, "/") != 0)
			buffer_format(&path, "%s/", parent);
		buffer_text(&path, entry->d_name);
		name_list_add(all, path.data, path.length);
	}
	if (directory)
		closedir(directory);
	buffer_free(&path);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int list_every_cgroup(struct name_list *all)
{
	unsigned mark = upmu_shortages();
	char *hierarchy = find_hierarchy();

	if (!hierarchy && !upmu_shortage_since(mark))
		return cli_fail("no cgroup2 or perf_event hierarchy is mounted",
		                "mount -t cgroup2 none /sys/fs/cgroup", "cannot list the cgroups");
	name_list_add(all, "/", 1);
	for (size_t i = 0; hierarchy && i < all->count; i++)
		add_children(all, hierarchy, all->names[i]);
	qsort(all->names, all->count, sizeof(char *), compare_names);
	free(hierarchy);
	return upmu_unless_short(mark, 0, "list the cgroups") ? cli_fail_library(NULL) : 0;
}

/* The length of a group with its repeats written out, as regcomp writes them. */
/* NOLINTNEXTLINE(misc-no-recursion): MOST_PATTERN_BYTES bounds it. */
static double written_out(const char **at, bool is_nested)
{
	double before = 0, last = 0;

	for (char next; (next = **at);) {
		++*at;
		if (next == ')' && is_nested)
			break;
		if (next == '+' || (next == '{' && strchr(*at, '}'))) {
			last *= next == '+' ? 2 : (double)(strtoul(*at, NULL, 10) ?: 1);
			*at = next == '+' ? *at : strchr(*at, '}') + 1;
			continue;
		}
		before += last;
		last = next == '(' ? written_out(at, true) + 2 : 1;
	}
	return before + last;
}

/* regcomp has no limit of its own, on memory or on the stack. */
static bool is_too_long(const char *pattern)
{
	return strlen(pattern) > MOST_PATTERN_BYTES ||
	       written_out(&pattern, false) > MOST_PATTERN_BYTES;
}

static int add_matches(struct name_list *cgroups, const struct name_list *all, const char *pattern)
{
	regex_t compiled;
	bool matched = false;

	if (is_too_long(pattern))
		return cli_misuse("a pattern may have 4096 bytes, with its repeats written out",
		                  "write several, with commas between them",
		                  "bad cgroup pattern '%.100s'", pattern);

	int error = regcomp(&compiled, pattern, REG_EXTENDED);
	if (error == REG_ESPACE)
		cli_out_of_memory();
	if (error) {
		char why[128];

		regerror(error, &compiled, why, sizeof why);
		return cli_misuse(why, "write an extended regular expression, such as 'system.*'",
		                  "bad cgroup pattern '%s'", pattern);
	}
	for (size_t i = 0; i < all->count; i++) {
		const char *name = all->names[i];
		regmatch_t match;

		/* glibc reports a failed allocation as no match. */
		errno = 0;
		error = regexec(&compiled, name, 1, &match, 0);
		if (error && errno == ENOMEM)
			cli_out_of_memory();
		if (error || match.rm_so != 0)
			continue;
		matched = true;
		if (!name_list_has(cgroups, name))
			name_list_add(cgroups, name, strlen(name));
	}
	regfree(&compiled);
	if (!matched)
		return cli_fail(
			"it matches the start of no cgroup's path",
			"write the path from the hierarchy's root, with no leading slash, as "
			"in 'system.slice/.*'",
			"no cgroup for the pattern '%s'", pattern);
	return 0;
}

int cgroups_expand(struct name_list *cgroups, const char *text)
{
	struct name_list items = {0};
	struct name_list all = {0};
	int result = 0;

	name_list_split(&items, text);
	for (size_t i = 0; !result && i < items.count; i++) {
		const char *item = items.names[i];

		if (!strpbrk(item, "{}[]()|*+?^$")) {
			if (*item && !name_list_has(cgroups, item))
				name_list_add(cgroups, item, strlen(item));
			continue;
		}
		if (!all.count)
			result = list_every_cgroup(&all);
		if (!result)
			result = add_matches(cgroups, &all, item);
	}
	name_list_free(&all);
	name_list_free(&items);
	return result;
}
