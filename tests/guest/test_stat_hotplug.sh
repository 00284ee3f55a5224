# shellcheck shell=sh source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# upmu stat on every CPU, while they leave and arrive.
# lab: cpus=4 timeout=400
. "${0%/*}/support/tap.sh"

a_hundred_cycles_leak_nothing_and_lose_no_cpu() {
	cat >workload <<-'END'
		set -e
		sleep 1
		ls /proc/$PPID/fd | wc -l >descriptors-before
		for cycle in $(seq 100); do
			switch=/sys/devices/system/cpu/cpu$((cycle % 3 + 1))/online
			echo 0 >$switch
			# Some absences span a tick, and most fall between two.
			[ $((cycle % 10)) != 0 ] || sleep 0.25
			echo 1 >$switch
		done
		sleep 1.5
		ls /proc/$PPID/fd | wc -l >descriptors-after
	END
	"$UPMU" stat -a -A -I 100 -x, -o counts -e '{cycles,cpu-clock}' -- sh workload
	assert_that "$(cat descriptors-after) == $(cat descriptors-before)"

	# Both events count nanoseconds, in effect. A total that fell would show as a negative or
	# a huge interval, and one that was added twice as more than the time that has passed.
	awk -F, '
		function fault(text) { print text; faults++ }
		/^#/ || NF < 5 { next }
		{ key = $2 " " $5; end = $1 + 0; rows++ }
		$3 ~ /^</ { next }
		{ seconds = $3 / ($5 == "cycles" ? 1e9 : 1e3); total[key] += seconds }
		seconds < 0 || total[key] > 1.05 * end + 0.5 { fault("impossible: " $0) }
		{ late[rows] = seconds; late_key[rows] = key; late_time[rows] = end }
		END {
			for (row in late)
				if (late_time[row] > end - 1)
					last_second[late_key[row]] += late[row]
			for (key in total) {
				keys++
				if (last_second[key] < 0.5)
					fault(key " has stopped: " last_second[key] " s in the last second")
			}
			if (keys != 8)
				fault("expected 2 events on 4 CPUs, and found " keys " in all")
			exit faults > 0
		}' counts
}

a_cpu_that_arrives_is_counted_and_its_gap_noted() {
	switch=/sys/devices/system/cpu/cpu3/online
	echo 0 >$switch
	"$UPMU" stat -a -A -j -o counts -e cycles -- sh -c "sleep 0.3; echo 1 >$switch; sleep 1.5"
	grep -E '"cpu" ?: ?"3"' counts >arrived || fail "no line for CPU 3 in: $(cat counts)"
	assert_matches arrived '"value" ?: ?[1-9][0-9]{8,}'
	assert_matches arrived '"note" ?: ?"[^"]*offline'
}

run_tests a_hundred_cycles_leak_nothing_and_lose_no_cpu \
	a_cpu_that_arrives_is_counted_and_its_gap_noted
