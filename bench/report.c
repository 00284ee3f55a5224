/* SPDX-License-Identifier: MIT */
/* upmu report on a day of one-second samples, beside an eighth of that: report UPMU */
#include <sys/mman.h>
#include <sys/stat.h>

#include "programs.h"

#define DAY 86400
#define PART 8
#define CPUS 2

static const char *const events[] = {"cycles", "instructions", "page-faults", "context-switches"};
static const char *upmu;
static char inputs[2][32], page[32];
static struct cost last;

static int make_file(char path[static 32])
{
	int fd = memfd_create("report", 0);

	REQUIRE(fd >= 0);
	snprintf(path, 32, "/proc/self/fd/%d", fd);
	return fd;
}

/* Lines as stat -a -A -I 1000 -j writes them. Random values make the largest page. */
static double write_run(char path[static 32], int seconds)
{
	FILE *file = fdopen(dup(make_file(path)), "w");

	REQUIRE(file);
	for (int second = 1; second <= seconds; second++)
		for (size_t row = 0; row < LENGTH(events) * CPUS; row++) {
			long value = random();

			fprintf(file,
			        "{\"interval\" : %d.%09ld, \"cpu\" : \"%zu\", \"counter-value\" : "
			        "\"%ld.000000\", \"unit\" : \"\", \"event\" : \"%s\", "
			        "\"event-runtime\" : "
			        "1000012345, \"pcnt-running\" : 100.00, \"metric-value\" : "
			        "1.234567, "
			        "\"metric-unit\" : \"G/sec\", \"value\" : %ld, \"quality\" : "
			        "\"measured\", "
			        "\"scope\" : \"cpu\", \"source\" : \"cpu/event=0x3c/\", \"note\" : "
			        "\"\"}\n",
			        second, second * 7919L % 200000, row % CPUS, value,
			        events[row / CPUS], value);
		}
	double bytes = (double)ftell(file);
	REQUIRE(fclose(file) == 0);
	return bytes;
}

static double microseconds_a_line(int input, int seconds)
{
	size_t lines = (size_t)seconds * LENGTH(events) * CPUS;

	last = RUN(upmu, "report", inputs[input], "-o", page);
	return last.cpu_ns / 1e3 / (double)lines;
}

static double part_of_a_day(void)
{
	return microseconds_a_line(0, DAY / PART);
}

static double whole_day(void)
{
	return microseconds_a_line(1, DAY);
}

int main(int argc, char **argv)
{
	int page_fd = make_file(page);
	struct stat written;
	double best[2];

	REQUIRE(argc == 2);
	upmu = argv[1];
	write_run(inputs[0], DAY / PART);
	double input_bytes = write_run(inputs[1], DAY);

	race(2, 2, (contestant *const[]){part_of_a_day, whole_day}, best);
	REQUIRE(fstat(page_fd, &written) == 0);
	report_within("report of a day, CPU a line", "us", best[1], "an eighth of a day", best[0],
	              1.2);
	report_within("report of a day, size of the page", "MB", (double)written.st_size / 1e6,
	              "the limit", 5, 1);
	printf("report of a day: %.0f MB of input, in %.1f s and %.0f MiB\n", input_bytes / 1e6,
	       last.wall_ns / 1e9, last.peak_kib / 1024);
	return 0;
}
