//! Streams, and the order that the legacy default stream imposes.

pub mod callbacks;
pub mod captures;
pub mod events;
pub mod threads;
pub mod waits;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use truewarp_vgpu::system::System;

use self::captures::Capturing;
use crate::handles::{Handle, Object, Table};
use crate::runtime::devices::contexts::Contexts;
use crate::runtime::work::Channel;
use crate::status::Result;

pub const LEGACY: Handle = Handle(1);
pub const PER_THREAD: Handle = Handle(2);
pub const NON_BLOCKING: u32 = 1;
/// Clocks take the square of this in memory. Further streams share channels, as they share a card's queues.
const MAX_CHANNELS: usize = 1024;

pub struct Stream {
    pub channel: Channel,
    pub flags: u32,
    pub priority: i32,
    pub context: Handle,
    /// Whether it is a context's legacy stream, or a thread's own.
    pub is_default: bool,
    pub capturing: Option<Capturing>,
    /// How many queries in a row have been told that it is not ready.
    pub refusals: u8,
    /// Hints, which are only kept.
    pub attributes: BTreeMap<u32, [u8; 64]>,
}

impl Object for Stream {
    const NOUN: &str = "stream";
}

#[derive(Default)]
pub struct Streams {
    table: Table<Stream>,
    /// For each context, the channels of blocking streams that have had work since its legacy stream last did.
    ahead_of_legacy: BTreeMap<Handle, BTreeSet<usize>>,
    /// The context that last gave each channel work.
    users: BTreeMap<usize, Handle>,
    /// Channels are reused, since each adds a number to every clock.
    retired: VecDeque<Channel>,
    channels: VecDeque<Channel>,
}

impl Stream {
    fn new(channel: Channel, context: Handle) -> Self {
        Self {
            channel,
            flags: 0,
            priority: 0,
            context,
            is_default: false,
            capturing: None,
            refusals: 0,
            attributes: BTreeMap::new(),
        }
    }

    pub fn is_blocking(&self) -> bool {
        self.flags & NON_BLOCKING == 0
    }
}

impl Streams {
    pub fn create(&mut self, gpu: &mut System, context: Handle, flags: u32, priority: i32) -> Handle {
        let channel = self.take_channel(gpu);
        self.table.add(Stream { flags, priority, ..Stream::new(channel, context) })
    }

    /// The stream that is known, unless there is none or a reset has destroyed it.
    pub fn default_stream(&mut self, gpu: &mut System, known: Handle, context: Handle) -> Handle {
        if self.table.0.contains_key(&known) {
            return known;
        }
        let channel = self.take_channel(gpu);
        self.table.add(Stream { is_default: true, ..Stream::new(channel, context) })
    }

    pub fn get(&mut self, stream: Handle) -> Result<&mut Stream> {
        self.table.get(stream)
    }

    /// Oldest first.
    pub fn select(&self, is_wanted: impl Fn(&Stream) -> bool) -> Vec<Handle> {
        self.table.0.iter().filter(|(_, stream)| is_wanted(stream)).map(|(&handle, _)| handle).collect()
    }

    /// Returns its part in a capture, if it has one.
    pub fn remove(&mut self, stream: Handle) -> Result<Option<Capturing>> {
        let Stream { channel, capturing, .. } = self.table.remove(stream)?;
        self.retire_channel(channel);
        Ok(capturing)
    }

    /// For a context whose streams have been destroyed.
    pub fn forget_context(&mut self, context: Handle) {
        self.ahead_of_legacy.remove(&context);
        self.users.retain(|_, user| *user != context);
    }

    /// A channel that is ordered after nothing but what the host has waited for, while there is one.
    pub fn take_channel(&mut self, gpu: &mut System) -> Channel {
        let is_idle =
            |&channel: &Channel| !gpu.is_busy(channel) && gpu.has_waited_for(&gpu.position(channel));
        // The oldest are the likeliest.
        let idle = self.retired.iter().take(16).position(is_idle);
        let Self { retired, channels, ahead_of_legacy, .. } = self;
        if let Some(channel) = idle.and_then(|index| retired.remove(index)) {
            ahead_of_legacy.values_mut().for_each(|channels| _ = channels.remove(&channel.0));
            return channel;
        }
        if channels.len() < MAX_CHANNELS {
            return *channels.push_back_mut(gpu.create_stream());
        }
        channels.rotate_left(1);
        retired.pop_front().unwrap_or(channels[0])
    }

    pub fn retire_channel(&mut self, channel: Channel) {
        self.retired.push_back(channel);
    }

    /// The context whose legacy stream a resolved stream is, if it is one.
    pub fn legacy_owner(&self, contexts: &Contexts, stream: Handle) -> Option<Handle> {
        let context = self.table.0.get(&stream)?.context;
        (contexts.find(context)?.legacy == stream).then_some(context)
    }

    /// Orders a stream's next work with that of `legacy`, its context's legacy stream, and returns its channel.
    pub fn prepare(&mut self, gpu: &mut System, stream: Handle, legacy: Handle) -> Result<Channel> {
        let found = self.table.get(stream)?;
        let (channel, is_blocking, context) = (found.channel, found.is_blocking(), found.context);
        let legacy_channel = self.table.get(legacy)?.channel;
        self.users.insert(channel.0, context);
        let ahead = self.ahead_of_legacy.entry(context).or_default();
        if stream == legacy {
            for earlier in std::mem::take(ahead) {
                order(gpu, Channel(earlier), channel);
            }
        } else if is_blocking && ahead.insert(channel.0) {
            order(gpu, legacy_channel, channel);
        }
        Ok(channel)
    }

    /// Whether no other context has given any channel work.
    pub fn is_only_user(&self, context: Handle) -> bool {
        self.users.values().all(|&user| user == context)
    }

    /// The channels that a context last gave work, those of destroyed streams included.
    pub fn channels_of(&self, context: Handle) -> Vec<Channel> {
        self.users.iter().filter(|&(_, &user)| user == context).map(|(&number, _)| Channel(number)).collect()
    }

    /// The streams that are capturing, each with its part in the capture.
    pub fn capturing(&self) -> impl Iterator<Item = (&Stream, &Capturing)> {
        self.table.0.values().filter_map(|stream| Some((stream, stream.capturing.as_ref()?)))
    }

    /// Takes every stream out of a capture.
    pub fn stop_capturing(&mut self, capture: Handle) {
        for stream in self.table.0.values_mut() {
            stream.capturing.take_if(|it| it.capture == capture);
        }
    }
}

/// Makes a channel's next work wait for all that another has had so far.
pub fn order(gpu: &mut System, earlier: Channel, later: Channel) {
    let signal = gpu.signal(earlier);
    gpu.await_signal(later, &signal, false);
}
