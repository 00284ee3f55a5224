# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# Cgroups of version 1, which the host may not have and must not be given.
# The controller does not go back at once, so this takes a number of CPUs, and a boot, of its own.
# lab: cpus=3
. "${0%/*}/support/tap.sh"

each_is_counted_apart_as_perf_counts_it() {
	mkdir hierarchy
	mount -t cgroup -o perf_event none hierarchy
	mkdir hierarchy/busy hierarchy/idle
	perf stat -a -x, -o theirs -e page-faults -G busy -- \
		"$UPMU" stat -x, -o ours -e page-faults --for-each-cgroup busy,idle -- \
		sh -c 'echo $$ >hierarchy/busy/tasks; dd if=/dev/zero of=/dev/null bs=1M count=1'
	assert_that "$(count_in theirs page-faults) > 0"
	assert_matches ours "^$(count_in theirs page-faults),,page-faults,busy,"
	assert_matches ours '^0,,page-faults,idle,'
}

run_tests each_is_counted_apart_as_perf_counts_it
