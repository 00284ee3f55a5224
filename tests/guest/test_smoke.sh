# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# The lab is what the other tests take it for.
# lab: cpus=4
. "${0%/*}/support/tap.sh"

the_kernel_drives_a_pmu_on_four_cpus() {
	assert_matches /sys/bus/event_source/devices/armv8_pmuv3*/cpus '^0-3$'
}

perf_counts_cycles() {
	perf stat -x, -o counts -e cycles true
	assert_that "$(count_in counts cycles) > 0"
}

there_is_no_network() {
	ls /sys/class/net >interfaces
	[ "$(cat interfaces)" = lo ] || fail "interfaces: $(cat interfaces)"
	! grep -q '^0x02' /sys/bus/pci/devices/*/class || fail "there is a network card"
}

run_tests the_kernel_drives_a_pmu_on_four_cpus perf_counts_cycles there_is_no_network
