# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# lab: modules timeout=400
# `upmu trace record` on the real kernel's rings, with the stand-in for cs_etm.
. "${0%/*}/support/tap.sh"
. "${0%/*}/support/modules.sh"
. "${0%/*}/support/record.sh"

a_command_and_its_children_are_counted_on_every_cpu() {
	stand_in
	record -- "$TRACED" -m -t -f
	assert_that "$(grep -c task truth) == 3"
	has_true_counts perf.data
	"$UPMU" trace decode perf.data | cut -d' ' -f1 | sort -u | xargs >ids
	assert_matches ids '^10 12 16$'
	assert_matches said '^upmu: wrote [0-9.]+ KiB of trace to perf.data$'
	assert_that "$(stat -c %a perf.data) == 600"
}

a_threads_buffer_follows_it() {
	stand_in
	record --per-thread -- "$TRACED" -m
	has_true_counts perf.data
}

raw_trace_and_the_kernels_own_ids_decode() {
	for parameters in "raw=1 interrupts=1" dynamic_ids=1; do
		# shellcheck disable=SC2086 # a list
		stand_in $parameters
		record -- "$TRACED" -m
		has_true_counts perf.data
		record --per-thread -- "$TRACED" -m
		has_true_counts perf.data
	done
}

whole_cpus_are_traced() {
	stand_in
	record -a -- "$TRACED" -m -f
	has_true_counts perf.data
	# Its code is mapped while it is on a CPU that is not traced.
	record -C 3 -- taskset 1 "$TRACED" -m -n 12
	"$UPMU" trace decode --format events perf.data | grep -c CTX >bursts
	assert_that "$(cat bursts) == 4 && $(total_in perf.data gaps) == 0"
	online=/sys/devices/system/cpu/cpu1/online
	record -a -- sh -c "echo 0 >$online; echo 1 >$online"
	assert_that "$(grep -c offline said) == 1"
	assert_matches said 'CPU 1 went offline'
}

# attach FLAG TRACED-FLAG...
attach() {
	flag=$1
	shift
	rm -f perf.data orders truth
	mkfifo orders
	"$TRACED" -w -m "$@" <>orders >truth &
	target=$!
	await is_ready 1
	# The command runs once tracing is on, and upmu ends with it.
	"$UPMU" trace record "$flag" "$target" -- sh -c \
		"printf '\n\n' >orders; until grep -q 'task $target ' truth; do sleep 0.05; done"
	wait "$target"
	has_true_counts perf.data
}

running_processes_and_threads_are_traced() {
	stand_in
	attach -p -t -f
	assert_that "$(grep -c task truth) == 3"
	attach -t
}

an_attached_recording_ends_with_its_target_or_an_interrupt() {
	stand_in
	sleep 1000 &
	target=$!
	for signalled in recorder target; do
		"$UPMU" trace record -o $signalled -p $target &
		recorder=$!
		await test -s $signalled
		if [ $signalled = target ]; then kill $target; else kill $recorder; fi
		wait $recorder
		assert_that "$(total_in $signalled truncations) == 0"
	done
}

options_reach_the_driver() {
	stand_in threshold=1
	record --per-thread -- "$TRACED" -s
	assert_matches truth '^config 0 0 0 user$'
	record -e cs_etm/autofdo,@tmc_etr0,preset=3,timestamp=0/ -- "$TRACED" -s
	assert_matches truth '^config 4003 a0fd0a0f5a17e7a0 0 user kernel$'
	grep -q 'kernel.kallsyms._stext' perf.data
	record --on-cpus 3 --kernel --return-stack --branch-broadcast --cycles -- \
		taskset 8 "$TRACED" -s
	assert_matches truth '^config 30005100 0 0 kernel$'
	case $(uname -r) in 6.1.*) return ;; esac
	record --per-thread --timestamps --context-ids --cycle-threshold 32 -- "$TRACED" -s
	assert_matches truth '^config 10005000 0 20 user$'
}

address_of() {
	sed -n "s/^$1 at //p" truth
}

filters_reach_the_driver_with_the_right_addresses() {
	stand_in
	libc=/lib/aarch64-linux-gnu/libc.so.6
	record --filter "filter alpha/0x10, filter qsort @ $libc" -- "$TRACED" -s
	assert_matches truth "^filter $(address_of alpha) 10$"
	assert_matches truth "^filter $(address_of qsort) [0-9a-f]+$"
	assert_matches said 'never reached the filtered code'

	# A child of the command, in a file that the kernel's syntax cannot name.
	cp "$TRACED" 'a b,c'
	record --filter 'start beta @ a b,c' --filter 'stop leaf@./a b,c' -- sh -c '"./a b,c" -s; :'
	assert_matches truth "^start $(address_of beta) 0$"
	assert_matches truth "^stop $(address_of leaf) 0$"
	assert_matches said 'cannot carry the space'

	# Here an address is not its offset in the file.
	leaf=$("$TRACED-fixed" -s | sed -n 's/^leaf at //p')
	record --per-thread --filter "filter 0x$leaf/8 filter *" -- "$TRACED-fixed" -s
	assert_matches truth "^filter $leaf 8$"
	assert_matches truth '^filter 400000 [0-9a-f]{4}$'
}

a_full_disk_is_an_error_and_leaves_what_fitted() {
	stand_in interrupts=1
	mkdir small
	mount -t tmpfs -o size=256k small small
	status=0
	"$UPMU" trace record -o small/data --buffer-size 64K -- "$TRACED" -m -n 45 -r 200 \
		>truth 2>said || status=$?
	cp small/data data
	umount small
	assert_that "$status == 125 && $(true_count leaf) > 0"
	assert_matches said 'the disk is full'
	assert_that "$(total_in data decoded-bytes) > 150000 && $(total_in data damages) == 0"
	assert_matches warnings 'cut short'
}

