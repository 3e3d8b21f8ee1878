# SPDX-License-Identifier: MIT
# Completes cgperf and cgperfd in bash. Commands and options come from the program's own --help.

_cgperf_choices() {
	case $1 in
	--detect) echo on off ;;
	--engine) echo auto bpf perf ;;
	--events | --event | --cost | --work)
		echo cycles instructions cache-references cache-misses branches branch-misses \
			context-switches cpu-migrations page-faults major-faults task-clock
		;;
	--fields) echo counters cpu memory io pressure tasks runqueue ;;
	--format)
		if [[ $command == profile ]]; then
			echo stacks folded pprof svg
		else
			echo table json mesos mesos-pb
		fi
		;;
	--group) echo pod job ;;
	--log-level) echo error warning info debug ;;
	--sort)
		echo container id runtime cpus cpi mpki miss% wait mem anon file limit oom read \
			written tasks cpu-time throttled cpu-wait mem-wait io-wait cycles/s \
			instructions/s cache-references/s cache-misses/s context-switches/s \
			page-faults/s working-set throttled-above
		;;
	--unwind) echo dwarf fp ;;
	esac
}

# Prints the options in a help text, each with the placeholder of its value, if it takes one.
_cgperf_options() {
	local line option='(^|[[ ])(--?[a-z][a-z-]*)( [A-Z][A-Z,:]*)?(.*)'

	while IFS= read -r line; do
		[[ $line == Usage:* || $line == '  -'* ]] || continue
		line=${line#  } line=${line%%  *}
		if [[ $line =~ ^(-[a-z]),\ --[a-z-]+(\ [A-Z]+)? ]]; then
			echo "${BASH_REMATCH[1]}${BASH_REMATCH[2]}"
		fi
		while [[ $line =~ $option ]]; do
			echo "${BASH_REMATCH[2]}${BASH_REMATCH[3]}"
			line=${BASH_REMATCH[4]}
		done
	done <<<"$1"
	echo --help
}

# Offers the input's lines. Tenants choose names, so these are never expanded, as by compgen -W.
_cgperf_offer() {
	local line

	while IFS= read -r line; do
		case $cur in
		\'*) line=\'${line//\'/\'\\\'\'} ;;
		\"*)
			line=${line//\\/\\\\} line=${line//\"/\\\"} line=${line//\$/\\\$}
			line=${line//\`/\\\`} line=\"${line//!/\"\\!\"}
			;;
		*) printf -v line %q "$line" ;;
		esac
		[[ $line == "$cur"* ]] && COMPREPLY+=("${line#"$settled"}")
	done
}

# A name that would pass for an option or a label is left out.
_cgperf_selectors() {
	local keys='id|name'

	[[ $cur == ?([\'\"])/* ]] && keys=cgroup
	timeout 2 "$@" --json --fields tasks 2>/dev/null |
		LC_ALL=C grep -oE "\"($keys)\":\"([^\"\\\\]|\\\\.)*\"" |
		LC_ALL=C sed -E 's/^"[a-z]+":"//; s/"$//; s/\\(.)/\1/g; /^-/d; /^[^/]*=/d' |
		LC_ALL=C sort -u
}

_cgperf_pids() {
	local path

	for path in /proc/[0-9]*; do
		[[ ${path#/proc/} == "$cur"* ]] && COMPREPLY+=("${path#/proc/}")
	done
}

# _cgperf_value OPTION PLACEHOLDER
_cgperf_value() {
	local choice before=

	case $2 in
	FILE | PATH) _filedir ;;
	DIR) _filedir -d ;;
	PID) _cgperf_pids ;;
	A,B)
		before=${cur%"${cur##*,}"}
		compopt -o nospace
		;;
	esac
	for choice in $(_cgperf_choices "$1"); do
		[[ $before$choice == "$cur"* && ,$before != *,$choice,* ]] &&
			COMPREPLY+=("$before$choice")
	done
}

_cgperf() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword
	_init_completion -n =: || return

	# Readline replaces only what follows the last colon, equals sign or open quote.
	local settled=${cur%"$2"} program=${1/#\~\//$HOME/}
	local command='' socket='' exited='' pids='' replay='' help options option placeholder i

	for ((i = 1; i < cword; i++)); do
		case ${words[i]} in
		--socket) socket=${words[++i]} ;;
		--socket=*) socket=${words[i]#*=} ;;
		--exited) exited=--exited ;;
		--pid | --pid=*) pids=yes ;;
		--replay | --replay=*) replay=yes ;;
		-*) ;;
		*) [[ $command || $program == *cgperfd ]] || command=${words[i]} ;;
		esac
	done
	socket=${socket//[\'\"\\]/} socket=${socket/#\~\//$HOME/}

	help=$("$program" ${command:+"$command"} --help 2>/dev/null) || return
	options=$(_cgperf_options "$help")

	[[ $cur == --*=* ]] && prev=${cur%%=*} cur=${cur#*=}
	while read -r option placeholder; do
		if [[ $option == "$prev" && $placeholder ]]; then
			_cgperf_value "$option" "$placeholder"
			return
		fi
	done <<<"$options"

	if [[ $cur != -* && $pids ]]; then
		_cgperf_pids
	elif [[ $cur != -* && $help == *COMMAND* ]]; then
		_cgperf_offer < <(sed -nE 's/^  ([a-z]+) .*/\1/p' <<<"$help")
	elif [[ $cur != -* && ($help == *RECORDING* || $help == *'BEFORE AFTER'*) ]]; then
		_filedir
	elif [[ $cur != -* && $help == *SELECTOR* && ! $replay ]]; then
		_cgperf_offer < <(_cgperf_selectors "$program" ${socket:+--socket "$socket"} stat $exited)
	else
		_cgperf_offer < <(cut -d' ' -f1 <<<"$options" | sort -u)
	fi
}

complete -F _cgperf cgperf cgperfd
