// SPDX-License-Identifier: MIT
// Stands in for the kernel. It has no conditional branch, so its path is known without running it.
	.text
	.globl	_text, _stext, start
_text:
_stext:
	nop
	.type	start, %function
start:
	nop
	bl	handle
	isb
	eret
	.size	start, . - start

	.type	handle, %function
handle:
	nop
	nop
	ret
	.size	handle, . - handle
	nop
