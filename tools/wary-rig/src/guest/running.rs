//! A guest that has been started.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use wary_steps::COMPLAINT;

use super::answers::ending;
use super::transcript::{GRACE, Transcript};
use crate::cache::{Cache, Scratch};
use crate::error::fail;
use crate::guest::monitor::Monitor;
use crate::guest::qemu::{self, CONSOLE};
use crate::process::Job;
use crate::{Boot, Error, Outcome, Result, files};

const PANIC: &str = "Kernel panic - not syncing: ";
const UNPACKING: &str = "Initramfs unpacking failed: ";
/// What the console may say of a failure, the deepest cause first, and how to begin telling it.
const CAUSES: [(&str, &str); 3] = [
    (UNPACKING, "the guest's files do not fit in its memory"),
    (PANIC, "the guest's kernel panicked"),
    (COMPLAINT, "the guest cannot answer"),
];
const QEMU_LOG: &str = "qemu";
/// Where no deadline is given, a guest that has not booted by now is taken to be hung.
const BOOT_LIMIT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(5);

/// Dropping it ends the guest.
pub struct Running {
    qemu: Job,
    scratch: Scratch,
    monitor: Monitor,
    input: Option<Input>,
    /// Were QEMU to see the input's socket close, it would drop what is still in it.
    connected: UnixStream,
    /// Without a command, a byte of input asks init to stop.
    can_stop: bool,
    stdout: Output,
    stderr: Output,
    transcript: Transcript,
    started: Instant,
    deadline: Option<Duration>,
    /// Where the console is kept if the guest fails.
    log: PathBuf,
}

/// The command's standard input, which ends when this is dropped.
pub struct Input(UnixStream);

impl Write for Input {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let frame = &bytes[..bytes.len().min(u16::MAX.into())];
        if !frame.is_empty() {
            self.0.write_all(&(frame.len() as u32).to_le_bytes())?;
            self.0.write_all(frame)?;
        }
        Ok(frame.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        let _ = self.0.write_all(&0_u32.to_le_bytes());
    }
}

/// A file that QEMU is writing, and the part that has been read but not taken.
struct Output {
    file: File,
    pending: Vec<u8>,
}

impl Running {
    pub(crate) fn start(
        cache: &Cache,
        scratch: Scratch,
        mut command: Command,
        boot: &Boot,
    ) -> Result<Self> {
        let output = |name| -> Result<Output> {
            let file = File::create_new(scratch.path().join(name))?;
            Ok(Output {
                file,
                pending: Vec::new(),
            })
        };
        let [stdout, stderr, status] = qemu::OUTPUT_PORTS.map(output);
        let (input, guests_input) = UnixStream::pair()?;
        let (monitor, qemus_monitor) = UnixStream::pair()?;
        qemu::connect(&mut command, &guests_input, &qemus_monitor);
        let log = File::create(scratch.path().join(QEMU_LOG))?;
        command
            .current_dir(scratch.path())
            .stdout(log.try_clone()?)
            .stderr(log);
        let name = scratch.path().file_name().unwrap_or_default();
        Ok(Self {
            qemu: Job::spawn(&mut command)?,
            monitor: Monitor::new(monitor)?,
            input: (boot.stdin.is_none() && boot.command.is_some())
                .then(|| input.try_clone().map(Input))
                .transpose()?,
            connected: input,
            can_stop: boot.command.is_none(),
            stdout: stdout?,
            stderr: stderr?,
            transcript: Transcript::new(status?.file, boot),
            started: Instant::now(),
            deadline: boot.deadline,
            log: cache.log(&format!("console-{}", name.display())),
            scratch,
        })
    }

