//! The statistics. The same code runs on every device.

use std::fmt;

use truewarp::{Device, Result, op};

use crate::value::Value;

/// The `name: value` lines of a report.
pub struct Summary(Vec<(&'static str, String)>);

pub fn summarize<T: Value>(device: &Device, items: &[T]) -> Result<Summary> {
    let count = items.len();
    let mut data = device.upload(items)?;

    // Calls queue on the device, and `get` waits. Views such as `cast`, `zip` and `map` are lazy, so
    // each result takes one pass and no temporary array.
    let (min, max) = match count {
        0 => (None, None),
        _ => (Some(data.iter().min()?.get()?), Some(data.iter().max()?.get()?)),
    };
    let mean = data.iter().cast::<f64>().sum()?.get()? / count as f64;

    let largest_step = if count < 2 {
        None
    } else {
        let neighbours = data.slice(..count - 1).zip(data.slice(1..));
        Some(neighbours.map(op!(|(a, b): (T, T)| (b as T::Step - a as T::Step).abs())).max()?.get()?)
    };

    // Sorting brings equal values together, and puts NaNs last. NumPy counts all NaNs as one value.
    data.sort()?;
    let distinct = data.iter().unique_by(op!(|a: T, b: T| a == b || (a != a && b != b))).count()?.get()?;
    let median = if max.is_none_or(|max| max.to_f64().is_nan()) {
        f64::NAN
    } else {
        T::median(&data.slice((count - 1) / 2..=count / 2).to_vec()?)
    };

    Ok(Summary(vec![
        ("count", count.to_string()),
        ("min", show(min)),
        ("max", show(max)),
        ("mean", mean.show()),
        ("median", median.show()),
        ("distinct", distinct.to_string()),
        ("largest step", show(largest_step)),
    ]))
}

fn show(value: Option<impl Value>) -> String {
    value.map_or("none".into(), Value::show)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| writeln!(f, "{name}: {value}"))
    }
}
