/* SPDX-License-Identifier: MIT */
#include "tree.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char root[256];
static pid_t owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status;
	(void)kind;
	(void)walk;
	return remove(path);
}

static void remove_tree(void)
{
	if (getpid() == owner)
		nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static _Noreturn void give_up(const char *path)
{
	perror(path);
	abort();
}

const char *tree_root(void)
{
	const char *folder = getenv("TMPDIR");

	if (*root)
		return root;
	snprintf(root, sizeof root, "%s/upmu-tree-XXXXXX", folder ? folder : "/tmp");
	if (!mkdtemp(root))
		give_up(root);
	owner = getpid();
	atexit(remove_tree);
	return root;
}

__attribute__((format(printf, 1, 0))) static char *format_path(const char *format,
                                                               va_list arguments)
{
	static char path[PATH_MAX];
	size_t used = (size_t)snprintf(path, sizeof path, "%s/", tree_root());

	vsnprintf(path + used, sizeof path - used, format, arguments);
	return path;
}

const char *tree_path(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	const char *path = format_path(format, arguments);
	va_end(arguments);
	return path;
}

void tree_write(const char *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *path = format_path(format, arguments);
	va_end(arguments);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	FILE *file = fopen(path, "we");
	if (!file || fprintf(file, "%s\n", text) < 0 || fclose(file) != 0)
		give_up(path);
}

void tree_write_server(void)
{
	static const char *const files[][2] = {
		{TREE_CPUS "online", "0-3"},
		{TREE_CPUS "present", "0-5"},
		{TREE_PMUS "software/type", "1"},
		{TREE_PMUS "cpu/type", "4"},
		{TREE_PMUS "cpu/format/event", "config:0-7"},
		{TREE_PMUS "cpu/format/umask", "config:8-15,40-47"},
		{TREE_PMUS "cpu/format/edge", "config:18"},
		{TREE_PMUS "cpu/format/cmask", "config:24-31"},
		{TREE_PMUS "cpu/format/ldlat", "config1:0-15"},
		{TREE_PMUS "cpu/format/wide", "config2:0-63"},
		{TREE_PMUS "cpu/format/filter", "config3:4-11"},
		{TREE_PMUS "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
		{TREE_PMUS "cpu/events/stalls", "event=163,edge"},
		{TREE_PMUS "cpu/events/by-mask", "event=0x10,umask=?"},
		{TREE_PMUS "uncore_imc_0/type", "20"},
		{TREE_PMUS "uncore_imc_0/cpumask", "0,2"},
		{TREE_PMUS "uncore_imc_0/format/event", "config:0-7"},
		{TREE_PMUS "uncore_imc_0/events/reads", "event=0x04"},
		{TREE_PMUS "uncore_imc_1/type", "21"},
		{TREE_PMUS "uncore_imc_1/cpumask", "0,2"},
		{TREE_PMUS "uncore_imc_1/format/event", "config:0-7"},
		{TREE_PMUS "uncore_imc_1/events/reads", "event=0x04"},
		{TREE_PMUS "power/type", "22"},
		{TREE_PMUS "power/cpumask", "0"},
		{TREE_PMUS "power/format/event", "config:0-7"},
		{TREE_PMUS "power/events/joules", "event=0x02"},
		{TREE_PMUS "power/events/joules.scale", "2.5e-1"},
		{TREE_PMUS "power/events/joules.unit", "Joules"},
		{TREE_TRACEPOINTS "sched/enable", "0"},
		{TREE_TRACEPOINTS "sched/sched_switch/id", "300"},
		{TREE_TRACEPOINTS "sched/sched_wakeup/id", "301"},
		{TREE_TRACEPOINTS "sched/sched_waking/id", "302"},
		{TREE_TRACEPOINTS "syscalls/sys_enter_read/id", "400"},
	};

	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		tree_write(files[i][1], "%s", files[i][0]);
}
