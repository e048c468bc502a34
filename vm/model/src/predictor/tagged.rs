//! Predicts a branch's outcome from the longest history under which it has been seen, as TAGE does.

/// The bits of history that each table goes by.
const HISTORY_BITS: [u32; 4] = [0, 16, 48, 128];
const TABLES: usize = HISTORY_BITS.len();
const MOST_CONFIDENCE: u8 = 2;

#[derive(Clone, Copy, Default)]
struct Entry {
    outcome: u32,
    /// Zero in an empty entry.
    tag: u16,
    /// How often it may be wrong before its outcome changes.
    confidence: u8,
    /// Spares it from one replacement. Two hot branches with one slot would else evict each other
    /// for ever, and the luck of a program's layout would decide its speed.
    useful: bool,
}

pub struct Tagged {
    entries: Vec<Entry>,
    per_table: usize,
}

impl Tagged {
    pub fn new(entries: usize) -> Self {
        Self {
            entries: vec![Entry::default(); entries],
            per_table: entries / TABLES,
        }
    }

    /// An index and a tag.
    #[inline]
    fn place(&self, table: usize, address: u64, history: u128) -> (usize, u16) {
        let recent = history.unbounded_shl(u128::BITS - HISTORY_BITS[table]);
        let path = ((recent >> 64) as u64 ^ (recent as u64).rotate_left(29)).swap_bytes();
        let mixed =
            u128::from(address ^ path.wrapping_mul(0xD6E8_FEB8_6659_FD93)) * 0x9E37_79B9_7F4A_7C15;
        let hash = (mixed >> 64) as u64 ^ mixed as u64;
        let slot = ((hash >> 32) * self.per_table as u64) >> 32;
        (table * self.per_table + slot as usize, hash as u16 | 1)
    }

    /// Learns `outcome`, and says whether it was predicted. An unknown branch predicts zero.
    #[inline]
    pub fn foresaw(&mut self, address: u64, history: u128, outcome: u32) -> bool {
        let known = (0..TABLES).rev().find_map(|table| {
            let (index, tag) = self.place(table, address, history);
            (self.entries[index].tag == tag).then_some((table, index))
        });
        let (right, longer) = match known {
            Some((table, index)) => (self.entries[index].learn(outcome), table + 1),
            None => (outcome == 0, 0),
        };
        if !right {
            self.allocate(longer, address, history, outcome);
        }
        right
    }

    fn allocate(&mut self, shortest: usize, address: u64, history: u128, outcome: u32) {
        for table in shortest..TABLES {
            let (index, tag) = self.place(table, address, history);
            let entry = &mut self.entries[index];
            if !std::mem::take(&mut entry.useful) {
                *entry = Entry {
                    outcome,
                    tag,
                    confidence: 0,
                    useful: true,
                };
                return;
            }
        }
    }

    pub fn clear(&mut self) {
        self.entries.fill(Entry::default());
    }
}

impl Entry {
    #[inline]
    fn learn(&mut self, outcome: u32) -> bool {
        let right = self.outcome == outcome;
        self.useful |= right;
        match (right, self.confidence) {
            (true, _) => self.confidence = MOST_CONFIDENCE.min(self.confidence + 1),
            (false, 0) => self.outcome = outcome,
            (false, _) => self.confidence -= 1,
        }
        right
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_branches_with_one_slot_are_both_learnt() {
        let mut tables = Tagged::new(4096);
        let slot = |address| tables.place(0, address, 0).0;
        let rival = (1..).find(|address| slot(*address) == slot(0x1000) && *address != 0x1000);
        let turns = [(0x1000, 5), (rival.unwrap(), 9)].repeat(1000);
        let missed = turns.iter();
        let missed = missed.filter(|(address, history)| !tables.foresaw(*address, *history, 1));
        assert_eq!(missed.count(), 2);
    }
}
