//! One pass of the sort: each block ranks its tile by one digit, learns from earlier tiles where each
//! digit's items go, and writes them there in runs.

use super::gpu::{Onesweep, Rows};
use super::histogram::digit;
use super::plan;
use crate::Element;
use crate::erased::AnyReader;
use crate::fault::{self, Code};
use crate::kernel::erased::Erased;
use crate::kernel::{
    Dev, DevicePtr, DigitRanks, LookBack, Ordering, Ptr, Scope, Tile, Val, block, device, instructions_in,
    select, shared, thread,
};
use crate::tuning::Tuning;

/// A tile's state for one digit is a count under two bits that say what it counts.
const COUNT: u32 = (1 << 30) - 1;
const OF_TILE: u32 = 1 << 30;
const SO_FAR: u32 = 2 << 30;

/// A digit of up to this many instructions is computed right behind the loads, which is 5% faster. That takes
/// a copy for full tiles and one for the last, so with a longer digit the tile would have to shrink.
const MAX_SHORT_DIGIT: usize = 14;

pub const MAX_PORTION_ITEMS: usize = COUNT as usize;

/// The tiles of one launch.
#[derive(Clone, Copy, Element)]
pub struct Portion {
    pub first_tile: u64,
    pub shift: u32,
    /// For each digit, where in the first row its first item goes.
    pub tables: DevicePtr<u64>,
    /// The same for a row that an earlier portion began, and for one that the next will go on with.
    pub carried: DevicePtr<u64>,
    pub next_carried: DevicePtr<u64>,
    pub states: DevicePtr<u32>,
    /// The pass's word of the plan.
    pub step: DevicePtr<u32>,
    /// Whether this portion's number is odd, and whether the number of portions is.
    pub is_odd: bool,
    pub are_odd: bool,
}

#[device]
pub fn move_tile(
    tuning: Tuning,
    job: Onesweep,
    (reader, rows): (AnyReader, Dev<Rows>),
    output: Erased,
    (portion, step): (Dev<Portion>, Val<u32>),
    radix: &dyn Fn(Erased) -> Erased,
) {
    let (bytes, layout) = (job.radix.output_size().bytes, job.output.item());
    // Every launch that runs leaves all states as `SO_FAR`, and every other one inverts that bit. To the next
    // they then look unwritten, with no clearing in between.
    let parity = select(portion.is_odd ^ (portion.are_odd & (step & plan::AFTER_ODD != 0)), SO_FAR, 0);
    let own_state = portion.states.at(block::index() * DigitRanks::DIGITS + thread::index());
    let publish = |state: Val<u32>| own_state.store_atomic(state ^ parity, Ordering::Relaxed, Scope::Device);
    let digit_of = |item| digit(radix(item), bytes, portion.shift);

    let number = portion.first_tile + block::index() as u64;
    if number < rows.count * rows.tiles {
        let (row, number) = job.locate(number, rows);
        let tile = Tile::new(tuning.tile, number, rows.len);
        let (items, digits) =
            load_with_digits(reader.skipping(row * rows.len), &tile, rows.is_aligned, &digit_of);
        // The two ways to unpack differ only in spelling, or the compiler would keep every digit in a register.
        let digit_number = |item: usize| digits[item / 4].byte(item as u32 % 4);
        let digit_to_count = |item: usize| digits[item / 4].permute_bytes(0, 0x7770 | item as u32 % 4);
        let ranks = DigitRanks::new(&(0..items.len()).map(digit_to_count).collect::<Vec<_>>(), |count| {
            publish(count | OF_TILE)
        });

        let staged = layout.shared(tuning.tile.items());
        for (item, &value) in items.iter().enumerate() {
            staged.at(ranks.place(digit_number(item))).store(value);
        }

        // For each digit, what to add to a place in the tile to get the place in the output.
        let shifts = shared::<u64>(DigitRanks::DIGITS);
        if DigitRanks::has_digit() {
            let table = portion.tables.at(row * (bytes as u64 * u64::from(DigitRanks::DIGITS)));
            let first =
                select(number > block::index() as u64, portion.carried, table).at(thread::index()).load();
            let tiles = number.min(block::index() as u64) as u32;
            let earlier =
                count_in_earlier_tiles(own_state, tiles, parity, tuning.look_back_tiles(), rows.fault_word);
            publish((earlier + ranks.count()) | SO_FAR);
            let place = first + earlier as u64;
            shifts.at(thread::index()).store(place - ranks.start() as u64);
            if block::index() == block::count() - 1 {
                portion.next_carried.at(thread::index()).store(place + ranks.count() as u64);
            }
        }
        block::barrier();

        let own = job.output.advanced(output, row * rows.len + thread::index() as u64);
        for_each_staged(&tile, &|first| {
            let item = staged.at(thread::index() + first).load();
            job.output.write(own, shifts.at(digit_of(item)).load() + first as u64, item);
        });
    } else if DigitRanks::has_digit() {
        publish(Val::new(SO_FAR));
    }
}

