//! How many bytes a store wrote, from its instruction.

use std::io::IoSliceMut;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::getpid;

use super::Store;

const LONGEST_INSTRUCTION: usize = 15;

/// It has the decoder build its tables, so that nothing later needs memory.
pub fn prepare() -> InstructionInfoFactory {
    const PUSH: u8 = 0x50;
    let mut factory = InstructionInfoFactory::new();
    size_of_store(&[PUSH], &mut factory);
    factory
}

pub fn fill_in(stores: &mut [Store], factory: &mut InstructionInfoFactory) {
    // Only for this trace, since a program may write new code over old.
    let mut known = [(0, None); 251];
    for store in stores {
        let (instruction, size) = &mut known[store.instruction % 251];
        if *instruction != store.instruction {
            *instruction = store.instruction;
            *size = size_at(store.instruction, factory);
        }
        store.size = *size;
    }
}

/// The kernel reads the code, which may have been unmapped, or may end with its page.
fn size_at(address: usize, factory: &mut InstructionInfoFactory) -> Option<usize> {
    let mut code = [0; LONGEST_INSTRUCTION];
    let near = (4096 - address % 4096).min(code.len());
    let pieces = [(address, near), (address + near, code.len() - near)];
    let pieces = pieces.map(|(base, len)| RemoteIoVec { base, len });
    let length = process_vm_readv(getpid(), &mut [IoSliceMut::new(&mut code)], &pieces).ok()?;
    size_of_store(&code[..length], factory)
}

fn size_of_store(code: &[u8], factory: &mut InstructionInfoFactory) -> Option<usize> {
    use OpAccess::*;
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let accesses = factory.info(&instruction).used_memory().iter();
    let mut writes = accesses.filter(|it| !matches!(it.access(), Read | CondRead | NoMemAccess));
    let write = writes.next().filter(|_| writes.next().is_none())?;
    let size = write.memory_size().size();
    // Anything else is several stores, and the record may have the address of any.
    (write.access() != CondWrite && size.is_power_of_two() && size <= 64).then_some(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_given_only_where_the_instruction_settles_it() {
        let cases: [(&str, &[u8], _); 16] = [
            ("mov [rdi], al", &[0x88, 0x07], Some(1)),
            ("add [rdi], ax", &[0x66, 0x01, 0x07], Some(2)),
            (
                "lock cmpxchg [rdi], ecx",
                &[0xF0, 0x0F, 0xB1, 0x0F],
                Some(4),
            ),
            ("push rax", &[0x50], Some(8)),
            ("call [rax]", &[0xFF, 0x10], Some(8)),
            ("movsq", &[0x48, 0xA5], Some(8)),
            ("movups [rdi], xmm0", &[0x0F, 0x11, 0x07], Some(16)),
            ("vmovdqu [rdi], ymm0", &[0xC5, 0xFE, 0x7F, 0x07], Some(32)),
            (
                "vmovups [rdi], zmm0",
                &[0x62, 0xF1, 0x7C, 0x48, 0x11, 0x07],
                Some(64),
            ),
            (
                "vmovups [rdi]{k1}, zmm0",
                &[0x62, 0xF1, 0x7C, 0x49, 0x11, 0x07],
                None,
            ),
            (
                "vpscatterdd",
                &[0x62, 0xF2, 0x7D, 0x49, 0xA0, 0x04, 0x0F],
                None,
            ),
            ("rep stosb", &[0xF3, 0xAA], None),
            ("xsave [rdi]", &[0x0F, 0xAE, 0x27], None),
            ("fxsave [rdi]", &[0x0F, 0xAE, 0x07], None),
            ("mov al, [rdi]", &[0x8A, 0x07], None),
            ("half an instruction", &[0x88], None),
        ];
        for (name, code, size) in cases {
            let found = size_at(code.as_ptr().addr(), &mut InstructionInfoFactory::new());
            assert_eq!(
                size_of_store(code, &mut InstructionInfoFactory::new()),
                size,
                "{name}"
            );
            assert!(code.len() == 1 || found == size, "{name}");
        }
        assert_eq!(size_at(8, &mut InstructionInfoFactory::new()), None);
    }
}
