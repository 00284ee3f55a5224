/* SPDX-License-Identifier: MIT */
/*
 * A pretend server with events of its own: server [REQUESTS]
 *
 *	upmu stat -e 'app:requests,app:requests.*,app:bytes,page-faults' ./server
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <upmu/app.h>

UPMU_DEFINE_EVENT(requests, "Requests served, by status");
UPMU_DEFINE_EVENT(bytes, "Bytes of reply");

#define REPLY_BYTES 16384

/* Every tenth request is for something that is not there. Gives the status. */
static int serve(long request)
{
	if (request % 10 == 9)
		return 404;
	char *reply =
		mmap(NULL, REPLY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (reply == MAP_FAILED)
		return 500;
	memset(reply, 'x', REPLY_BYTES);
	UPMU_FIRE(bytes, REPLY_BYTES);
	munmap(reply, REPLY_BYTES);
	return 200;
}

int main(int argc, char **argv)
{
	long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;

	for (long request = 0; request < requests; request++)
		UPMU_FIRE_KEY(requests, serve(request), 1);
	printf("served %ld requests\n", requests);
	return 0;
}
