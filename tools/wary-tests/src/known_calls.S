/* Calls a function that only returns. */
#define NR_EXIT	60

	.globl	_start
_start:
	mov	$CALLS, %ecx
again:
	call	function
	dec	%ecx
	jnz	again

	mov	$NR_EXIT, %eax
	xor	%edi, %edi
	syscall
function:
	ret

	.section .note.GNU-stack, "", @progbits
