//! Joins orders to customers and totals them by region:
//! `cargo run --release --example join -- [--rows N] [--device cuda|cpu|virtual]`.
//!
//! It runs the query on that device and on the CPU, and fails unless the answers are the same.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use truewarp::{Device, Element, HashMap, op, operator};

const REGIONS: u64 = 1000;

#[derive(Parser)]
#[command(name = "join", about = "Joins and groups two made-up tables, on a device and on the CPU")]
struct Options {
    /// The rows of each table
    #[arg(long, default_value_t = 100_000_000)]
    rows: u32,
    /// Where to compute [default: cuda if there is a GPU, else cpu]
    #[arg(long, value_parser = ["cuda", "cpu", "virtual"])]
    device: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Sales {
    orders: u64,
    cents: u64,
}

type Answer = Vec<(u32, Sales)>;

/// `SELECT region, count(*), sum(cents) FROM orders JOIN customers USING (customer) GROUP BY region`.
fn sales_by_region(device: &Device, rows: u32) -> truewarp::Result<(Answer, Duration)> {
    // A customer is (id, region) and an order (customer, cents). A fifth of the orders have no customer.
    let (numbers, ids) = (device.range(0..rows.into()), u64::from(rows) * 5 / 4);
    let customers =
        numbers.clone().map(op!(|row: u64| (id(row), (random(row) % REGIONS) as u32))).collect()?;
    let buyers = numbers.clone().map(op!(|row: u64| id(random(!row) % ids))).collect()?;
    let cents = numbers.map(op!(|row: u64| (random(row << 32) % 10_000) as u32)).collect()?;
    device.synchronize()?;

    let started = Instant::now();
    let region_of = HashMap::build(&customers)?;
    let matched = region_of.join(&buyers).collect()?;
    let regions = matched.iter().map(op!(|(_, region): (u64, u32)| region));
    let amounts = cents.iter().gather(matched.iter().map(op!(|(order, _): (u64, u32)| order)));

    let mut totals = HashMap::new(device)?;
    totals.insert_or_combine(
        regions.zip(amounts.map(op!(|cents: u32| Sales { orders: 1, cents: cents as u64 }))),
        op!(|a: Sales, b: Sales| Sales { orders: a.orders + b.orders, cents: a.cents + b.cents }),
    )?;
    let mut answer = totals.entries().to_vec()?;
    answer.sort_by_key(|&(region, _)| region);
    Ok((answer, started.elapsed()))
}

#[operator]
fn id(row: u64) -> u32 {
    row as u32 * 0x5bd1_e995
}

#[operator]
fn random(seed: u64) -> u64 {
    let mixed = (seed ^ (seed >> 31)) * 0x9e37_79b9_7f4a_7c15;
    ((mixed ^ (mixed >> 29)) * 0xbf58_476d_1ce4_e5b9) >> 16
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let device = match options.device.as_deref() {
        None => Device::best(),
        Some("cuda") => Device::cuda(0)?,
        Some("virtual") => Device::virtual_gpu()?,
        Some(_) => Device::cpu(),
    };
    let (answer, first) = sales_by_region(&device, options.rows)?;
    let (_, again) = sales_by_region(&device, options.rows)?;
    println!("{device}: {again:.1?}, and {first:.1?} the first time");
    let (expected, on_cpu) = sales_by_region(&Device::cpu(), options.rows)?;
    println!("{}: {on_cpu:.1?}", Device::cpu());
    if answer != expected {
        return Err("the answers differ".into());
    }
    let total = |field: fn(&Sales) -> u64| answer.iter().map(|(_, sales)| field(sales)).sum::<u64>();
    let (orders, cents) = (total(|sales| sales.orders), total(|sales| sales.cents));
    println!("the same answer: {} regions, {orders} orders, {cents} cents", answer.len());
    Ok(())
}

fn main() -> ExitCode {
    run(Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[test]
fn every_device_agrees_with_plain_rust() -> truewarp::Result<()> {
    const ROWS: u64 = 4000;
    let mut expected = std::collections::BTreeMap::new();
    for row in 0..ROWS {
        let customer = random(!row) % (ROWS * 5 / 4);
        if customer < ROWS {
            let sales = expected.entry((random(customer) % REGIONS) as u32).or_insert(Sales::zeroed());
            *sales = Sales { orders: sales.orders + 1, cents: sales.cents + random(row << 32) % 10_000 };
        }
    }
    for device in [Device::cpu(), Device::virtual_gpu()?] {
        assert_eq!(
            sales_by_region(&device, ROWS as u32)?.0,
            expected.clone().into_iter().collect::<Answer>()
        );
    }
    Ok(())
}