has_instructions() {
	[ "$(total_in "$1" instructions)" = "$2" ]
}

a_killed_recorder_leaves_what_it_had() {
	stand_in
	half=$("$TRACED" | sed 's/.*instructions //')
	mkfifo orders
	"$UPMU" trace record -- "$TRACED" -w -m <>orders >truth &
	recorder=$!
	await is_ready 1
	echo >orders
	await has_instructions perf.data "$half"
	kill -KILL $recorder
	wait $recorder || true
	echo >orders
	await grep -q task truth
	has_instructions perf.data "$half"
	assert_matches warnings 'cut short'
}

a_flight_recorder_saves_on_a_signal_and_at_a_crash() {
	stand_in
	mkfifo orders
	echo precious >perf.data.1
	"$UPMU" trace record --flight-recorder 16K -- "$TRACED" -w -c -m -n 30 -r 40 <>orders >truth 2>said &
	recorder=$!
	await is_ready 1
	echo >orders
	await is_ready 2
	kill -USR2 $recorder
	await grep -q 'to perf.data.2' said
	echo >orders
	status=0
	wait $recorder || status=$?
	assert_that "$status == 139"
	assert_matches said 'Segmentation fault.*the last 48.0 KiB of trace to perf.data;'
	assert_matches perf.data.1 precious
	for pair in perf.data.2:30 perf.data:60; do
		"$UPMU" trace decode --format events "${pair%:*}" >decoded 2>warnings
		if grep -q 'cut short' warnings; then fail "$(cat warnings)"; fi
		last=$(printf %x $((${pair#*:} * 1000000 + 500000)))
		assert_matches decoded "TS $last$"
		assert_that "$(total_in "${pair%:*}" buffer-bytes) == 3 * 16384"
	done
}

what_cannot_be_had_is_refused_before_the_run() {
	stand_in no_tracer=2
	refuses 'return stack.*CPU 0 lacks' --return-stack
	refuses 'CPU 2.*offline' -C 2
	refuses 'CPU 1.*no tracer' -C 0-1
	refuses 'cannot reach tmc_etf0.*CPU 3' -C 3 --sink tmc_etf0
	record --sink tmc_etf0 -- true
	assert_matches said 'no tracer on CPU 1,'
	assert_matches said 'no path leads from CPU 3 to tmc_etf0'
	stand_in
	refuses 'refuses this configuration' -e cs_etm/autofdo,preset=12/u
	echo 1 >/sys/module/standin_etm/parameters/busy
	refuses 'the sink is busy.*enable_sink'
	refuses 'the sink tmc_etr0 is busy' -a --sink tmc_etr0
	stand_in no_sink=1
	refuses 'no CoreSight sink.*modprobe'
	start_afresh
	refuses 'no CoreSight .*modprobe'
}

files_are_replaced_only_on_request() {
	stand_in
	echo precious >perf.data
	if "$UPMU" trace record true 2>said; then fail "it went on"; fi
	assert_matches said 'will not replace perf.data'
	status=0
	"$UPMU" trace record --force no-such-command || status=$?
	assert_that "$status == 127"
	assert_matches perf.data precious
}

a_user_is_told_of_rights_and_locked_memory() {
	stand_in
	chmod 777 .
	cp "$UPMU" upmu
	as_nobody() { su nobody -c "ulimit -l 0; ./upmu trace record -N -f $*" 2>said; }
	if as_nobody true; then fail "it went on"; fi
	assert_matches said 'perf_event_paranoid is 3'
	sysctl -qw kernel.perf_event_paranoid=2
	if as_nobody --buffer-size 4M true; then fail "it went on"; fi
	assert_matches said 'too little locked memory'
	as_nobody true
	assert_matches said 'each buffer has only 256 KiB'
}

doctor_lists_tracers_and_sinks() {
	stand_in
	"$UPMU" doctor -j >found
	assert_matches found 'CPUs 0-1: ETMv4.0, with timestamps, context IDs, cycle counts, 2 address'
	assert_matches found 'CPU 2: offline'
	assert_matches found 'CPU 3: ETE 1.0, with .*branch broadcast'
	assert_matches found '"sinks".*tmc_etf0, tmc_etr0'
	assert_matches found '"trace", "verdict" : "yes"'
}

the_real_driver_without_hardware_is_refused() {
	start_afresh
	load configfs
	load coresight
	trap 'rmmod coresight configfs' EXIT
	[ -d /sys/bus/event_source/devices/cs_etm/format ]
	refuses 'no CoreSight tracer .*driver is loaded, but no CPU has a tracer.*coresight-etm4x'
}

run_tests a_command_and_its_children_are_counted_on_every_cpu a_threads_buffer_follows_it \
	raw_trace_and_the_kernels_own_ids_decode whole_cpus_are_traced \
	running_processes_and_threads_are_traced \
	an_attached_recording_ends_with_its_target_or_an_interrupt options_reach_the_driver \
	filters_reach_the_driver_with_the_right_addresses \
	a_full_disk_is_an_error_and_leaves_what_fitted a_killed_recorder_leaves_what_it_had \
	a_flight_recorder_saves_on_a_signal_and_at_a_crash \
	what_cannot_be_had_is_refused_before_the_run files_are_replaced_only_on_request \
	a_user_is_told_of_rights_and_locked_memory doctor_lists_tracers_and_sinks \
	the_real_driver_without_hardware_is_refused
