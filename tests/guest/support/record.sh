# shellcheck shell=sh
# SPDX-License-Identifier: MIT
# For shell tests that record the program `traced` through the module standin_etm.

export TRACED="${UPMU%/*}/tests/trace/capture/traced"

# stand_in [PARAMETER=VALUE...]: ETMv4.0 on CPUs 0 and 1, CPU 2 offline, and ETE on CPU 3.
stand_in() {
	start_afresh
	load standin_etm "$@"
	echo 0 >/sys/devices/system/cpu/cpu2/online
}

# record ARGUMENT...: leaves the true counts in `truth`, and upmu's words in `said`.
record() {
	"$UPMU" trace record --force "$@" >truth 2>said || fail "status $?: $(cat said)"
}

# refuses PATTERN ARGUMENT...: with that message, without a file, and without running the command.
refuses() {
	pattern=$1
	shift
	status=0
	"$UPMU" trace record -o refused "$@" -- touch ran 2>said || status=$?
	tr -s ' \n' ' ' <said >message
	assert_matches message "$pattern"
	assert_that "$status == 125"
	if [ -e refused ] || [ -e ran ]; then fail "it went on after: $(cat said)"; fi
}

# true_count NAME: of all tasks together.
true_count() {
	awk -v name="$1" '{ for (i = 1; i < NF; i++) if ($i == name) sum += $(i + 1) }
		END { print sum + 0 }' truth
}

# total_in FILE NAME: from the decoder's summary.
total_in() {
	"$UPMU" trace decode --format summary "$1" 2>warnings |
		awk -v name="$2" '$1 == name { print $2; found = 1 } END { exit !found }'
}

# has_true_counts FILE
has_true_counts() {
	"$UPMU" trace report -j "$1" >functions
	for name in alpha beta leaf; do
		calls=$(grep "\"$name\"" functions | sed -nE 's/.*"calls" ?: ?([0-9]+).*/\1/p')
		assert_that "${calls:-0} > 0 && ${calls:-0} == $(true_count $name)"
	done
	all=$(sed -nE 's/.*"instructions" ?: ?([0-9]+).*/\1/p' functions | awk '{ n += $1 } END { print n }')
	assert_that "$all == $(true_count instructions)"
	if grep -qv '"measured"' functions; then fail "not all is measured: $(cat functions)"; fi
}

# await COMMAND...: until it succeeds. The lab's timeout is the limit.
await() {
	until "$@"; do sleep 0.05; done
}

# is_ready N: `traced -w` has asked for its nth line.
is_ready() {
	[ -e truth ] && [ "$(grep -c ready truth)" -ge "$1" ]
}
