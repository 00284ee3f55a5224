# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# What the trials share. Each is root on a minimal Debian, with its inputs under /given.
set -euxo pipefail

fail() {
	echo "$*" >&2
	exit 1
}

apt_install() {
	compgen -G '/var/lib/apt/lists/*_Packages*' || apt-get -qq update
	DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 install "$@"
}

install_only() {
	apt_install --no-install-recommends "$@"
}

# says PATTERN COMMAND...: it succeeds, and a line of its output matches.
says() {
	local output
	output=$("${@:2}" 2>&1) || fail "status $?: $output"
	grep -E -- "$1" <<<"$output" || fail "no line matches $1: $output"
}

# refuses WHY FIX COMMAND...
refuses() {
	local output
	output=$("${@:3}" 2>&1) && fail "it succeeded: $output"
	tr -s ' \n' ' ' <<<"$output" | grep -E "why: .*$1.* fix: .*$2" || fail "it said: $output"
}

# does_the_main_job SERVER UPMU...: counts the kernel's events and those of examples/server.c.
does_the_main_job() {
	local counts
	counts=$(env -C / "${@:2}" stat -x, -e app:requests,page-faults -- "$1" 300 2>&1)
	grep '^300,,app:requests,' <<<"$counts" || fail "wrong requests: $counts"
	# Its replies alone touch 45 MiB.
	awk -F, '$3 ~ /^page-faults/ && $1 + 0 > 700 { ok = 1 } END { exit !ok }' <<<"$counts" ||
		fail "too few page faults: $counts"
}

# counts_itself PROGRAM: a build of examples/self_count.c.
counts_itself() {
	says '^page-faults +[1-9][0-9]*, measured' env -C / "$1" page-faults
}

# build_example NAME: into /tmp, as the README says.
build_example() {
	# shellcheck disable=SC2046 # a list
	gcc "/given/examples/$1.c" -o "/tmp/$1" $(pkg-config --cflags --libs upmu)
}

# has_optional_parts: the command was built with them, and finds their libraries.
has_optional_parts() {
	says ' sort +tour$' upmu trace report /given/examples/generated-trace
	upmu stat -j -o /tmp/run.jsonl -- true
	upmu report /tmp/run.jsonl -o /tmp/run.html
	grep -q task-clock /tmp/run.html
	says 'method: bpf' upmu top -b -n 1 -I 100 --method bpf
	says 127.0.0.1: timeout --preserve-status 2 upmu serve --listen 127.0.0.1:0
}
