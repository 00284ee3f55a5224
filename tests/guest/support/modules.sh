# shellcheck shell=sh
# SPDX-License-Identifier: MIT
# For shell tests that load modules. They say `modules` in their lab comment.

# load MODULE [PARAMETER=VALUE...]
load() {
	module=$1
	shift
	insmod "$UPMU_MODULES/$module.ko" "$@"
}

# Tests in one file call this first, to be rid of what an earlier one left.
start_afresh() {
	for online in /sys/devices/system/cpu/cpu*/online; do
		echo 1 >"$online"
	done
	unload-modules
}

# value_in FILE EVENT [KEY]: the event's value, or that key's, in the output of `upmu stat -j`.
value_in() {
	grep -E "\"event\" ?: ?\"$2\"" "$1" |
		sed -nE "s/.*\"${3-value}\" ?: ?\"?([0-9][0-9.e+-]*).*/\\1/p" | grep . ||
		fail "no ${3-value} of $2 in: $(cat "$1")"
}

# assert_near NUMBER EXPECTED: within 1%. Both are in awk's arithmetic.
assert_near() {
	assert_that "($1) >= 0.99 * ($2) && ($1) <= 1.01 * ($2)"
}
