# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# upmu stat beside perf stat, where the emulator makes counts repeatable.
# lab: cpus=1 icount timeout=300
. "${0%/*}/support/tap.sh"

a_pipeline_agrees_with_perf() {
	events=instructions:u,cycles:u,instructions
	pipeline='seq 20000 | md5sum >sum'
	perf stat -x, -o theirs -e $events -- sh -c "$pipeline"
	"$UPMU" stat -x, -o ours -e $events -- sh -c "$pipeline"
	for event in instructions:u cycles:u instructions; do
		ours=$(count_in ours $event)
		theirs=$(count_in theirs $event)
		echo "$event: $ours, and $theirs from perf"
		assert_that "$theirs > 1e6 && $ours > 0.99 * $theirs && $ours < 1.01 * $theirs"
	done
}

run_tests a_pipeline_agrees_with_perf
