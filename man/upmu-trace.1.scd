upmu-trace(1)

# NAME

upmu-trace - follow every branch that an Arm core took, from CoreSight trace

# SYNOPSIS

*upmu trace* _SUBCOMMAND_ [_ARGUMENTS_]

# DESCRIPTION

An Arm core's tracer writes about a bit for each branch that the core takes.
With the program's code, that gives every instruction that ran, in order.
Decoding needs no Arm hardware and no privilege.

# SUBCOMMANDS

*record*
	Capture trace, on an Arm machine. See *upmu-trace-record*(1).

*decode*
	Print what ran. See *upmu-trace-decode*(1).

*report*
	Count what ran by function, or export stacks, coverage or a compiler's
	profile. See *upmu-trace-report*(1).

# OPTIONS

*--root* _DIR_, *-h*, *--help*
	See *upmu*(1).

# SEE ALSO

*upmu*(1), *perf-record*(1)
