# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# upmu sched on a real kernel's PMU. Overflows come on time only with icount.
# lab: cpus=1 icount
. "${0%/*}/support/tap.sh"

# field ACTION NAME: that member of the log's last line with that action.
field() {
	sed -n "/\"action\" : \"$1\"/s/.*\"$2\" : \([^,}]*\).*/\1/p" log | tail -n 1
}

# A cycle is a nanosecond here, so the kernel's own account of CPU time checks the counter.
cycles_of() {
	cut -d ' ' -f 1 "/proc/$1/schedstat"
}

budget_holds_cycles_on_overflows() {
	sh -c 'while :; do :; done' &
	spinner=$!
	before=$(cycles_of $spinner)
	"$UPMU" sched budget --event cycles --limit 100M/s --duration 2 --log log -p $spinner
	after=$(cycles_of $spinner)
	kill $spinner

	rate="$(field end used) / $(field end time)"
	assert_that "$rate > 97e6 && $rate < 103e6"
	# It also ran freely while upmu started and ended.
	assert_that "$after - $before > 194e6 && $after - $before < 300e6"
	assert_that "$(field end pauses) > 150"
	assert_that "$(grep -c '"woken_by" : "overflow"' log) > 0.9 * $(field end pauses)"
}

protect_measures_progress_in_instructions() {
	sh -c 'while :; do :; done' &
	victim=$!
	sh -c 'while :; do :; done' &
	rival=$!
	"$UPMU" sched protect --victim $victim --duration 0.7 --log log -p $rival
	kill $victim $rival

	# The two share the one CPU.
	assert_that "$(field slowed of_solo) > 0.3 && $(field slowed of_solo) < 0.75"
	assert_that "$(field blame pid) == $rival"
	assert_that "$(field sample share) < 0.3"
}

run_tests budget_holds_cycles_on_overflows protect_measures_progress_in_instructions
