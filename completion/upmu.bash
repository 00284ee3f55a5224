# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Completion for upmu. It works without the bash-completion package, and with it also completes
# the arguments of the command that `upmu stat` runs.

# Options come from --help, so the two cannot disagree. Each line is "FLAG VALUE-NAME".
_upmu_options() {
	local line
	local pattern='^  (-[a-zA-Z])?,? +(--[a-z-]+)( ([A-Z]+))?( |$)'

	while IFS= read -r line; do
		[[ $line =~ $pattern ]] || continue
		[[ ${BASH_REMATCH[1]} ]] && echo "${BASH_REMATCH[1]} ${BASH_REMATCH[4]}"
		echo "${BASH_REMATCH[2]} ${BASH_REMATCH[4]}"
	done < <("$@" --help 2>/dev/null)
}

# Offers the lines of standard input that go on from $word, after the part of it that is $1.
_upmu_offer() {
	local line

	while IFS= read -r line; do
		[[ $1$line == "$word"* ]] || continue
		line=$1$line
		# The shell replaces only what follows the last ':' or '='.
		COMPREPLY+=("${line:kept}")
	done
}

# A program's own events are known once --exe or -p has named it, which $program holds.
_upmu_events() {
	local last=${word##*[,\{]}
	local -a list=(list -j)

	[[ $subcommand == list || $last == app:* ]] && list+=("${program[@]}")
	_upmu_offer "${word%"$last"}" < <("${upmu[@]}" "${list[@]}" -- "$last*" 2>/dev/null |
		sed -n -e '/"usable" : true/!d' -e h -e 's/^{"event" : "\([^"]*\)".*/\1/p' \
			-e g -e 's/.*"alias" : "\([^"][^"]*\)".*/\1/p')
}

_upmu_value() {
	local earlier=${word%"${word##*,}"}

	case $1 in
	EVENT | EVENTS) _upmu_events ;;
	ACTUATOR) _upmu_offer '' < <(printf '%s\n' auto freeze stop resctrl) ;;
	PID | PIDS | TASKS) _upmu_offer "$earlier" < <(cd /proc && printf '%s\n' [0-9]*) ;;
	TIDS) _upmu_offer "$earlier" < <(printf '%s\n' /proc/[0-9]*/task/* | sed 's|.*/||') ;;
	CHANNEL)
		compopt -o nospace 2>/dev/null
		_upmu_offer '' < <(printf '%s\n' fd: fifo:)
		;;
	ROWS) _upmu_offer '' < <(printf '%s\n' thread process cgroup) ;;
	METHOD) _upmu_offer '' < <(printf '%s\n' auto bpf samples threads) ;;
	COLUMN)
		_upmu_offer '' < <(printf '%s\n' id cpu mem misses ipc watts faults switches \
			cpu-wait mem-wait io-wait throttled name)
		;;
	SPLIT) _upmu_offer '' < <(printf '%s\n' cpu socket cgroup) ;;
	USER) _upmu_offer '' < <(compgen -u) ;;
	SCRIPT) _upmu_offer '' < <(compgen -c -- "$word") ;;
	FORMAT)
		[[ $subcommand != 'trace report' ]] ||
			_upmu_offer '' < <(printf '%s\n' table json folded lcov llvm)
		[[ $subcommand != 'trace decode' ]] ||
			_upmu_offer '' < <(printf '%s\n' ranges events branches packets summary)
		;;
	FORM) _upmu_offer '' < <(printf '%s\n' html perfetto) ;;
	DIR) compopt -o dirnames 2>/dev/null ;;
	FILE) compopt -o default 2>/dev/null ;;
	esac
}

# Fills `words` and `starts` up to the cursor, joining what the shell split at ':' and '='.
_upmu_join_words() {
	local i piece line=${COMP_LINE:0:COMP_POINT}

	for ((i = 0; i <= COMP_CWORD; i++)); do
		if ((i == 0)) || [[ $line == [[:space:]]* ]]; then
			line=${line#"${line%%[![:space:]]*}"}
			words+=('')
			starts+=("$i")
		fi
		piece=${line:0:${#COMP_WORDS[i]}}
		words[-1]+=$piece
		line=${line:${#piece}}
	done
}

_upmu() {
	local -a words=() starts=() program=() named=() upmu=("${1/#\~\//$HOME/}")
	local -A value_of=()
	local i word kept flag value wanted='' subcommand=''

	COMPREPLY=()
	_upmu_join_words
	word=${words[-1]#[\'\"]}
	while read -r flag value; do value_of[$flag]=$value; done < <(_upmu_options "${upmu[0]}")

	for ((i = 1; i < ${#words[@]} - 1; i++)); do
		if [[ $wanted ]]; then
			[[ ${words[i - 1]} == --root ]] && upmu+=(--root "${words[i]}")
			case ${words[i - 1]} in
			--exe) program=(--exe "${words[i]}") ;;
			-p | --pid) program=(-p "${words[i]%%,*}") ;;
			esac
			wanted=
		elif [[ ${words[i]} == -?* && ${words[i]} != -- ]]; then
			wanted=${value_of[${words[i]}]-}
		elif [[ ! $subcommand || $subcommand == trace || $subcommand == sched ]]; then
			subcommand+=${subcommand:+ }${words[i]}
			named+=("${words[i]}")
			value_of=()
			while read -r flag value; do
				value_of[$flag]=$value
			done < <(_upmu_options "${upmu[0]}" "${named[@]}")
		elif [[ $subcommand == stat || $subcommand == 'trace record' || $subcommand == 'sched '* ]]; then
			[[ ${words[i]} == -- ]] && ((i++))
			if declare -F _command_offset >/dev/null; then
				_command_offset "${starts[i]}"
			elif ((i == ${#words[@]} - 1)); then
				mapfile -t COMPREPLY < <(compgen -c -- "$word")
			else
				compopt -o default 2>/dev/null
			fi
			return
		fi
	done

	if [[ ! $wanted && $word == --*=* ]]; then
		wanted=${value_of[${word%%=*}]-none}
		word=${word#*=}
	fi
	value=${word%"${word##*[:=]}"}
	kept=${#value}
	[[ $COMP_WORDBREAKS == *:* && ${words[-1]} != [\'\"]* ]] || kept=0

	if [[ $wanted ]]; then
		_upmu_value "$wanted"
	elif [[ $word == -* ]]; then
		_upmu_offer '' < <(printf '%s\n' "${!value_of[@]}")
	else
		case $subcommand in
		'' | help | trace | sched)
			[[ $subcommand == help ]] && named=()
			_upmu_offer '' < <("${upmu[0]}" "${named[@]}" --help 2>/dev/null |
				sed -n 's/^  \([a-z][a-z]*\)  .*/\1/p')
			;;
		stat | 'trace record' | 'sched '*) _upmu_value SCRIPT ;;
		'trace '*) _upmu_value FILE ;;
		list | explain) _upmu_events ;;
		report) _upmu_value FILE ;;
		esac
	fi
}

complete -F _upmu upmu
