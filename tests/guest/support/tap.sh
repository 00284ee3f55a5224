# shellcheck shell=sh
# SPDX-License-Identifier: MIT
# TAP for the guest's shell tests. A test is a function, which fails when any command in it does.

# run_tests FUNCTION...: runs each in a subshell, in an empty folder.
run_tests() {
	echo "1..$#"
	tap_number=0
	tap_status=0
	for tap_test; do
		tap_number=$((tap_number + 1))
		tap_folder=$(mktemp -d)
		# Not in a condition, where the shell would ignore set -e.
		(
			set -eu
			cd "$tap_folder"
			"$tap_test"
		) >"$tap_folder.log" 2>&1
		case $? in
		0) echo "ok $tap_number - $tap_test" ;;
		77) echo "ok $tap_number - $tap_test # SKIP $(cat "$tap_folder.skip")" ;;
		*)
			echo "not ok $tap_number - $tap_test"
			tap_status=1
			;;
		esac
		sed 's/^/# /' "$tap_folder.log"
	done
	return "$tap_status"
}

skip() {
	echo "$*" >"$tap_folder.skip"
	exit 77
}

fail() {
	echo "$*" >&2
	exit 1
}

# assert_that CONDITION: in awk's arithmetic, which has fractions, as in "$count > 1e6".
assert_that() {
	awk "BEGIN { exit !($1) }" || fail "not true: $1"
}

# assert_matches FILE PATTERN: some line matches the extended regular expression.
assert_matches() {
	grep -qE -- "$2" "$1" || fail "nothing matches '$2' in: $(cat "$1")"
}

# count_in FILE EVENT: the event's count in the output of `stat -x,`.
count_in() {
	awk -F, -v event="$2" '$3 == event && $1 ~ /^[0-9.]+$/ { print $1; found = 1 }
		END { exit !found }' "$1" || fail "no count of $2 in: $(cat "$1")"
}