/// Four digits to a register.
fn pack_bytes(digits: &[Val<u32>]) -> Vec<Val<u32>> {
    let pair = |digits: &[Val<u32>]| digits[0].permute_bytes(digits[digits.len() - 1], 0x0040);
    let pairs: Vec<_> = digits.chunks(2).map(pair).collect();
    pairs.chunks(2).map(|pairs| pairs[0].permute_bytes(pairs[pairs.len() - 1], 0x5410)).collect()
}

/// This thread's items and their packed digits. Padding takes the last digit, and so the last places.
#[device]
fn load_with_digits(
    reader: AnyReader,
    tile: &Tile,
    is_aligned: Val<bool>,
    digit_of: &dyn Fn(Erased) -> Val<u32>,
) -> (Vec<Erased>, Vec<Val<u32>>) {
    let digits = |tile: &Tile, items: &[Erased]| {
        let padded = |(item, &value)| select(tile.is_real(item), digit_of(value), DigitRanks::DIGITS - 1);
        pack_bytes(&(0..).zip(items).map(padded).collect::<Vec<_>>())
    };
    let sample = reader.item(tile.start());
    if instructions_in(|| _ = digit_of(sample)) <= MAX_SHORT_DIGIT {
        reader.read(tile, is_aligned, |tile, items| (items.clone(), digits(tile, &items)))
    } else {
        let items = reader.load(tile, is_aligned);
        let unpadded = digits(&tile.padded(), &items);
        let padded = |(first, &four): (u32, &Val<u32>)| {
            (0..4)
                .fold(four, |four, byte| select(tile.is_real(first + byte), four, four | 0xff << (8 * byte)))
        };
        let all_padded = || (0..).step_by(4).zip(&unpadded).map(padded).collect::<Vec<_>>();
        (items, if tile.is_full() { unpadded.clone() } else { all_padded() })
    }
}

/// Walks back over this thread's digit in up to `tiles` tiles, `batch` at a time, to the nearest count so far.
#[device]
fn count_in_earlier_tiles(
    own_state: Ptr<u32>,
    tiles: Val<u32>,
    parity: Val<u32>,
    batch: u32,
    fault_word: Ptr<u64>,
) -> Val<u32> {
    let first_state = own_state.at(-((tiles * DigitRanks::DIGITS) as i64));
    let mut earlier = 0u32;
    let mut tiles_left = tiles;
    let mut polls = 0u32;
    while tiles_left > 0 {
        let state_of = |back: u32| first_state.at((tiles_left.max(back) - back) * DigitRanks::DIGITS);
        let states: Vec<_> = (1..=batch)
            .map(|back| state_of(back).load_atomic(Ordering::Relaxed, Scope::Device) ^ parity)
            .collect();
        states.into_iter().fold(Val::new(true), |unbroken, state| {
            let usable = unbroken & (state >= OF_TILE) & (tiles_left > 0);
            if usable {
                earlier += state & COUNT;
                tiles_left = select(state >= SO_FAR, 0, tiles_left - 1);
            }
            usable
        });
        polls += 1;
        if polls == LookBack::MAX_POLLS {
            fault::raise(fault_word, Code::Stalled, 0);
            break;
        }
    }
    earlier
}

/// Gives neighbouring threads neighbouring staged items, which mostly go to neighbouring places. `visit_row` gets
/// the place in the tile of thread 0's.
#[device]
pub fn for_each_staged(tile: &Tile, visit_row: &dyn Fn(Val<u32>)) {
    if tile.is_full() {
        for row in 0..tile.shape().items_per_thread() {
            visit_row(Val::new(row * block::threads()));
        }
    } else {
        let mut first = 0u32;
        while thread::index() + first < tile.len() {
            visit_row(first);
            first += block::threads();
        }
    }
}
