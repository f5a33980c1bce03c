//! Work along an axis, against plain Rust on each line.

mod equal_segments;
mod errors;
mod reduce;
mod scan;
mod shapes;
mod sort;
mod top;

use std::cmp::Ordering;

use truewarp::Order;

use crate::support::{Item, random};

/// `[outer, len, inner]`. The tests work along its middle axis.
type Shape = [usize; 3];

fn size(shape: Shape) -> usize {
    shape.iter().product()
}

/// What `work` makes of each line, in C order. It gives as many results for each.
fn by_line<T: Copy, R: Copy>(
    items: &[T],
    [outer, len, inner]: Shape,
    work: impl Fn(&[T]) -> Vec<R>,
) -> Vec<R> {
    let mut results = Vec::new();
    for matrix in 0..outer {
        let line =
            |column| (0..len).map(|row| items[(matrix * len + row) * inner + column]).collect::<Vec<_>>();
        let lines: Vec<_> = (0..inner).map(|column| work(&line(column))).collect();
        for row in 0..lines.first().map_or(0, Vec::len) {
            results.extend(lines.iter().map(|line| line[row]));
        }
    }
    results
}

/// Items of any value, or of so few that ties are everywhere.
fn items_with_ties<T: Item>(len: usize) -> Vec<T> {
    let values = random::<T>([2, 40, len + 1][fastrand::usize(..3)]);
    (0..len).map(|_| values[fastrand::usize(..values.len())]).collect()
}

fn any_order() -> Order {
    if fastrand::bool() { Order::Ascending } else { Order::Descending }
}

fn is_nan<T: PartialOrd>(item: &T) -> bool {
    item.partial_cmp(item).is_none()
}

/// The library's order: the zeros are equal, and NaNs last in both directions.
fn compare<T: PartialOrd>(a: &T, b: &T, order: Order) -> Ordering {
    let ordering = if order == Order::Ascending { a.partial_cmp(b) } else { b.partial_cmp(a) };
    ordering.unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// The line's items and their positions, sorted stably.
fn sorted_pairs<T: Copy + PartialOrd>(line: &[T], order: Order) -> Vec<(T, u64)> {
    let mut pairs: Vec<_> = line.iter().copied().zip(0..).collect();
    pairs.sort_by(|a, b| compare(&a.0, &b.0, order));
    pairs
}
