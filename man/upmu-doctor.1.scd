upmu-doctor(1)

# NAME

upmu-doctor - say what this machine and user can measure, and how to get the rest

# SYNOPSIS

*upmu doctor* [_OPTIONS_]

# DESCRIPTION

Tries each kind of measurement as this user, and prints on standard output
*yes*, *partly* or *no* for each, with the cause and the fix. For
*mem-bytes* and *energy* it names the source that would be used. *partly* there
means a proxy, an estimate, or the machine's value in place of a task's.

On a machine with CoreSight it lists each CPU's tracer, and the sinks.

# OPTIONS

*--verify*
	Count small workloads whose true counts are known, and print the expected
	count, the measured one and the error. Then print the machine's peak memory
	bandwidth. It keeps every CPU busy for a few seconds.

*-j*, *--json*
	Print one object a line, with the keys *topic*, *verdict* (*fact*, *yes*,
	*partly* or *no*), *detail* and *fix*.

	With *--verify* the keys are *event*, *verdict* (*pass*, *fail* or
	*unavailable*), *workload*, *expected*, *measured*, *error-percent*,
	*tolerance-percent*, *attempts* and *unit*, and then *value*, *quality*,
	*scope*, *source* and *note* as in *upmu-stat*(1). Two last lines
	have the *verdict* *fact* and the *event* *load-bandwidth* and
	*store-bandwidth*, with a *value* in GB/s, *cpus* and *buffer-bytes*.

*--root* _DIR_, *-h*, *--help*
	See *upmu*(1).

# CHECKS

[[ *Event*
:[ *Workload*
:[ *Tolerance*
|  instructions:u
:  10,000,000 turns of a two-instruction loop
:  0.1%
|  branches:u
:  the same loop
:  0.1%
|  page-faults
:  10,000 first touches of a page
:  1%
|  context-switches
:  500 sleeps, against *getrusage*(2)
:  1%
|  task-clock, cpu-clock
:  a spin of 100 ms on the thread's CPU clock
:  5%
|  mem-bytes
:  six passes of vector loads and six of non-temporal stores
:  10%

A hypervisor that takes the CPU away can spoil an attempt, so a check fails only
after five. An event that this machine or user lacks is shown as unavailable,
with the reason, and is no failure.

*mem-bytes* is counted for the whole machine, so other heavy users of memory make
it fail. A proxy is not checked. Each CPU that upmu may run on streams a buffer
of 16 times its share of the caches, within a quarter of the available memory.
The peak is the best pass, and needs no counter and no privilege.

# EXIT STATUS

0; 1 if a check is outside its tolerance, or for another failure; 2 for wrong
usage.

# SEE ALSO

*upmu*(1), *upmu-list*(1), *upmu-stat*(1)
