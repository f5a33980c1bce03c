/// Bad data that work met while it ran. The CPU reports it at once.
///
/// On a GPU it belongs to the call's results and to all that is made from them. Each read of those fails, until
/// they are overwritten. `OutputTooShort` and `TableFull` leave right items behind: they belong to the call's count,
/// and fail a read of the items only if nothing has reported them yet.
///
/// A fault fails reads on any thread, and tracking it makes no call wait. To read the items as they are, call
/// [`forget_faults`](crate::Slice::forget_faults). Each launch of a captured graph replaces the faults of the
/// one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An index of a `gather` or a scatter is negative or past the end.
    #[error("a `gather` or a scatter was given an index out of range, at position {position} of its indices")]
    IndexOutOfRange {
        /// Where in the indices it stands. If several are bad, this is one of them.
        position: u64,
    },
    /// An operator indexed a slice that it captures past its end.
    #[error("an operator read a captured slice at the index {index}, which is out of range")]
    ReadOutOfRange {
        /// That index, or an end of that range. If several are bad, this is one of them. One of 2^56 or more, as a
        /// negative number becomes, shows as `u64::MAX`.
        index: u64,
    },
    /// More items were selected than the output holds. It holds the first of them.
    #[error("the output is too short for the {needed} items that were selected")]
    OutputTooShort {
        /// The length that would have sufficed.
        needed: u64,
    },
    /// A batch does not fit a hash table that may not grow. The table is as it was before the batch.
    #[error("the hash table is full, and may not grow: this insert needs a capacity of {needed}")]
    TableFull {
        /// The capacity that would have sufficed. From a kernel of your own, it is only a lower bound.
        needed: u64,
    },
    /// An offset of [`Segments`](crate::Segments) is negative, below the one before it, or past the end.
    #[error("offset {position} of the segments is negative, below the one before it, or past the items' end")]
    BadOffset {
        /// Where in the offsets it stands. If several are bad, this is one of them.
        position: u64,
    },
    /// An edge of [`Bins`](crate::Bins) is a NaN or below the one before it, or even bins are too narrow for their type.
    #[error(
        "bin edge {position} is a NaN or below the one before it, or even bins are too narrow to have distinct edges"
    )]
    UnsortedEdges {
        /// Where in the edges it stands. If several are bad, this is one of them.
        position: u64,
    },
    /// A run to decode or expand has a negative length, or a range to copy does not lie within its two arrays.
    #[error("run or range {position} has a negative length, or does not lie within its arrays")]
    BadRange {
        /// Where in the runs or ranges it stands. If several are bad, this is one of them.
        position: u64,
    },
    /// A filter kept no item to take the `min` or `max` of.
    #[error("`min` and `max` need at least one item, and the filter kept none")]
    NothingKept,
    /// A block gave up waiting for an earlier one.
    #[error("a kernel gave up waiting for one of its earlier blocks; an operator may be taking too long")]
    Stalled,
    /// The input of a decoder ends too soon.
    #[error("the input is truncated: it should have {needed} items")]
    Truncated {
        /// The length that the input itself calls for.
        needed: u64,
    },
    /// The input of a decoder contradicts itself.
    #[error("the input is damaged, or has another type or shape: its part {part} does not decode")]
    Damaged {
        /// Which part, as that decoder counts them. If several are bad, this is one of them.
        part: u64,
    },
    /// A kernel of your own met bad data.
    #[error("a custom kernel met bad data, and reported the number {number}")]
    Custom {
        /// What that kernel chose to say, such as a position. If it raised several, this is one of them.
        number: u64,
    },
}
