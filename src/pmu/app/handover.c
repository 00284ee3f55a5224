/* SPDX-License-Identifier: MIT */
#include "pmu/app/handover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

socklen_t upmu_invitation_address(const struct upmu_invitation *invitation,
                                  struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
	                      UPMU_BOARD_NAME "-%016" PRIx64, invitation->address);

	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

const char *upmu_invitation_format(struct upmu_arena *arena,
                                   const struct upmu_invitation *invitation)
{
	const char *text =
		upmu_arena_printf(arena, "1:%" PRIx64 ":%" PRIx64 ":%" PRIx64, invitation->address,
	                          invitation->secret, invitation->uid);
	char separator = ':';

	for (unsigned wish = 0; wish < UPMU_WISHES; wish++)
		if (upmu_wishes_has(&invitation->wishes, wish)) {
			text = upmu_arena_printf(arena, "%s%c%x", text, separator, wish);
			separator = '.';
		}
	return text;
}

static bool take_field(const char **text, char before, uint64_t *number)
{
	if (**text != before)
		return false;
	++*text;
	return upmu_scan_number(text, 16, number) == 0;
}

static bool parse_invitation(const char *text, struct upmu_invitation *invitation)
{
	uint64_t wish;

	*invitation = (struct upmu_invitation){0};
	if (*text++ != '1' || !take_field(&text, ':', &invitation->address) ||
	    !take_field(&text, ':', &invitation->secret) ||
	    !take_field(&text, ':', &invitation->uid))
		return false;
	for (char before = ':'; take_field(&text, before, &wish); before = '.')
		upmu_wishes_add(&invitation->wishes, wish % UPMU_WISHES);
	return true;
}

/* Once a listener has gone, anyone can take its socket's name. */
static int connect_to_listener(const struct upmu_invitation *invitation)
{
	struct sockaddr_un address;
	struct ucred peer;
	socklen_t peer_bytes = sizeof peer,
		  address_bytes = upmu_invitation_address(invitation, &address);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -1;
	if (connect(fd, (struct sockaddr *)&address, address_bytes) == 0 &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0 &&
	    (peer.uid == invitation->uid || peer.uid == geteuid()))
		return fd;
	close(fd);
	return -1;
}

static int send_board(int channel, struct upmu_handover handover, int fd)
{
	union {
		char bytes[CMSG_SPACE(sizeof fd)];
		struct cmsghdr header;
	} control = {{0}};
	struct iovec data = {&handover, sizeof handover};
	struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};

	if (!handover.failure) {
		control.header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
		memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
		message.msg_control = &control;
		message.msg_controllen = sizeof control;
	}
	return sendmsg(channel, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

static void accept_invitation(const struct upmu_invitation *invitation, struct upmu_board_view own,
                              int failure)
{
	struct upmu_board_view theirs = own;
	char path[32];
	int channel = connect_to_listener(invitation);

	if (channel < 0)
		return;
	/* A description of their own, so that their locks go when they do. Ours serves without
	 * /proc. */
	snprintf(path, sizeof path, "/proc/self/fd/%d", own.fd);
	int reopened = failure ? -1 : open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (reopened >= 0)
		theirs.fd = reopened;
	if (!failure)
		failure = -upmu_wishes_make(theirs, &invitation->wishes);
	if (!failure)
		failure = send_board(channel, (struct upmu_handover){invitation->secret, 0},
		                     theirs.fd);
	if (failure)
		send_board(channel, (struct upmu_handover){invitation->secret, (uint64_t)failure},
		           -1);
	if (reopened >= 0)
		close(reopened);
	close(channel);
}

void upmu_hand_over(const char *invitations, struct upmu_board_view own, int failure)
{
	for (const char *text = invitations; text && *text; text += strspn(text, ",")) {
		struct upmu_invitation invitation;

		if (parse_invitation(text, &invitation))
			accept_invitation(&invitation, own, failure);
		text += strcspn(text, ",");
	}
}
