# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# upmu top beside perf stat, and beside a real CPU limit.
# lab: timeout=300
. "${0%/*}/support/tap.sh"
. "${0%/*}/support/top.sh"

# All three methods watch the run that perf counts.
cycles_agree_with_perf_stat() {
	tops=
	for method in bpf samples threads; do
		# shellcheck disable=SC2094 # the first is the method's name
		"$UPMU" top -j -e cycles -I 500 --method $method >$method &
		tops="$tops $!"
		until [ -s $method ]; do
			kill -0 $!
			sleep 0.2
		done
	done
	mkfifo go
	# shellcheck disable=SC2016 # the inner shell expands these
	perf stat -i -x, -o counts -e cycles sh -c 'echo $$ >pid; read -r _ <go
		i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done' &
	until [ -s pid ] && grep -q "\"pid\" : $(cat pid)," bpf; do sleep 0.2; done
	sleep 1
	echo >go
	wait $!
	# shellcheck disable=SC2086 # it is a list
	kill -TERM $tops
	wait
	truth=$(count_in counts cycles)
	for method in bpf samples threads; do
		ours=$(sum_in $method "\"pid\" : $(cat pid),.*\"measured\"")
		echo "$method: $(awk "BEGIN { print $ours / $truth }") of perf's $truth"
		assert_that "$ours > 0.95 * $truth && $ours < 1.05 * $truth"
	done
}

a_throttled_cgroup_shows_how_long_it_was_held_back() {
	root=/sys/fs/cgroup
	echo +cpu >$root/cgroup.subtree_control
	mkdir -p $root/batch.slice/job.service
	echo +cpu >$root/batch.slice/cgroup.subtree_control
	echo "20000 100000" >$root/batch.slice/job.service/cpu.max
	sh -c "echo \$\$ >$root/batch.slice/job.service/cgroup.procs; while :; do :; done" &
	"$UPMU" top -n 1 -I 2000 --by cgroup --sort throttled >deep
	"$UPMU" top -n 1 -I 1000 --by cgroup --depth 1 >shallow
	kill $!
	wait
	rmdir $root/batch.slice/job.service $root/batch.slice
	echo -cpu >$root/cgroup.subtree_control
	cat deep
	awk '$NF == "job.service" && $1 > 5 && $1 < 50 && $(NF - 1) > 30' deep | grep -q .
	awk '$NF == "batch.slice" && $(NF - 1) > 30' shallow | grep -q . || fail "$(cat shallow)"
}

run_tests cycles_agree_with_perf_stat a_throttled_cgroup_shows_how_long_it_was_held_back
