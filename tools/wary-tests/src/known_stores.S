/* Stores to one word after another, from one instruction, with GAP idle ones between. */
#define NR_EXIT	60

	.globl	_start
_start:
	mov	$words, %esi
	mov	$STORES, %ecx
	mov	$0x1234, %ebx
	jmp	store
	/* Tests know it by this address: see assembly.rs. */
	.org	0x100
store:
	mov	%rcx, (%rsi)
	add	$8, %esi
	.fill	GAP, 1, 0x90
	dec	%ecx
	jnz	store

	mov	$NR_EXIT, %eax
	xor	%edi, %edi
	syscall

	.bss
words:
	.fill	STORES * 8

	.section .note.GNU-stack, "", @progbits
