# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# lab: modules timeout=400
# Debian's perf reads our recordings, and we read its.
. "${0%/*}/support/tap.sh"
. "${0%/*}/support/modules.sh"
. "${0%/*}/support/record.sh"

# Each branch with how often it was taken. Where tracing starts and stops there is only one end.
branches_agree() {
	perf script -i perf.data --itrace=b -F ip,addr |
		awk '$1 != "0" && $3 != "0" { print $1, $3 }' | sort | uniq -c >theirs
	"$UPMU" trace decode --format branches perf.data |
		awk '$3 != "-" { print $2, $3 }' | sort | uniq -c >ours
	diff theirs ours
	assert_that "$(awk '{ n += $1 } END { print n + 0 }' ours) > 2 * $(true_count leaf)"
	has_true_counts perf.data
}

perf_reads_our_cpus() {
	stand_in dynamic_ids=1
	record -- "$TRACED" -m -t
	branches_agree
}

perf_reads_our_thread_from_a_flight_recorder() {
	stand_in
	record --per-thread --flight-recorder 1M -- "$TRACED" -m
	branches_agree
}

we_read_perfs_cpus() {
	stand_in
	perf record -e cs_etm//u --no-bpf-event -- "$TRACED" -m -t >truth
	branches_agree
}

we_read_perfs_thread() {
	stand_in
	perf record -e cs_etm//u --no-bpf-event --per-thread -- "$TRACED" -m >truth
	branches_agree
}

run_tests perf_reads_our_cpus perf_reads_our_thread_from_a_flight_recorder we_read_perfs_cpus \
	we_read_perfs_thread
