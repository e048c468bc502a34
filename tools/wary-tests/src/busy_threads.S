/* Three threads spin, while the first keeps dropping a page that it has used. */
#define NR_MADVISE	28
#define NR_CLONE	56
#define MADV_DONTNEED	4
/* CLONE_VM, CLONE_SIGHAND and CLONE_THREAD. None of them uses a stack. */
#define A_THREAD	0x10900

	.globl	_start
_start:
	.rept	3
	mov	$NR_CLONE, %eax
	mov	$A_THREAD, %edi
	xor	%esi, %esi
	syscall
	test	%eax, %eax
	jz	spin
	.endr
again:
	mov	$page, %edi
	incb	(%rdi)
	mov	$NR_MADVISE, %eax
	mov	$4096, %esi
	mov	$MADV_DONTNEED, %edx
	syscall
	jmp	again
spin:
	/* Many cycles for few instructions, which the model is quick to run. */
	cpuid
	jmp	spin

	.bss
	.balign	4096
page:
	.skip	4096

	.section .note.GNU-stack, "", @progbits
