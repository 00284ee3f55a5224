/* SPDX-License-Identifier: MIT */
/*
 * A scrape of 1,000 cgroups with 4 events each, beside node_exporter serving the same page from a
 * textfile: bench-serve UPMU NODE_EXPORTER [SECONDS_BETWEEN_SCRAPES [SCRAPES]]
 *
 * Every cgroup runs each second, and each scrape is late enough to need a new reading. A server's
 * cost is all the CPU time of its process, between scrapes too. Neither is asked to compress.
 * The target is for the median, since a virtual machine's host adds stalls of tens of milliseconds.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

#define CGROUPS 1000
#define EVENTS "task-clock,page-faults,context-switches,cpu-migrations"
#define SERIES (4 * CGROUPS)
#define WARM_UP_SCRAPES 2
#define MOST_SCRAPES 1000
#define RESET_PEAK "5"

struct server {
	pid_t pid;
	int port;
	double cpu_ns; /* so far */
	double rounds_ms[MOST_SCRAPES];
	double first_peak_mib;
};

static char top[PATH_MAX], folder[] = "/tmp/upmu-bench-XXXXXX", textfile[64];
static pid_t workers[CGROUPS];
static struct server servers[2];
static char page[16 << 20];

static const char *cgroup_file(int number, const char *name)
{
	static char path[PATH_MAX + 64];

	snprintf(path, sizeof path, "%s/worker-%d.service/%s", top, number, name);
	return path;
}

