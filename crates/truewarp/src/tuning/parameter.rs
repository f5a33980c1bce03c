//! What a setting chooses besides the shape of a tile.

use super::Tuning;

macro_rules! parameters {
    ($($(#[$doc:meta])* $name:ident, $getter:ident;)*) => {
        /// The one number of a setting that is particular to its kernel. All rows of a policy have the same kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Parameter {
            /// The kernel takes none.
            Absent,
            $($(#[$doc])* $name(u32),)*
        }

        impl Parameter {
            /// Its number, or 0 if it is absent.
            pub fn value(self) -> u32 {
                match self {
                    Parameter::Absent => 0,
                    $(Parameter::$name(value))|* => value,
                }
            }

            /// The same kind with another number.
            pub fn with(self, value: u32) -> Parameter {
                match self {
                    Parameter::Absent => self,
                    $(Parameter::$name(_) => Parameter::$name(value),)*
                }
            }
        }

        impl Tuning {
            $(
                $(#[$doc])*
                pub fn $getter(self) -> u32 {
                    match self.parameter {
                        Parameter::$name(value) => value,
                        other => unreachable!("the kernel reads {}, and its policy has {other:?}", stringify!($name)),
                    }
                }
            )*
        }
    };
}

parameters! {
    /// The most blocks that are launched for each multiprocessor.
    BlocksEach, blocks_each;
    /// The most warps on a multiprocessor.
    MostWarps, most_warps;
    /// The pause between two polls of a look-back.
    PauseNanoseconds, pause_nanoseconds;
    /// The earlier tiles that a look-back reads at once.
    LookBackTiles, look_back_tiles;
    /// The counters of a block, in shared memory.
    Counters, counters;
    /// The bins of a block, for each of its threads.
    BinsPerThread, bins_per_thread;
    /// How much of a filter one pass writes to, or 0 for a single pass.
    PassMebibytes, pass_mebibytes;
    /// The factor by which the keys seen grow from one launch to the next.
    Growth, growth;
}
