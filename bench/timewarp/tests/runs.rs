use wary_checkpoint::{Block, Error, Region, Result, Tracker};
use wary_timewarp::model::{Event, Model, TICKS, Turn};
use wary_timewarp::optimistic::{self, Settings};
use wary_timewarp::{pcs::Pcs, phold::Phold, sequential};

fn settings(tracker: Tracker, seed: u64, until: u64) -> Settings {
    Settings {
        seed,
        end: until * TICKS as u64,
        threads: 4,
        tracker,
        audit: false,
    }
}

/// `pages` and `pebs` run in a guest, where they are sure to work.
#[test]
fn every_tracker_commits_what_a_sequential_run_does() {
    let models: [(&dyn Model, u64); 3] = [
        (&Phold { written_kb: 3 }, 100),
        (&Phold { written_kb: 15 }, 100),
        (&Pcs, 10),
    ];
    for (seed, (model, until)) in (1..).zip(models) {
        let reference = sequential::run(model, seed, until * TICKS as u64).unwrap();
        assert!(reference.events > 800, "{reference:?}");
        assert_ne!(
            reference,
            sequential::run(model, 0, until * TICKS as u64).unwrap()
        );
        for tracker in [
            Tracker::Default,
            Tracker::Full,
            Tracker::Compare,
            Tracker::Marked,
        ] {
            let (committed, tally) =
                optimistic::run(model, settings(tracker, seed, until)).unwrap();
            assert_eq!(committed, reference, "{tracker}");
            assert!(tally.restores > 0 && tally.anti_messages > 0, "{tally:?}");
        }
    }
}

/// PHOLD, with something wrong after each event.
struct Faulty(fn(&mut Turn<'_>, Block) -> Result<()>);
const PHOLD: Phold = Phold { written_kb: 3 };

impl Model for Faulty {
    fn objects(&self) -> usize {
        PHOLD.objects()
    }

    fn region_bytes(&self) -> usize {
        PHOLD.region_bytes()
    }

    fn start(&self, turn: &mut Turn<'_>) -> Result<Block> {
        PHOLD.start(turn)
    }

    fn handle(&self, turn: &mut Turn<'_>, root: Block, event: &Event) -> Result<()> {
        PHOLD.handle(turn, root, event)?;
        self.0(turn, root)
    }

    fn blocks(&self, region: &Region, root: Block) -> Result<Vec<Block>> {
        PHOLD.blocks(region, root)
    }
}

#[test]
fn a_write_that_the_tracker_misses_shows_in_the_results() {
    let model = Faulty(|turn, root| {
        let buffer = PHOLD.blocks(turn.region, root)?[0];
        let byte = turn.region.as_ptr(buffer)?.wrapping_add(512);
        unsafe { *byte = (*byte).wrapping_add(1) };
        Ok(())
    });
    let reference = sequential::run(&model, 1, 100 * TICKS as u64).unwrap();
    let run = |tracker| {
        optimistic::run(&model, settings(tracker, 1, 100))
            .unwrap()
            .0
    };
    assert_eq!(run(Tracker::Compare), reference);
    assert_ne!(run(Tracker::Marked), reference);
}

#[test]
fn one_threads_failure_ends_them_all() {
    let model = Faulty(|turn, _| (turn.object != 5).then_some(()).ok_or(Error::OutOfMemory));
    let error = optimistic::run(&model, settings(Tracker::Full, 1, 100)).unwrap_err();
    assert!(error.to_string().contains("no memory"), "{error}");
}
