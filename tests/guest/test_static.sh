# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# lab: modules
# The static command does its two jobs on a real kernel.
. "${0%/*}/support/tap.sh"
. "${0%/*}/support/modules.sh"
. "${0%/*}/support/record.sh"

static=${UPMU%/*}/src/cli/static/upmu-static

it_counts_cycles() {
	"$static" stat -x, -o counts -e cycles true
	assert_that "$(count_in counts cycles) > 0"
}

the_ordinary_build_decodes_what_it_records() {
	stand_in dynamic_ids=1
	"$static" trace record -- "$TRACED" -m >truth
	has_true_counts perf.data
}

run_tests it_counts_cycles the_ordinary_build_decodes_what_it_records
