/* SPDX-License-Identifier: MIT */
/* A machine's description in a temporary folder, which is removed at exit. */
#pragma once

/* Makes the folder on first use. */
const char *tree_root(void);

/* The full path. It lasts until the next call. */
__attribute__((format(printf, 1, 2))) const char *tree_path(const char *format, ...);

/* Writes `text` and a newline to a path beneath the root, making its folders. */
__attribute__((format(printf, 2, 3))) void tree_write(const char *text, const char *format, ...);

#define TREE_CPUS "sys/devices/system/cpu/"
#define TREE_PMUS "sys/bus/event_source/devices/"
#define TREE_TRACEPOINTS "sys/kernel/tracing/events/"

/* Four CPUs, a core PMU like Intel's, two memory controllers, RAPL and a few tracepoints. */
void tree_write_server(void);
