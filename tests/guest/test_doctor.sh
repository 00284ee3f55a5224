# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# upmu doctor on a PMU whose counts are known to be right.
# lab: cpus=1 icount timeout=300
. "${0%/*}/support/tap.sh"

finds_the_pmu() {
	"$UPMU" doctor >report
	assert_matches report '^yes .*armv8_pmuv3'
}

# kernel.nmi_watchdog can be 1 here, but a group of seven shows that it takes no counter.
does_not_blame_the_watchdog() {
	"$UPMU" doctor | tr -s ' \n' ' ' >report
	! grep -q 'watchdog holds' report || fail "$(cat report)"
}

verify_passes_the_instruction_count() {
	"$UPMU" doctor --verify >report
	assert_matches report '^instructions:u +20000000 +20000[0-9]{3} .*pass$'
}

run_tests finds_the_pmu does_not_blame_the_watchdog verify_passes_the_instruction_count
