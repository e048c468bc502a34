// Runs ROUNDS rounds of five instructions. Each loads from a scattered place in BYTES of zeros,
// which is a power of two. The zeros are written first, so that each page is its own.
	.globl	_start
_start:
	adrp	x1, memory
	ldr	x2, =BYTES
1:	subs	x2, x2, #4096
	str	xzr, [x1, x2]
	b.ne	1b

	ldr	x0, =ROUNDS
	ldr	x3, =6364136223846793005
	mov	x4, #64
2:	madd	x2, x2, x3, x4
	and	x2, x2, #(BYTES - 1)
	ldr	x5, [x1, x2]
	subs	x0, x0, #1
	b.ne	2b

	mov	x8, #93			// exit
	svc	#0

	.bss
	.balign	4096
memory:	.skip	BYTES
