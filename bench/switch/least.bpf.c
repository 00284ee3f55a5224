/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The least program that reads two counters at each switch. It charges them to nobody. */
#include "tasks/bpf/kernel.h"

#include <bpf/bpf_helpers.h>

#define BPF_F_CURRENT_CPU 0xffffffffULL

char program_license[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} first SEC(".maps"), second SEC(".maps");

SEC("tp_btf/sched_switch")
int least(void)
{
	__u64 reading[3];

	bpf_perf_event_read_value(&first, BPF_F_CURRENT_CPU, (void *)reading, sizeof reading);
	bpf_perf_event_read_value(&second, BPF_F_CURRENT_CPU, (void *)reading, sizeof reading);
	return 0;
}
