//! A machine with page tables that a test can edit.

use std::collections::HashMap;

use wary_model::{Access, Counts, Kind, Machine, Memory, Operation, Spec, Topology};

pub const SKYLAKE: &str = include_str!("../../../cpus/skylake.toml");
pub const ICELAKE: &str = include_str!("../../../cpus/icelake.toml");
pub const SKYLAKE_VM: &str = include_str!("../../../cpus/skylake-vm.toml");
pub const CANNONLAKE: &str = include_str!("../../../cpus/cannonlake.toml");
pub const NEOVERSE: &str = include_str!("../../../cpus/neoverse.toml");
pub const ZEN3: &str = include_str!("../../../cpus/zen3.toml");

pub const LINE: u64 = 64;
pub const PAGE: u64 = 4096;
pub const PRESENT: u64 = 1;
pub const WRITABLE: u64 = 1 << 1;
pub const USER: u64 = 1 << 2;
pub const LARGE: u64 = 1 << 7;
pub const GLOBAL: u64 = 1 << 8;
pub const OPEN: u64 = PRESENT | WRITABLE | USER;
pub const CR4_GLOBAL_PAGES: u64 = 1 << 7;
pub const CR4_FIVE_LEVELS: u64 = 1 << 12;
pub const CR4_PCIDS: u64 = 1 << 17;
pub const NO_FLUSH: u64 = 1 << 63;

/// The first table. Others follow it, above all that tests read and write.
pub const ROOT: u64 = 1 << 30;
/// Where RAM ends.
pub const DEVICES: u64 = 1 << 31;

pub struct Ram {
    words: HashMap<u64, u64>,
    last_table: u64,
    pub levels: u32,
}

impl Memory for Ram {
    fn is_ram(&self, address: u64) -> bool {
        address < DEVICES
    }

    fn read(&self, address: u64) -> u64 {
        self.words.get(&address).copied().unwrap_or(0)
    }

    fn write(&mut self, address: u64, word: u64) {
        self.words.insert(address, word);
    }
}

impl Ram {
    pub fn new_table(&mut self) -> u64 {
        self.last_table += PAGE;
        self.last_table
    }

    /// Writes the entry for `address` at `level`, where 0 maps 4K and 2 maps 1G.
    pub fn map(&mut self, root: u64, address: u64, level: u32, entry: u64) {
        let slot = |table: u64, level: u32| table + (address >> (12 + 9 * level) & 511) * 8;
        let mut table = root;
        for upper in (level + 1..self.levels).rev() {
            if self.read(slot(table, upper)) == 0 {
                let new = self.new_table();
                self.words.insert(slot(table, upper), new | OPEN);
            }
            table = self.read(slot(table, upper)) & !(PAGE - 1);
        }
        self.words.insert(slot(table, level), entry);
    }
}

pub fn access(kind: Kind, address: u64) -> Access {
    Access {
        address,
        kind,
        user: true,
    }
}

pub struct Rig {
    pub machine: Machine<Ram>,
    /// The one that acts.
    pub cpu: usize,
}

impl Rig {
    /// Two CPUs with PCIDs and global pages, and nothing mapped.
    pub fn build(file: &str, threads_per_core: usize, seed: u64) -> Self {
        let ram = Ram {
            words: HashMap::new(),
            last_table: ROOT,
            levels: 4,
        };
        let topology = Topology {
            cpus: 2,
            threads_per_core,
        };
        let machine = Machine::new(&Spec::parse(file).unwrap(), ram, topology, seed);
        let mut rig = Self { machine, cpu: 0 };
        for cpu in [1, 0] {
            rig.cpu = cpu;
            rig.write_cr(4, CR4_PCIDS | CR4_GLOBAL_PAGES);
            rig.write_cr(3, ROOT);
        }
        rig
    }

    pub fn skylake() -> Self {
        Self::build(SKYLAKE, 1, 1)
    }

    /// Maps the first gigabyte to itself and walks to it, so that only data misses from now on.
    pub fn flat(mut self) -> Self {
        self.machine.memory.map(ROOT, 0, 2, OPEN | LARGE);
        for cpu in [1, 0] {
            self.cpu = cpu;
            self.load(ROOT - LINE);
            self.touch(Kind::Fetch, ROOT - LINE);
        }
        self
    }

    pub fn on(&mut self, cpu: usize) -> &mut Self {
        self.cpu = cpu;
        self
    }

    /// What `act` adds to the acting CPU's counts.
    pub fn during(&mut self, act: impl FnOnce(&mut Self)) -> Counts {
        let before = *self.machine.counts(self.cpu);
        act(self);
        *self.machine.counts(self.cpu) - before
    }

    pub fn touch(&mut self, kind: Kind, address: u64) -> Counts {
        self.during(|rig| rig.machine.access(rig.cpu, access(kind, address), 1))
    }

    pub fn load(&mut self, address: u64) -> Counts {
        self.touch(Kind::Load, address)
    }

    pub fn store(&mut self, address: u64) -> Counts {
        self.touch(Kind::Store, address)
    }

    pub fn sweep(&mut self, kind: Kind, addresses: impl IntoIterator<Item = u64>) -> Counts {
        self.during(|rig| {
            for address in addresses {
                rig.touch(kind, address);
            }
        })
    }

    pub fn perform(&mut self, operation: Operation) -> Counts {
        self.during(|rig| rig.machine.perform(rig.cpu, operation))
    }

    pub fn write_cr(&mut self, register: u8, value: u64) {
        self.perform(Operation::WriteCr { register, value });
    }

    #[track_caller]
    pub fn wrmsr(&mut self, msr: u32, value: u64) {
        assert_eq!(self.machine.write_msr(self.cpu, msr, value), Some(Ok(())));
    }

    #[track_caller]
    pub fn rdmsr(&mut self, msr: u32) -> u64 {
        self.machine.read_msr(self.cpu, msr).unwrap().unwrap()
    }
}
