/* SPDX-License-Identifier: MIT */
/*
 * A pretend server with events and regions of its own: server [REQUESTS]
 *
 *	upmu stat -e 'app:requests,app:requests.*,app:bytes,page-faults' ./server
 *	upmu stat --regions --metric 'faults-per-request=page-faults/app:requests' ./server
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <upmu/app.h>
#include <upmu/region.h>

UPMU_DEFINE_EVENT(requests, "Requests served, by status");
UPMU_DEFINE_EVENT(bytes, "Bytes of reply");

/* Each reply is built in new memory, which is where the page faults come from. Gives the status. */
static int send_reply(size_t bytes)
{
	char *reply = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (reply == MAP_FAILED)
		return 500;
	memset(reply, 'x', bytes);
	UPMU_FIRE(bytes, bytes);
	munmap(reply, bytes);
	return 200;
}

/* Of every ten requests, eight are for a page, one is for an image, and one finds nothing. */
static void serve(long request)
{
	if (request % 10 < 8) {
		UPMU_REGION_SCOPE(page);
		UPMU_FIRE_KEY(requests, send_reply(64 << 10), 1);
	} else if (request % 10 == 8) {
		UPMU_REGION_SCOPE(image);
		UPMU_FIRE_KEY(requests, send_reply(1 << 20), 1);
	} else {
		UPMU_FIRE_KEY(requests, 404, 1);
	}
}

int main(int argc, char **argv)
{
	long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;

	for (long request = 0; request < requests; request++)
		serve(request);
	printf("served %ld requests\n", requests);
	return 0;
}
