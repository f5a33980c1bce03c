//! Hash tables. The keys of every call have the type that the table was made with.

use parking_lot::RwLock;
use pyo3::prelude::*;
use truewarp::{HashMap, HashMultiMap, HashSet, Op, op};

use crate::array::Array;
use crate::device::Device;
use crate::dtype::{BOOL, DType, Family, I64};
use crate::keys::{BySize, by_size, canonical};
use crate::work::{Result, invalid, run};

#[pyclass(frozen, module = "truewarp._native")]
pub struct Set {
    device: Device,
    dtype: DType,
    table: RwLock<BySize<HashSet<u32>, HashSet<u64>>>,
}

#[pymethods]
impl Set {
    #[new]
    fn new(py: Python, keys: &Array) -> Result<Set> {
        run(py, || {
            let table = match keys.dtype.size() {
                4 => BySize::Narrow(HashSet::build(keys.items()?.iter().map(canonical(keys.dtype)))?),
                _ => BySize::Wide(HashSet::build(keys.items()?.iter().map(canonical(keys.dtype)))?),
            };
            Ok(Set { device: keys.device.clone(), dtype: keys.dtype, table: RwLock::new(table) })
        })
    }

    fn insert(&self, py: Python, keys: &Array) -> Result<u64> {
        run(
            py,
            || by_size!(&mut *self.table.write(), set => Ok(set.insert(keys.items()?.iter().map(canonical(self.dtype)))?)),
        )
    }

    fn erase(&self, py: Python, keys: &Array) -> Result<u64> {
        run(
            py,
            || by_size!(&mut *self.table.write(), set => Ok(set.erase(keys.items()?.iter().map(canonical(self.dtype)))?.get()?)),
        )
    }

    fn contains(&self, py: Python, keys: &Array) -> Result<Array> {
        run(py, || {
            by_size!(&*self.table.read(), set => {
                let items = keys.items()?;
                let found = set.contains(items.iter().map(canonical(keys.dtype))).on(&keys.device.inner);
                Ok(keys.result(found.collect()?, BOOL))
            })
        })
    }

    fn keys(&self, py: Python) -> Result<Array> {
        run(
            py,
            || by_size!(&*self.table.read(), set => Ok(Array::new(&self.device, set.keys().collect()?, self.dtype))),
        )
    }

    fn __len__(&self, py: Python) -> Result<usize> {
        run(py, || by_size!(&*self.table.read(), set => Ok(set.len()?)))
    }
}

/// Keys and values have eight bytes each.
#[pyclass(frozen, module = "truewarp._native")]
pub struct Map {
    device: Device,
    key_type: DType,
    value_type: DType,
    table: RwLock<HashMap<u64, u64>>,
}

/// The rule is an argument of the kernels, so one set of them serves every rule and type.
fn combiner(rule: &str, DType(family, _): DType) -> Result<impl Op<(u64, u64), Output = u64> + use<>> {
    const FIRST: u8 = 0;
    const LAST: u8 = 1;
    const SUM: u8 = 2;
    const MIN: u8 = 3;
    let known = ["first", "last", "sum", "min", "max"];
    let unknown = || invalid(format!("combine must be one of {known:?}, not {rule:?}"));
    let rule = known.iter().position(|name| *name == rule).ok_or_else(unknown)? as u8;
    let (is_float, sign) = (family == Family::Float, if family == Family::Int { 1u64 << 63 } else { 0 });
    Ok(op!(|a: u64, b: u64| {
        let (x, y) = (f64::from_bits(a), f64::from_bits(b));
        let (is_not_above, is_not_below) = if is_float {
            ((x <= y) | x.is_nan(), (x >= y) | x.is_nan())
        } else {
            (a ^ sign <= b ^ sign, a ^ sign >= b ^ sign)
        };
        match rule {
            FIRST => a,
            LAST => b,
            SUM if is_float => (x + y).to_bits(),
            SUM => a + b,
            MIN if is_not_above => a,
            MIN => b,
            _ if is_not_below => a,
            _ => b,
        }
    }))
}

