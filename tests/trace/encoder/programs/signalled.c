// SPDX-License-Identifier: MIT
// Sends itself a signal, on arm64.
#include "bare.h"

enum {
	CALL_KILL = 129,
	CALL_SIGACTION = 134,
	USER_SIGNAL = 10,
	HAS_RESTORER = 0x4000000,
};

__attribute__((visibility("hidden"))) void restore(void);
long call4(long first, long second, long third, long fourth, long number);

#ifdef __aarch64__
__asm__(".type restore, %function; restore: mov x8, 139; svc 0; .size restore, . - restore;"
        ".type call4, %function; call4: mov x8, x4; svc 0; ret; .size call4, . - call4");
#endif

static volatile int sink;

static SEPARATE void note(void)
{
	sink = 1;
}

static SEPARATE void on_signal(void)
{
	note();
	sink = 2;
}

int main(void)
{
	volatile long action[4];

	action[0] = (long)on_signal;
	action[1] = HAS_RESTORER;
	action[2] = (long)restore;
	action[3] = 0;
	call4(USER_SIGNAL, (long)action, 0, sizeof(long), CALL_SIGACTION);
	call4(system_call(CALL_GETPID, 0), USER_SIGNAL, 0, 0, CALL_KILL);
	note();
	return 0;
}