    /// The next line of the command's output, without its newline.
    pub fn read_line(&mut self) -> Result<String> {
        loop {
            let ended = self.poll()?;
            if let Some(end) = self.stdout.pending.iter().position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.stdout.pending.drain(..=end).collect();
                return Ok(String::from_utf8_lossy(&line[..end]).into_owned());
            }
            if ended {
                let rest = self.outcome()?.text()?;
                fail!(
                    Guest,
                    "the guest's command ended before the next line, after {rest:?}"
                );
            }
            sleep(POLL);
        }
    }

    pub fn send_line(&mut self, line: &str) -> Result<()> {
        let Some(input) = &mut self.input else {
            fail!(Input, "this boot is not interactive");
        };
        Ok(input.write_all(format!("{line}\n").as_bytes())?)
    }

    pub(crate) fn take_input(&mut self) -> Option<Input> {
        self.input.take()
    }

    /// Runs a command of QEMU's human monitor, such as `info registers -a`.
    pub fn monitor(&mut self, command: &str) -> Result<String> {
        self.monitor_on(0, command)
    }

    /// The same, for a command that looks at one CPU, such as `gva2gpa`.
    pub fn monitor_on(&mut self, cpu: u32, command: &str) -> Result<String> {
        let reply = self.monitor.run(cpu, command);
        reply.map_err(|error| error.context(format!("QEMU's monitor failed on `{command}`")))
    }

    /// The kernel's console so far.
    pub fn console(&self) -> String {
        self.text_of(CONSOLE)
    }

    /// Tells the guest again that its outputs are open. Some kernels miss that when they resume
    /// from suspend, and then block every write. Any other guest may lose what it writes meanwhile.
    pub fn reopen_outputs(&mut self) -> Result<()> {
        for name in qemu::OUTPUT_PORTS {
            for backend in ["null".into(), format!("file,path={name},append=on")] {
                let refusal = self.monitor(&format!("chardev-change {name} {backend}"))?;
                if !refusal.trim().is_empty() {
                    fail!(Guest, "QEMU cannot reopen {name}: {refusal}");
                }
            }
        }
        Ok(())
    }

    /// Ends the command's input and waits for its end. A panic, a timeout and
    /// a guest that ends in silence are errors.
    pub fn wait(mut self) -> Result<Outcome> {
        self.input = None;
        while !self.poll()? {
            sleep(POLL);
        }
        self.outcome()
    }

    /// Like [`Self::wait`], but passes the output on as it comes.
    pub fn stream(mut self, stdout: &mut dyn Write, stderr: &mut dyn Write) -> Result<Outcome> {
        self.input = None;
        loop {
            let ended = self.poll();
            stdout.write_all(&std::mem::take(&mut self.stdout.pending))?;
            stdout.flush()?;
            stderr.write_all(&std::mem::take(&mut self.stderr.pending))?;
            if ended? {
                return self.outcome();
            }
            sleep(POLL);
        }
    }

    /// Reads what the guest has written, and tells whether that is all.
    fn poll(&mut self) -> Result<bool> {
        let ended = self.qemu.status()?.is_some();
        for output in [&mut self.stdout, &mut self.stderr] {
            output.file.read_to_end(&mut output.pending)?;
        }
        self.transcript.read()?;
        match limit(self.deadline, self.transcript.booted) {
            Some(limit) if !ended && self.started.elapsed() > limit => Err(self.time_out(limit)?),
            _ => Ok(ended),
        }
    }

    fn time_out(&mut self, limit: Duration) -> Result<Error> {
        if self.can_stop && self.transcript.booted && self.connected.write_all(&[0]).is_ok() {
            let asked = Instant::now();
            while self.qemu.status()?.is_none() && asked.elapsed() < GRACE {
                sleep(POLL);
            }
        }
        Ok(self.failure(|transcript| transcript.timed_out(limit)))
    }

    fn outcome(&mut self) -> Result<Outcome> {
        let console = self.text_of(CONSOLE);
        let sound = !console.contains(PANIC) && !console.contains(UNPACKING);
        match self.transcript.status {
            Some(status) if sound => Ok(Outcome {
                status,
                stdout: self.stdout.pending.clone(),
                stderr: self.stderr.pending.clone(),
                console,
                answers: std::mem::take(&mut self.transcript.answers),
            }),
            _ => Err(self.failure(|transcript| transcript.unfinished())),
        }
    }

    fn failure(&mut self, what: impl FnOnce(&mut Transcript) -> String) -> Error {
        let console = self.text_of(CONSOLE);
        let cause = CAUSES.iter().find_map(|(sign, meaning)| {
            let (_, reason) = console.lines().find_map(|line| line.split_once(sign))?;
            Some(format!("{meaning}: {reason}"))
        });
        let mut message =
            cause.unwrap_or_else(|| format!("the guest {}", what(&mut self.transcript)));
        let mut heading = "the console".to_owned();
        if files::write_atomic(&self.log, &console).is_ok() {
            heading += &format!(", kept in {}", self.log.display());
        }
        for (heading, text) in [
            ("QEMU", self.text_of(QEMU_LOG).as_str()),
            ("stdout", &String::from_utf8_lossy(&self.stdout.pending)),
            ("stderr", &String::from_utf8_lossy(&self.stderr.pending)),
            (&heading, &console),
        ] {
            if !text.is_empty() {
                message += &format!("\n-- {heading}:\n{}", ending(text));
            }
        }
        Error::Guest(message)
    }

    fn text_of(&self, name: &str) -> String {
        let bytes = std::fs::read(self.scratch.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\r', "")
    }
}

fn limit(deadline: Option<Duration>, booted: bool) -> Option<Duration> {
    deadline.or((!booted).then_some(BOOT_LIMIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_deadline_holds_for_booting_too() {
        for seconds in [1, 3600] {
            let deadline = Some(Duration::from_secs(seconds));
            assert_eq!([false, true].map(|it| limit(deadline, it)), [deadline; 2]);
        }
        assert_eq!(limit(None, false), Some(Duration::from_secs(300)));
        assert_eq!(limit(None, true), None);
    }
}
