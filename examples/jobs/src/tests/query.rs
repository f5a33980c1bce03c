use std::cmp::Reverse;
use std::collections::HashMap;

use truewarp::{Device, Result};

use super::made_by;
use crate::query::{Customers, Orders, best_cities};

on_every_device!(answers_as_plain_loops_do);

fn answers_as_plain_loops_do(device: &Device) -> Result<()> {
    let (ids, cities) = (made_by(300, || fastrand::u64(..)), made_by(300, || 1000 * fastrand::u32(..40)));
    // Some orders are of no known customer.
    let buyers = made_by(5000, || ids.get(fastrand::usize(..330)).copied().unwrap_or(0));
    let (days, cents) = (made_by(5000, || fastrand::u16(..365)), made_by(5000, || fastrand::u32(..)));
    let customers = Customers { id: device.upload(&ids)?, city: device.upload(&cities)? };
    let orders = Orders {
        customer: device.upload(&buyers)?,
        day: device.upload(&days)?,
        cents: device.upload(&cents)?,
    };

    let city_of: HashMap<_, _> = ids.into_iter().zip(cities).collect();
    for (since, limit) in [(200, 10), (360, 100), (365, 10)] {
        let mut totals = HashMap::<u32, (u64, u32)>::new();
        for row in (0..5000).filter(|&row| days[row] >= since) {
            if let Some(&city) = city_of.get(&buyers[row]) {
                let total = totals.entry(city).or_default();
                *total = (total.0 + u64::from(cents[row]), total.1 + 1);
            }
        }
        let mut expected = Vec::from_iter(totals);
        expected.sort_by_key(|&(city, total)| Reverse((total, city)));
        expected.truncate(limit);
        assert_eq!(best_cities(&orders, &customers, since, limit)?, expected);
    }
    Ok(())
}
