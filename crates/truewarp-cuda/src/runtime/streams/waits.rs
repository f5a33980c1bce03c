//! Which of the host's threads wait for work, and whether any thread can end a stall.
//!
//! In a stall, work waits while nothing runs. It is a deadlock if no thread of the host can end the wait. A thread
//! cannot if it is in one of CUDA's waits, keeps querying, is blocked on another thread, spins, or sleeps on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use truewarp_vgpu::system::{Origin, System};

use super::callbacks::Callbacks;
use super::threads;
use crate::host::tasks::{self, Activity, Task};

/// How often the other threads are looked at.
const INTERVAL: Duration = Duration::from_millis(100);
/// A thread that spins or queries may be about to give up, so it counts only after this long.
const SPIN_TIME: Duration = Duration::from_secs(3);
const MANY_QUERIES: u32 = 100;
/// One that sleeps, as many libraries' threads do, counts after this long while another is in a wait. It gets longer if it
/// could end the wait with no call, by setting a flag.
const SLEEP_TIME: Duration = Duration::from_secs(3);
const SLEEP_TIME_FOR_FLAGS: Duration = Duration::from_secs(10);
/// How long paused work waits for threads of which none of that can be said.
pub const LONGEST_STALL: Duration = Duration::from_secs(30);

struct Stall {
    since: Instant,
    looked: Instant,
    /// What the threads were doing then.
    seen: Vec<(Task, Activity)>,
}

/// Why a stall must be ended.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// With whether any thread is in a call that can tell it so.
    Deadlock { has_waiters: bool },
    /// It has lasted longer than [`LONGEST_STALL`].
    TimedOut,
}

#[derive(Default)]
pub struct Waits {
    /// The threads that are in a wait, each with the count of changes when it last found that it must go on.
    waiters: BTreeMap<Task, (Origin, u64)>,
    /// The threads that keep asking about work that has not run, each with its first query and their count.
    pollers: BTreeMap<Task, (Origin, u32)>,
    changes: u64,
    stall: Option<Stall>,
    /// Absent while no work is left between calls, and nothing until the thread has started.
    pub background: Option<Option<Task>>,
    /// When a call last returned, or work last answered a flag that the host had set.
    last_return: Option<Instant>,
    /// How long waits have held back for the host's other threads, in all.
    pub lingered: Duration,
    /// The number of the thread that last ran work.
    runner: u64,
}

impl Waits {
    pub fn note_change(&mut self) {
        (self.changes, self.stall) = (self.changes + 1, None);
        self.pollers.clear();
    }

    /// While one thread runs work, another can read a flag that the work sets before its page is watched.
    pub fn note_runner(&mut self, gpu: &mut System) {
        if std::mem::replace(&mut self.runner, threads::number()) != threads::number() {
            gpu.assume_flags_read();
        }
    }

    /// Call this as a call returns, or when work has answered the host's flag.
    pub fn note_return(&mut self) {
        self.last_return = Some(Instant::now());
    }

    /// How long the host has left the card alone.
    pub fn absence(&self) -> Duration {
        self.last_return.map_or(Duration::MAX, |time| time.elapsed())
    }

    /// The thread has looked since the last change, and must go on waiting.
    pub fn note_waiting(&mut self, thread: Task, origin: Origin) {
        self.waiters.insert(thread, (origin, self.changes));
    }

    pub fn stop_waiting(&mut self, thread: Task) {
        self.waiters.remove(&thread);
    }

    /// The calling thread has asked about work that has not run.
    pub fn note_poll(&mut self, origin: Origin) {
        self.pollers.entry(Task::current()).or_insert((origin, 0)).1 += 1;
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    pub fn has_pollers(&self) -> bool {
        !self.pollers.is_empty()
    }

    /// The calls in which threads wait, and then those with which they poll.
    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        self.waiters.values().map(|it| it.0).chain(self.pollers.values().map(|it| it.0))
    }

    /// Call this when no work can run. Gives nothing while the stall may still end by itself.
    pub fn judge_stall(&mut self, gpu: &System, callbacks: &Callbacks) -> Option<Verdict> {
        let now = Instant::now();
        let is_due = self.stall.as_ref().is_none_or(|stall| now >= stall.looked + INTERVAL);
        let all_have_looked = self.waiters.values().all(|&(_, changes)| changes == self.changes);
        if !is_due || !all_have_looked || callbacks.queuer().is_some() {
            return None;
        }
        let Stall { since, seen: before, .. } =
            self.stall.take().unwrap_or(Stall { since: now, looked: now, seen: Vec::new() });
        let age = now - since;
        let is_polling =
            |task: &Task| age > SPIN_TIME && self.pollers.get(task).is_some_and(|it| it.1 >= MANY_QUERIES);
        let is_waiting = |task: &Task| self.waiters.contains_key(task) || is_polling(task);
        let (waiting, others): (Vec<_>, Vec<_>) =
            tasks::all().filter(|&it| self.background != Some(Some(it))).partition(is_waiting);
        let seen: Vec<_> = others.into_iter().map(|task| (task, task.activity())).collect();
        // A callback may take any time, and only a thread that sleeps on can be told from one that is slow.
        let may_assume = !waiting.is_empty() && !callbacks.any_running();
        let sleep_time = if gpu.awaits_host() { SLEEP_TIME_FOR_FLAGS } else { SLEEP_TIME };
        let is_stuck = |now: &(Task, Activity)| match now.1 {
            Activity::Blocked(_) => before.contains(now),
            Activity::Sleeping => may_assume && age > sleep_time,
            Activity::Running => age > SPIN_TIME,
        };
        let spins = |&(task, activity): &(Task, Activity)| activity != Activity::Running || task.spins();
        let is_deadlock = seen.iter().all(is_stuck) && seen.iter().all(spins);
        self.stall = Some(Stall { since, looked: Instant::now(), seen });
        if is_deadlock {
            Some(Verdict::Deadlock { has_waiters: !waiting.is_empty() })
        } else {
            (age > LONGEST_STALL && gpu.has_paused_work()).then_some(Verdict::TimedOut)
        }
    }
}
