//! A query with a filter, a join and a group-by, on tables of columns.
//!
//! ```sql
//! SELECT city, SUM(cents), COUNT(*) FROM orders JOIN customers ON orders.customer = customers.id
//! WHERE day >= :since GROUP BY city ORDER BY SUM(cents) DESC, COUNT(*) DESC, city DESC LIMIT :limit
//! ```

use truewarp::ops::Add;
use truewarp::{Buffer, Device, HashMap, Order, Result, op, zip};

pub struct Orders {
    pub customer: Buffer<u64>,
    pub day: Buffer<u16>,
    pub cents: Buffer<u32>,
}

pub struct Customers {
    pub id: Buffer<u64>,
    pub city: Buffer<u32>,
}

/// A city, with the sum and the number of its orders.
pub type Row = (u32, (u64, u32));

pub fn best_cities(orders: &Orders, customers: &Customers, since: u16, limit: usize) -> Result<Vec<Row>> {
    let rows = zip((&orders.customer, &orders.day, &orders.cents));
    let (buyers, _, cents) = rows.filter(op!(|(_, day, _): (u64, u16, u32)| day >= since)).unzip()?;

    let cities = HashMap::build((&customers.id, &customers.city))?;
    let sales =
        cities.join(&buyers).map(op!(|(row, city): (u64, u32)| (city, (cents[row as usize] as u64, 1u32))));

    let mut totals = HashMap::new(cities.device())?;
    totals.insert_or_combine(sales, Add)?;
    totals.entries().top_k_by_key(limit, op!(|(city, total): Row| (total, city)), Order::Descending)?.to_vec()
}

pub fn show(device: &Device) -> Result<()> {
    const ORDERS: usize = 500_000;
    const CUSTOMERS: usize = 10_000;
    let customers = Customers {
        id: device.permutation(1, CUSTOMERS).collect()?,
        city: device.random_range(2, 0..500, CUSTOMERS).collect()?,
    };
    let orders = Orders {
        customer: device.random_range(3, 0..CUSTOMERS as u64, ORDERS).collect()?,
        day: device.random_range(4, 0..365, ORDERS).collect()?,
        cents: device.random_range(5, 100..20_000, ORDERS).collect()?,
    };
    for (city, (cents, count)) in best_cities(&orders, &customers, 300, 3)? {
        println!("city {city} spent {cents} cents in {count} orders");
    }
    Ok(())
}
