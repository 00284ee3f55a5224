# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# The command on a real PMU.
# lab: cpus=4
. "${0%/*}/support/tap.sh"

# The event's name, so many times over.
repeated() {
	yes "$1" | head -n "$2" | paste -s -d,
}

# Each tool sees the same run, as one runs the other. The outer one also sees the inner one's work.
every_cpu_agrees_with_perf() {
	perf stat -a -x, -o theirs -e cycles,cpu-clock -- \
		"$UPMU" stat -a -x, -o ours -e cycles,cpu-clock -- sleep 1
	ours="$(count_in ours cycles) / $(count_in ours cpu-clock)"
	theirs="$(count_in theirs cycles) / $(count_in theirs cpu-clock)"
	assert_that "$ours > 0.95 * $theirs && $ours < 1.05 * $theirs"
	assert_that "$(count_in ours cycles) > 3.9e9 && $(count_in ours cycles) < $(count_in theirs cycles)"
}

the_same_events_as_perf_are_unsupported() {
	events=cycles,instructions,cache-misses,branches,stalled-cycles-frontend,r11
	perf stat -x, -o theirs -e $events true
	"$UPMU" stat -x, -o ours -e $events true
	for tool in ours theirs; do
		awk -F, '$1 == "<not supported>" { print $3 }' $tool >$tool.unsupported
	done
	assert_matches theirs.unsupported cache-misses
	diff ours.unsupported theirs.unsupported
}

multiplexed_values_are_marked() {
	"$UPMU" stat -j -o counts -e "$(repeated cycles 14)" -- sh -c 'seq 200000 >/dev/null'
	assert_that "$(grep -cE '"quality" ?: ?"scaled"' counts) == 14"
}

a_group_of_eight_is_explained() {
	"$UPMU" stat -e "{$(repeated cycles 8)}" true 2>output
	assert_matches output '<not supported> +cycles'
	assert_matches output 'group.*counters'
}

an_eighth_pinned_event_is_explained() {
	"$UPMU" stat -e "$(repeated cycles:D 8)" true 2>output
	assert_that "$(grep -c '<not counted>' output) == 1"
	assert_matches output 'pinned'
}

list_says_what_this_pmu_can_count() {
	"$UPMU" list -j >events
	grep -E '"event" ?: ?"(cpu-)?cycles"' events >cycles
	grep -E '"event" ?: ?"cache-misses"' events >misses
	assert_matches cycles '"usable" ?: ?true'
	assert_matches misses '"usable" ?: ?false'
}

run_tests every_cpu_agrees_with_perf the_same_events_as_perf_are_unsupported \
	multiplexed_values_are_marked a_group_of_eight_is_explained \
	an_eighth_pinned_event_is_explained list_says_what_this_pmu_can_count