static void end_child(pid_t child)
{
	if (child > 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
}

static void clean_up(void)
{
	for (size_t i = 0; i < LENGTH(servers); i++)
		end_child(servers[i].pid);
	for (int i = 0; i < CGROUPS; i++) {
		end_child(workers[i]);
		rmdir(cgroup_file(i, ""));
	}
	rmdir(top);
	unlink(textfile);
	rmdir(folder);
}

static pid_t fork_dependant(void)
{
	pid_t child = fork();

	REQUIRE(child >= 0);
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

/* Beneath this process's own. */
static bool make_top_cgroup(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re"),
	     *own = fopen("/proc/self/cgroup", "re");
	const struct mntent *mount;
	char line[PATH_MAX] = "";

	REQUIRE(mounts && own);
	while ((mount = getmntent(mounts)) && strcmp(mount->mnt_type, "cgroup2") != 0)
		continue;
	while (fgets(line, sizeof line, own) && strncmp(line, "0::", 3) != 0)
		continue;
	line[strcspn(line, "\n")] = '\0';
	if (mount)
		snprintf(top, sizeof top, "%s%s/upmu-bench-%d", mount->mnt_dir, line + 3, getpid());
	endmntent(mounts);
	fclose(own);
	return geteuid() == 0 && mkdir(top, 0755) == 0;
}

static void start_workers(void)
{
	for (int i = 0; i < CGROUPS; i++) {
		REQUIRE(mkdir(cgroup_file(i, ""), 0755) == 0);
		workers[i] = fork_dependant();
		while (workers[i] == 0)
			sleep(1);
		int fd = open(cgroup_file(i, "cgroup.procs"), O_WRONLY | O_CLOEXEC);
		REQUIRE(fd >= 0 && dprintf(fd, "%d", workers[i]) > 0);
		close(fd);
	}
}

/* Each says on standard error which port it took. */
static void start_server(struct server *server, const char *const argv[])
{
	char line[1024];
	int ends[2];

	REQUIRE(pipe2(ends, O_CLOEXEC) == 0);
	server->pid = fork_dependant();
	if (server->pid == 0) {
		dup2(ends[1], STDERR_FILENO);
		execv(argv[0], (char *const *)argv);
		_exit(127);
	}
	close(ends[1]);
	FILE *said = fdopen(ends[0], "r");
	while (!server->port) {
		REQUIRE(fgets(line, sizeof line, said));
		const char *address = strstr(line, "127.0.0.1:");
		server->port = address ? (int)strtol(strchr(address, ':') + 1, NULL, 10) : 0;
	}
}

/* Returns the body, having checked that it has every series. */
static const char *scrape(const struct server *server)
{
	static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	struct sockaddr_in address = {.sin_family = AF_INET,
	                              .sin_port = htons((uint16_t)server->port),
	                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), series = 0;
	size_t length = 0;

	REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
	REQUIRE(write(fd, request, sizeof request - 1) == sizeof request - 1);
	for (ssize_t got; (got = read(fd, page + length, sizeof page - 1 - length)) > 0;)
		length += (size_t)got;
	close(fd);
	page[length] = '\0';
	for (const char *at = page; (at = strstr(at, "unit=\"worker-")); at++)
		series++;
	REQUIRE(series >= SERIES);
	return strstr(page, "\r\n\r\n") + 4;
}

static double cpu_ns_of(const struct server *server)
{
	clockid_t clock;

	REQUIRE(clock_getcpuclockid(server->pid, &clock) == 0);
	return now_ns(clock);
}

static double mib_of(const struct server *server, const char *field)
{
	char text[256];

	snprintf(text, sizeof text, "/proc/%d/status", server->pid);
	FILE *status = fopen(text, "re");
	do
		REQUIRE(status && fgets(text, sizeof text, status));
	while (strncmp(text, field, strlen(field)) != 0);
	fclose(status);
	return strtod(text + strlen(field), NULL) / 1024;
}

static void begin_measuring(struct server *server)
{
	char path[64];

	server->first_peak_mib = mib_of(server, "VmHWM:");
	snprintf(path, sizeof path, "/proc/%d/clear_refs", server->pid);
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	REQUIRE(fd >= 0 && write(fd, RESET_PEAK, 1) == 1);
	close(fd);
	server->cpu_ns = cpu_ns_of(server);
}

static int compare_numbers(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;

	return (a > b) - (a < b);
}

static double median_ms(struct server *server, long scrapes)
{
	qsort(server->rounds_ms, (size_t)scrapes, sizeof(double), compare_numbers);
	return server->rounds_ms[scrapes / 2];
}

static double mean_ms(const struct server *server, long scrapes)
{
	double sum = 0;

	for (long i = 0; i < scrapes; i++)
		sum += server->rounds_ms[i];
	return sum / (double)scrapes;
}

static void report_aside(const char *what, const char *unit, double ours, double theirs)
{
	report(what, unit, ours, "node_exporter", theirs);
	printf("  %7.2f better\n", theirs / ours);
}

int main(int argc, char **argv)
{
	struct server *ours = &servers[0], *theirs = &servers[1];
	long seconds = argc > 3 ? strtol(argv[3], NULL, 10) : 1;
	long scrapes = argc > 4 ? strtol(argv[4], NULL, 10) : 15;
	char directory[96];

	REQUIRE(argc >= 3 && seconds > 0 && scrapes > 0 && scrapes <= MOST_SCRAPES);
	if (!make_top_cgroup()) {
		puts("serve: skipped, since it needs root and cgroup v2");
		return 0;
	}
	REQUIRE(atexit(clean_up) == 0 && mkdtemp(folder));
	start_workers();
	start_server(ours, (const char *[]){argv[1], "serve", "--listen", "0", "--by", "cgroup",
	                                    "-e", EVENTS, NULL});
	sleep(3);

	snprintf(textfile, sizeof textfile, "%s/upmu.prom", folder);
	FILE *file = fopen(textfile, "we");
	REQUIRE(file && fputs(scrape(ours), file) >= 0 && fclose(file) == 0);
	snprintf(directory, sizeof directory, "--collector.textfile.directory=%s", folder);
	start_server(theirs, (const char *[]){argv[2], "--web.listen-address=127.0.0.1:0",
	                                      "--web.disable-exporter-metrics",
	                                      "--collector.disable-defaults",
	                                      "--collector.textfile", directory, NULL});

	for (long round = -WARM_UP_SCRAPES; round < scrapes; round++) {
		for (size_t i = 0; round == 0 && i < LENGTH(servers); i++)
			begin_measuring(&servers[i]);
		nanosleep(&(struct timespec){round < 0 ? 1 : seconds, 10000000}, NULL);
		for (size_t i = 0; i < LENGTH(servers); i++)
			scrape(&servers[i]);
		for (size_t i = 0; round >= 0 && i < LENGTH(servers); i++) {
			double before_ns = servers[i].cpu_ns;

			servers[i].cpu_ns = cpu_ns_of(&servers[i]);
			servers[i].rounds_ms[round] = (servers[i].cpu_ns - before_ns) / 1e6;
		}
	}

	report_better("CPU a scrape of 1,000 cgroups, median", "ms", median_ms(ours, scrapes),
	              "node_exporter", median_ms(theirs, scrapes), 5);
	report_better("The same, mean", "ms", mean_ms(ours, scrapes), "node_exporter",
	              mean_ms(theirs, scrapes), 5);
	report_better("Peak memory over the scrapes", "MiB", mib_of(ours, "VmHWM:"),
	              "node_exporter", mib_of(theirs, "VmHWM:"), 2);
	report_aside("Peak memory while starting", "MiB", ours->first_peak_mib,
	             theirs->first_peak_mib);
	return 0;
}
