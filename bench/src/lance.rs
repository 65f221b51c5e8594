//! Lance tables: a describe beside an Iceberg load, and an overwrite of a small and of a large dataset.

use std::io::sink;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema};
use serde_json::Value;

use crate::api::Api;
use crate::options::Options;
use crate::parallel;
use crate::report::{Report, count, millis};
use crate::table::{Summary, Table};
use crate::wire::Request;

const TABLE: &str = "/lance/v1/table/warehouse$bench$vectors";
const FILLERS: usize = 64;

/// Both figures, on one server.
pub fn lance(options: &Options, report: &mut Report) -> Result<()> {
    let server = options.start_server(&[])?;
    let api = server.api();
    let mut location = overwrite(api)?.0;

    let (iceberg, describe) = (Table::with_snapshots(api, 1, Summary::Bare)?, format!("{TABLE}/describe"));
    let (mut describes, mut loads) = (0, 0);
    for _ in 0..options.rounds {
        describes = describes.max(rate(api, api.post(&describe, "{}"), options.seconds)?);
        loads = loads.max(rate(api, api.get(&iceberg.path), options.seconds)?);
    }
    let figure = format!("{}/s and {}/s", count(describes), count(loads));
    report.figure(
        "Lance describes, and Iceberg loads of one snapshot",
        &figure,
        "As fast",
        describes * 10 >= loads * 9,
    );

    let (sizes, mut best) = ([options.sized(1000), options.sized(10_000)], [Duration::MAX; 2]);
    for _ in 0..options.rounds {
        for (files, best) in sizes.into_iter().zip(&mut best) {
            fill(api, &location, files)?;
            let (new, time) = overwrite(api)?;
            ensure!(new != location, "an overwrite kept the location");
            (location, *best) = (new, time.min(*best));
        }
    }
    let case = format!("Overwrite of a Lance dataset of {} files", sizes.map(count).join(" then "));
    report.figure(&case, &best.map(millis).join(" then "), "No growth", best[1] <= best[0].mul_f64(1.5));
    Ok(())
}

/// Creates the table or overwrites it, and gives its location and the time that this took.
fn overwrite(api: &Api) -> Result<(String, Duration)> {
    let schema = Schema::new(vec![Field::new("id", DataType::Int64, false)]);
    let stream = StreamWriter::try_new(Vec::new(), &schema)?.into_inner()?;
    let (target, mut connection) = (format!("{TABLE}/create?mode=overwrite"), api.connect()?);
    let began = Instant::now();
    let reply = connection.fetch(Request { body: stream.as_slice().into(), ..api.post(&target, "") })?;
    let (time, reply) = (began.elapsed(), serde_json::from_slice::<Value>(&reply)?);
    Ok((reply["location"].as_str().context("the reply has no location")?.into(), time))
}

/// Puts small files into a dataset.
fn fill(api: &Api, location: &str, files: usize) -> Result<()> {
    let path = location.strip_prefix("s3:/").context("the location is not in S3")?;
    let share = |first| {
        let mut connection = api.connect()?;
        (first..files).step_by(FILLERS).try_for_each(|number| {
            let put = api.presign("PUT", &format!("{path}/data/{number}.lance"))?;
            connection.fetch(put.with(&b"rows"[..])).map(drop)
        })
    };
    parallel::each(0..FILLERS, share).map(drop)
}

/// One client's requests per second.
fn rate(api: &Api, request: Request, time: Duration) -> Result<usize> {
    let (mut connection, began, mut requests) = (api.connect()?, Instant::now(), 0_u32);
    while requests == 0 || began.elapsed() < time {
        connection.exchange(request, &mut sink())?;
        requests += 1;
    }
    Ok((f64::from(requests) / began.elapsed().as_secs_f64()) as usize)
}
