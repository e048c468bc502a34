//! Builds kernels, QEMU, programs, root file systems and packages.

pub(crate) mod busybox;
pub(crate) mod debian;
pub(crate) mod foreign;
pub(crate) mod initramfs;
pub(crate) mod inputs;
pub mod kernel;
pub(crate) mod modules;
pub mod package;
pub mod programs;
pub mod qemu;
mod workspace;
