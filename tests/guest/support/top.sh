# shellcheck shell=sh
# SPDX-License-Identifier: MIT
# For shell tests of upmu top.

# sum_in FILE PATTERN [KEY]: the sum of `value`, or of KEY, over the lines of `top -j` that match.
sum_in() {
	grep -E -- "$2" "$1" | sed -nE "s/.*\"${3-value}\" : ([0-9][0-9.e+-]*).*/\\1/p" |
		awk '{ sum += $1 } END { if (NR) printf "%.6f\n", sum; exit !NR }' ||
		fail "no ${3-value} for $2 in: $(head -20 "$1")"
}
