//! Runs the counters that a method wants, for as long as the subject lasts.

use std::fs::File;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use procfs::process::Process;
use wary_core::kernel::System;
use wary_pmu::energy::{Energy, Joules, Missing};
use wary_pmu::meter::{self, Subject};

use crate::host::child::spawn;
use crate::host::stop::Stop;
use crate::observe::running::Running;

/// The counts are looked at again after this part of the time so far, within these milliseconds.
const PART: u32 = 4;
const LOOKS: [u128; 2] = [10, 250];

/// What to count, and what to make of it.
pub trait Method: Send {
    type Meters: Send;
    type Found;

    fn open(&self, subject: Subject) -> Result<Self::Meters, meter::Error>;
    /// Takes what has been counted since the last look.
    fn look(&mut self, meters: &mut Self::Meters, goes_on: bool) -> Result<()>;
    fn found(self) -> Result<Self::Found>;
}

pub struct Measure<M>(pub M);

pub struct Measured<T> {
    pub found: T,
    pub seconds: f64,
    pub joules: Result<Joules, Missing>,
}

impl<M: Method> Measure<M> {
    /// `wait` takes the most milliseconds, and says whether the subject goes on.
    fn follow(
        mut self,
        mut meters: M::Meters,
        mut energy: Result<Energy, Missing>,
        start: Instant,
        mut wait: impl FnMut(u16) -> Result<bool>,
    ) -> Result<Measured<M::Found>> {
        loop {
            let goes_on = wait(
                (start.elapsed() / PART)
                    .as_millis()
                    .clamp(LOOKS[0], LOOKS[1]) as u16,
            )?;
            self.0.look(&mut meters, goes_on)?;
            if !goes_on {
                break;
            }
        }
        let seconds = start.elapsed().as_secs_f64();
        let joules = match &mut energy {
            Ok(energy) => Ok(energy.read()?),
            Err(missing) => Err(*missing),
        };
        Ok(Measured {
            found: self.0.found()?,
            seconds,
            joules,
        })
    }

    pub fn command(self, mut command: Command) -> Result<(Measured<M::Found>, ExitStatus)> {
        // Signals are for the command, and the result must still follow.
        let stop = Stop::on_signals()?;
        let (energy, start) = (Energy::open(), Instant::now());
        let ((started, start_news), (ending, end_news)) = (mpsc::channel(), mpsc::channel::<()>());
        thread::scope(|scope| {
            // A thread of its own starts the command, so that this one's work is not counted.
            let parent = scope.spawn(move || {
                let _ending = ending;
                let meters = self.0.open(Subject::Started)?;
                let mut child = spawn(&mut command)?;
                let _ = started.send((self, meters, Pid::from_raw(child.id() as i32)));
                anyhow::Ok(child.wait()?)
            });
            let wait = |most: u16, child: Pid| {
                let news = end_news.recv_timeout(Duration::from_millis(most.into()));
                let goes_on = news == Err(RecvTimeoutError::Timeout);
                if goes_on && let Some(signal) = stop.take_sent()? {
                    let _ = kill(child, signal);
                }
                Ok(goes_on)
            };
            let measured = start_news.recv().map(|(measure, meters, child)| {
                measure.follow(meters, energy, start, |most| wait(most, child))
            });
            let status = parent
                .join()
                .map_err(|_| anyhow!("the command's thread panicked"))??;
            Ok((measured??, status))
        })
    }

    pub fn running(
        self,
        system: &System,
        running: &Running,
        duration: Option<Duration>,
    ) -> Result<Measured<M::Found>> {
        let stop = Stop::on_signals()?;
        let meters = match running {
            Running::Cgroup(cgroup) => {
                let folder = File::open(cgroup.folder())?;
                match meter::follows_cgroup(&folder) {
                    true => self.0.open(Subject::Cgroup(&folder))?,
                    false => self.0.open(Subject::Threads(&meter::threads_of_cgroup(
                        &cgroup.folder(),
                    )))?,
                }
            }
            Running::Process(_) => {
                let processes = running.members(system)?.unwrap_or_default().into_iter();
                let threads = processes.flat_map(|pid| Process::new(pid as i32)?.tasks());
                self.0.open(Subject::Threads(&Vec::from_iter(
                    threads.flatten().flatten().map(|it| it.tid),
                )))?
            }
        };
        let (energy, start) = (Energy::open(), Instant::now());
        self.follow(meters, energy, start, |milliseconds| {
            let left = || {
                duration
                    .unwrap_or(Duration::MAX)
                    .saturating_sub(start.elapsed())
                    .as_millis()
            };
            let goes_on = stop.pause(left().min(milliseconds.into()) as u16)? && left() > 0;
            Ok(goes_on && running.members(system)?.is_some_and(|it| !it.is_empty()))
        })
    }
}
