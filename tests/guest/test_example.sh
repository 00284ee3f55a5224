# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# examples/per_cpu_misses, on a PMU that has cycles but no cache events.
# lab: cpus=4
. "${0%/*}/support/tap.sh"

example=$UPMU_EXAMPLES/per_cpu_misses

# The sum of a column over one CPU's rows.
total() {
	awk -v cpu="CPU$1" -v column="$2" '$1 == cpu { sum += $column } END { print sum + 0 }' rows
}

counts_and_overflows_on_every_cpu() {
	started=$(cut -d' ' -f1 /proc/uptime)
	"$example" cycles cycles >rows
	seconds="($(cut -d' ' -f1 /proc/uptime) - $started)"
	assert_that "$(grep -c ' measured ' rows) == 5 * 4 * 2"
	for cpu in 0 1 2 3; do
		# Two events for five rounds of 0.2 s. Without the resets they would add up to 6e9.
		cycles=$(total $cpu 3)
		assert_that "$cycles > 1.9e9 && $cycles < 2e9 * $seconds"
		# The emulator drops some interrupts, and adds none.
		assert_that "$(total $cpu 5) > 0 && $(total $cpu 5) <= $cycles / 1e7 + 10"
	done
}

says_why_it_cannot_count_misses() {
	status=0
	"$example" >rows 2>errors || status=$?
	assert_that "$status == 1"
	assert_matches errors 'why: .*armv8_pmuv3'
	assert_matches errors 'fix: .'
}

# The description is given a miss event, which the emulator opens and never advances.
counts_the_cpus_own_miss_event() {
	real=$(echo /sys/bus/event_source/devices/armv8_pmuv3*)
	mkdir -p "root$real/events" root/sys/devices
	ln -s /sys/devices/system root/sys/devices
	ln -s "$real/type" "$real/cpus" "$real/format" "root$real"
	echo event=0x03 >"root$real/events/ll_cache_miss_rd"
	UPMU_ROOT=$PWD/root "$example" >rows
	assert_that "$(grep -cE '^CPU[0-3] +llc-misses.* 0 +proxy ' rows) == 5 * 4"
	assert_that "$(grep -c ' cycles.* measured ' rows) == 5 * 4"
}

run_tests counts_and_overflows_on_every_cpu says_why_it_cannot_count_misses \
	counts_the_cpus_own_miss_event