#[pymethods]
impl Map {
    #[new]
    fn new(py: Python, device: &Device, key_type: &str, value_type: &str) -> Result<Map> {
        let (key_type, value_type) = (DType::named(key_type)?, DType::named(value_type)?);
        run(py, || {
            Ok(Map {
                device: device.clone(),
                key_type,
                value_type,
                table: HashMap::new(&device.inner)?.into(),
            })
        })
    }

    fn insert(&self, py: Python, keys: &Array, values: &Array, rule: &str) -> Result<u64> {
        run(py, || {
            let rounds = rule == "sum" && values.dtype.0 == Family::Float;
            let (keys, values, combine) = (keys.items()?, values.items()?, combiner(rule, values.dtype)?);
            let (mut table, entries) =
                (self.table.write(), keys.iter().map(canonical(self.key_type)).zip(&*values));
            Ok(match rounds {
                true => table.insert_or_combine_rounded(entries, combine)?,
                false => table.insert_or_combine(entries, combine)?,
            })
        })
    }

    fn erase(&self, py: Python, keys: &Array) -> Result<u64> {
        run(py, || Ok(self.table.write().erase(keys.items()?.iter().map(canonical(self.key_type)))?.get()?))
    }

    fn contains(&self, py: Python, keys: &Array) -> Result<Array> {
        run(py, || {
            let (table, items) = (self.table.read(), keys.items()?);
            let found = table.contains(items.iter().map(canonical(self.key_type))).on(&keys.device.inner);
            Ok(keys.result(found.collect()?, BOOL))
        })
    }

    fn find(&self, py: Python, keys: &Array, default: &Array) -> Result<Array> {
        run(py, || {
            let (table, items, default) = (self.table.read(), keys.items()?, default.only_item::<u64>()?);
            let found = table.find(items.iter().map(canonical(self.key_type))).on(&keys.device.inner);
            let values =
                found.map(op!(|(value, is_found): (u64, bool)| if is_found { value } else { default }));
            Ok(keys.result(values.collect()?, self.value_type))
        })
    }

    fn entries(&self, py: Python) -> Result<(Array, Array)> {
        run(py, || {
            let (keys, values) = self.table.read().entries().unzip()?;
            Ok((
                Array::new(&self.device, keys, self.key_type),
                Array::new(&self.device, values, self.value_type),
            ))
        })
    }

    fn __len__(&self, py: Python) -> Result<usize> {
        run(py, || Ok(self.table.read().len()?))
    }
}

/// As `take` of `indices` from `places`, but -1 stays.
#[pyfunction]
pub fn take_matched(py: Python, places: &Array, indices: &Array) -> Result<Array> {
    if places.size() == 0 {
        return Ok(indices.clone());
    }
    run(py, || {
        let (known, asked) = (places.items::<i64>()?, indices.items::<i64>()?);
        let found = known.iter().gather(asked.iter().map(op!(|index: i64| index.max(0))));
        let kept = op!(|(place, index): (i64, i64)| if index < 0 { index } else { place });
        Ok(indices.result(found.zip(&*asked).map(kept).collect()?, I64))
    })
}

/// The indices of each pair of equal keys of eight bytes, by left and then by right. -1 stands for no match.
#[pyfunction]
pub fn join(py: Python, left: &Array, right: &Array, keeps_unmatched: bool) -> Result<(Array, Array)> {
    run(py, || {
        let (asked, stored, as_key) = (left.items::<u64>()?, right.items::<u64>()?, canonical(left.dtype));
        let places = right.device.inner.range(0..stored.len() as u64);
        let (table, asked) =
            (HashMultiMap::build(stored.iter().map(as_key).zip(places))?, asked.iter().map(as_key));
        let pairs = if keeps_unmatched {
            let marked = op!(|(left, right, is_found): (u64, u64, bool)| (
                left,
                if is_found { right } else { u64::MAX }
            ));
            table.left_join(asked).collect()?.iter().map(marked).collect()?
        } else {
            table.join(asked).collect()?
        };
        let rights = pairs.iter().map(op!(|(_, right): (u64, u64)| right)).collect()?;
        Ok((crate::reductions::indices_of(left, &pairs)?, left.result(rights, I64)))
    })
}
