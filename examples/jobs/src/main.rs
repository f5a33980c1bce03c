//! Runs one job on made-up data: `cargo run --release -p jobs -- JOB`.

#![forbid(unsafe_code)]

mod graph;
mod kmeans;
mod neighbours;
mod query;
mod sampling;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use truewarp::Device;

fn main() -> truewarp::Result<ExitCode> {
    let job = match std::env::args().nth(1).as_deref() {
        Some("neighbours") => neighbours::show,
        Some("graph") => graph::show,
        Some("sampling") => sampling::show,
        Some("kmeans") => kmeans::show,
        Some("query") => query::show,
        _ => {
            eprintln!("usage: jobs neighbours|graph|sampling|kmeans|query");
            return Ok(ExitCode::from(2));
        }
    };
    let device = Device::best();
    println!("on {device}");
    job(&device).map(|()| ExitCode::SUCCESS)
}
