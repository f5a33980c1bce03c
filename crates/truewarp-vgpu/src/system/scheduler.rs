//! Chooses what runs next, from the seed alone.
//!
//! Work runs as soon as it can, and a launch runs until it ends or polls in vain. A paused launch is woken when other
//! work has changed memory. One that would go on by itself runs again only when the client has nothing better to do.

use truewarp_driver::Stream;

use super::queues::{Head, QueueEntry};
use super::{Event, Origin, System};
use crate::exec::{SpinLimit, Status};
use crate::report::FIRST_CHILD_STREAM;

/// Two launches may wake each other for ever, so the client gets its turn after this many.
const WAKES: u32 = 256;

impl System {
    /// Runs work until there is something to tell. Gives nothing once all that is left is waiting.
    ///
    /// Call this until it gives nothing before queueing or doing other work, except what [`Event::Due`] asks for.
    pub fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.outbox.events.pop_front() {
                return Some(event);
            }
            match self.running {
                Some((id, spin_limit)) => {
                    self.run_slice(id, |system, grid| grid.step(&mut system.machine, spin_limit))
                }
                None => {
                    let id = self.choose()?;
                    self.advance(id);
                }
            }
        }
    }

    /// The newest child goes first, which keeps few of them alive.
    fn choose(&mut self) -> Option<usize> {
        let busy = &self.queues.busy;
        if let Some(child) = busy.range(FIRST_CHILD_STREAM..).rfind(|&&id| self.is_ready(id)) {
            return Some(*child);
        }
        let ready: Vec<_> =
            busy.range(..FIRST_CHILD_STREAM).copied().filter(|&id| self.is_ready(id)).collect();
        self.random.choice(ready)
    }

    fn is_ready(&self, id: usize) -> bool {
        let queue = self.queues.get(id);
        match &queue.head {
            Head::Free => {
                !matches!(queue.steps.front(), Some(QueueEntry::Await { signal, .. }) if signal.marker().is_none())
            }
            Head::Handed(_) => false,
            Head::Value(wait) => wait.seen != Some(self.changes),
            Head::Launch(live) if !live.grid.requests.children.is_empty() => true,
            Head::Launch(live) => match live.status {
                Status::Done(_) => live.outstanding == 0,
                Status::Preempted => live.seen.is_none() && self.wakes > 0,
                _ => live.seen != Some(self.changes) && self.wakes > 0,
            },
        }
    }

    fn advance(&mut self, id: usize) {
        let queue = self.queues.get_mut(id);
        match &mut queue.head {
            Head::Handed(_) => unreachable!("it is not ready"),
            Head::Value(_) => self.test_value(id),
            Head::Launch(live) => match live.grid.requests.children.pop_front() {
                Some(child) => self.with_launch(id, |system, live| system.start_child(id, live, child)),
                None if live.is_done() => self.end_launch(id),
                None => {
                    self.wakes -= 1;
                    self.resume(id, SpinLimit::Brief);
                }
            },
            Head::Free => match queue.steps.pop_front() {
                Some(QueueEntry::Set(signal)) => queue.set(&signal),
                Some(QueueEntry::Await { signal, is_early }) => {
                    queue.come_after(signal.marker().expect("it is ready"), is_early)
                }
                Some(QueueEntry::Work(payload, child)) => {
                    let (child, inherited) = child.unzip();
                    queue.head = Head::Handed(inherited.unwrap_or_default());
                    self.outbox.events.push_back(Event::Due { stream: Stream(id), payload, child });
                }
                None => match queue.parent {
                    Some(parent) => {
                        let ended = self.queues.remove(id).expect("it is live");
                        self.end_child(parent, &ended.clock);
                    }
                    None => _ = self.queues.busy.remove(&id),
                },
            },
        }
    }

    pub(crate) fn renew_wakes(&mut self) {
        self.wakes = WAKES;
    }

    fn paused(&self) -> impl Iterator<Item = (usize, &super::launches::Live)> {
        self.queues.busy.iter().filter_map(|&id| match &self.queues.get(id).head {
            Head::Launch(live) if !live.is_done() => Some((id, &**live)),
            _ => None,
        })
    }

    /// Wakes the work whose flags the host has changed. Returns whether there is any.
    pub fn look_at_host(&mut self) -> bool {
        self.renew_wakes();
        let mut has_changed = false;
        for id in self.queues.busy.clone() {
            has_changed |= match &mut self.queues.get_mut(id).head {
                Head::Launch(live) => live.look_at_host(&self.machine.memory),
                Head::Value(wait) => wait.look_at_host(&self.machine.memory),
                _ => false,
            };
        }
        has_changed
    }

    /// Whether a launch is paused, or a stream waits for a value.
    pub fn has_paused_work(&self) -> bool {
        self.paused().next().is_some()
            || self.queues.busy.iter().any(|&id| matches!(self.queues.get(id).head, Head::Value(_)))
    }

    /// Whether paused work polls the host's memory.
    pub fn awaits_host(&self) -> bool {
        let on_value =
            |&id: &usize| matches!(&self.queues.get(id).head, Head::Value(wait) if wait.is_on_host);
        self.paused().any(|(_, live)| live.polls_host()) || self.queues.busy.iter().any(on_value)
    }

    /// Resumes one paused launch that may get on by itself. If this returns false, only the client or the host can
    /// end the waits that are left.
    pub fn nudge(&mut self) -> bool {
        self.renew_wakes();
        let hopeful =
            self.paused().filter(|(_, live)| live.status != Status::Stuck || live.seen != Some(self.changes));
        let spin_limit = |seen| if seen == Some(self.changes) { SpinLimit::Long } else { SpinLimit::Brief };
        let hopeful: Vec<_> = hopeful.map(|(id, live)| (id, spin_limit(live.seen))).collect();
        self.random.choice(hopeful).inspect(|&(id, spin_limit)| self.resume(id, spin_limit)).is_some()
    }

    /// Ends every paused launch and every wait for a value, and returns the calls that queued the latter. With
    /// `is_deadlock`, each launch's events say where its threads wait.
    pub fn abandon_waits(&mut self, is_deadlock: bool) -> Vec<Origin> {
        for id in Vec::from_iter(self.paused().map(|(id, _)| id)) {
            // Its threads must seem to wait as they did when it paused.
            self.with_launch(id, |system, live| live.seen = Some(system.changes));
            self.resume(id, SpinLimit::Short);
            self.run_slice(id, |system, grid| grid.stop(&mut system.machine, is_deadlock));
        }
        let mut origins = Vec::new();
        for id in self.queues.busy.clone() {
            let head = &mut self.queues.get_mut(id).head;
            if let Head::Value(wait) = head {
                origins.push(wait.origin);
                *head = Head::Free;
            }
        }
        origins
    }
}
