/* SPDX-License-Identifier: MIT */
/*
 * How a command's processes reach their listeners, without a daemon or a file.
 *
 * A listener puts an invitation in the command's environment: the name of an abstract socket, a
 * secret, its user and its wishes. Each process, when it first defines an event and after each
 * fork, grants the wishes itself and sends its board there. So nothing is missed while the listener
 * gets round to it, and the counts outlive the process.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/arena.h"
#include "pmu/app/wishes.h"

/* Invitations between commas, each "1:ADDRESS:SECRET:UID:WISH.WISH..." in hexadecimal. */
#define UPMU_INVITATIONS_VARIABLE "UPMU_APP_LISTENERS"

struct upmu_invitation {
	uint64_t address;
	uint64_t secret;
	uint64_t uid;
	struct upmu_wishes wishes;
};

struct upmu_handover {
	uint64_t secret;
	uint64_t failure; /* the errno that kept the process from making a board, or 0 */
};

socklen_t upmu_invitation_address(const struct upmu_invitation *invitation,
                                  struct sockaddr_un *address);
const char *upmu_invitation_format(struct upmu_arena *arena,
                                   const struct upmu_invitation *invitation);

/* The program's side. With a `failure` there is no board, and the listeners are told why. */
void upmu_hand_over(const char *invitations, struct upmu_board_view own, int failure);
