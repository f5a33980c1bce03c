//! Runs a child as if it stood in our place: signals reach it, and it does not outlive us.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, SignalsInfo};
use truewarp_protocol::POLL_INTERVAL;

/// Catches the signals that would end this process, so that it lives to report.
pub struct Supervisor {
    /// Each signal, and whether a process sent it.
    signals: Receiver<(c_int, bool)>,
    listener: Handle,
    /// The latest request to stop.
    pub interruption: Option<c_int>,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        // A signal ignored by `nohup` or a background shell must stay ignored in the child.
        let caught = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal));
        let mut source = SignalsInfo::<WithRawSiginfo>::new(caught.chain([SIGCHLD]))?;
        let (listener, (sender, signals)) = (source.handle(), channel());
        std::thread::spawn(move || {
            source.forever().try_for_each(|info| sender.send((info.si_signo, info.si_code <= 0)))
        });
        Ok(Self { signals, listener, interruption: None })
    }

    /// Runs `command` to its end, calling `poll` every few milliseconds.
    pub fn run(&mut self, command: &mut Command, mut poll: impl FnMut() -> Result<()>) -> Result<ExitStatus> {
        // SAFETY: `prctl` is a bare system call, which is allowed between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                Ok(())
            })
        };
        let mut child =
            command.spawn().with_context(|| format!("cannot run `{}`", command.get_program().display()))?;
        loop {
            if let Some(signal) = self.pause() {
                // SAFETY: the call takes no pointers. The child is not yet reaped, so the id is still its own.
                unsafe { libc::kill(child.id() as libc::pid_t, signal) };
            }
            if let Some(status) = child.try_wait()? {
                // Ctrl-C may end the child before our own copy of it, and SIGCHLD, have come through.
                if status.signal().is_some() {
                    for _ in 0..2 {
                        self.pause();
                    }
                }
                return Ok(status);
            }
            poll()?;
        }
    }

    /// Waits briefly, and returns a signal that the child has yet to get. The terminal sends its
    /// own, such as Ctrl-C, to the whole process group.
    pub fn pause(&mut self) -> Option<c_int> {
        let received = self.signals.recv_timeout(POLL_INTERVAL).ok();
        let (signal, from_process) = received.filter(|&(signal, _)| signal != SIGCHLD)?;
        self.interruption = Some(signal);
        from_process.then_some(signal)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.listener.close();
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old) == 0 && old.sa_sigaction == libc::SIG_IGN
    }
}

/// The status as a shell gives it.
pub fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}

/// Whether the process still runs. One that ended but was never reaped has no executable.
pub fn is_running(process: u32) -> bool {
    std::fs::read_link(format!("/proc/{process}/exe")).is_ok()
}

/// How many processes of this machine the kernel has killed for lack of memory.
pub fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}
