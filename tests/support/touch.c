/* SPDX-License-Identifier: MIT */
/* A command with known counts: touch OWN_PAGES CHILDS_PAGES SPIN_MS */
#include <sys/wait.h>

#include "work.h"

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	pid_t child = fork();
	touch_pages(strtoul(argv[child ? 1 : 2], NULL, 10));
	if (child == 0)
		return 0;
	spin_ms(strtoul(argv[3], NULL, 10));
	return waitpid(child, NULL, 0) == child ? 0 : 1;
}
