//! Sends a batch of statements in one round trip.
//!
//! A batch ends in one Sync message, so PostgreSQL runs nothing of it after a statement that fails. That is what makes
//! it safe to send writes behind a BEGIN, and a COMMIT behind writes.

use std::collections::HashMap;
use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid, types};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::fault::Fault;
use crate::{Answer, Cell, Row, Value};

const READ_BYTES: usize = 16 << 10;
const BOOL: Oid = 16;
const INT8: Oid = 20;
const INT4: Oid = 23;
const AS_TEXT: i16 = 0;
const AS_BINARY: i16 = 1;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Statement {
    sql: String,
    params: Vec<Cell>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Parsed once for each connection.
    Prepared,
    /// Parsed each time.
    Control,
    /// Any number of statements, which is a batch by itself.
    Script,
}

impl Statement {
    pub(super) fn new(sql: &str, params: &[Value]) -> Self {
        Self {
            sql: sql.into(),
            params: params.iter().map(|it| Cell::from(*it)).collect(),
            form: Form::Prepared,
        }
    }

    pub(super) fn control(sql: &str) -> Self {
        Self { form: Form::Control, ..Self::new(sql, &[]) }
    }

    pub(super) fn script(sql: &str) -> Self {
        Self { form: Form::Script, ..Self::new(sql, &[]) }
    }
}

/// How a batch ended.
#[derive(Default)]
pub(super) struct Reply {
    /// Of the statements before the one that failed.
    pub answers: Vec<Answer>,
    pub fault: Option<Fault>,
    /// Whether a transaction is open, and has failed.
    pub is_aborted: bool,
    pub changed_rows: bool,
    /// Whether a commit in it may not have reached its synchronous standby.
    pub is_unreplicated: bool,
}

/// One connection.
pub(super) struct Wire {
    stream: Box<dyn Stream>,
    input: BytesMut,
    prepared: HashMap<String, Prepared>,
    /// Whether the reply to a [`Wire::post`] is still to be read.
    has_unread: bool,
}

struct Prepared {
    name: String,
    /// The types of its result, once the server has parsed it.
    columns: Option<Vec<Oid>>,
}

impl Wire {
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: BytesMut::new(), prepared: HashMap::new(), has_unread: false }
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        send(&mut self.stream, bytes).await
    }

    pub(super) async fn receive(&mut self) -> Result<Message, Fault> {
        receive(&mut self.stream, &mut self.input).await
    }

    /// Sends a statement whose reply nobody waits for.
    pub(super) async fn post(&mut self, sql: &str) -> Result<(), Fault> {
        let mut output = BytesMut::new();
        frontend::query(sql, &mut output)?;
        self.has_unread = true;
        self.send(&output).await
    }

    /// After an `Err` the connection is of no more use. Without `prepares`, every statement is parsed anew.
    pub(super) async fn exchange(&mut self, batch: &[Statement], prepares: bool) -> Result<Reply, Fault> {
        while self.has_unread {
            self.has_unread = !matches!(self.receive().await?, Message::ReadyForQuery(_));
        }
        let output = self.encode(batch, prepares)?;
        // The server answers while it reads, and stops reading if its answers are not taken.
        let (reader, mut writer) = tokio::io::split(&mut self.stream);
        let reply = read_reply(reader, &mut self.input, batch, &mut self.prepared);
        let ((), reply) = tokio::try_join!(biased; send(&mut writer, &output), reply)?;
        if reply.fault.is_some() {
            self.prepared.retain(|_, prepared| prepared.columns.is_some());
        }
        Ok(reply)
    }

    fn encode(&mut self, batch: &[Statement], prepares: bool) -> Result<BytesMut, Fault> {
        let mut output = BytesMut::with_capacity(1024);
        for Statement { sql, params, form } in batch {
            if *form == Form::Script {
                frontend::query(sql, &mut output)?;
                return Ok(output);
            }
            let is_kept = prepares && *form == Form::Prepared;
            let is_parsed = is_kept && self.prepared.contains_key(sql);
            if is_kept && !is_parsed {
                self.prepared.insert(sql.clone(), Prepared { name: name_of(sql), columns: None });
            }
            let name = self.prepared.get(sql).filter(|_| is_kept).map_or("", |prepared| &prepared.name);
            if !is_parsed {
                frontend::parse(name, &sql.replace('?', "$"), [], &mut output)?;
                frontend::describe(b'S', name, &mut output)?;
            }
            // A number goes as text, so that it fits whichever width the server has inferred.
            let formats =
                params.iter().map(|it| if matches!(it, Cell::Int(_)) { AS_TEXT } else { AS_BINARY });
            frontend::bind("", name, formats, params, write_param, [AS_BINARY], &mut output)
                .map_err(|_| Fault::new("a statement's parameters are too large"))?;
            frontend::execute("", 0, &mut output)?;
        }
        frontend::sync(&mut output);
        Ok(output)
    }
}

/// From the text, so that a pooler which mixes up connections cannot run another statement in its place.
fn name_of(sql: &str) -> String {
    hex::encode(&digest(&SHA256, sql.as_bytes()).as_ref()[..8])
}

fn write_param(
    param: &Cell,
    output: &mut BytesMut,
) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
    match param {
        Cell::Null => return Ok(IsNull::Yes),
        Cell::Int(number) => write!(output, "{number}")?,
        Cell::Bytes(bytes) => output.extend_from_slice(bytes),
    }
    Ok(IsNull::No)
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<(), Fault> {
    stream.write_all(bytes).await?;
    Ok(stream.flush().await?)
}

async fn receive(stream: &mut (impl AsyncRead + Unpin), input: &mut BytesMut) -> Result<Message, Fault> {
    loop {
        if let Some(message) = Message::parse(input)? {
            return Ok(message);
        }
        input.reserve(READ_BYTES);
        if stream.read_buf(input).await? == 0 {
            return Err(Fault::new("the connection was closed"));
        }
    }
}

async fn read_reply(
    mut stream: impl AsyncRead + Unpin,
    input: &mut BytesMut,
    batch: &[Statement],
    prepared: &mut HashMap<String, Prepared>,
) -> Result<Reply, Fault> {
    let (mut reply, mut rows, mut described) = (Reply::default(), Vec::new(), None::<Vec<Oid>>);
    loop {
        let message =
            receive(&mut stream, input).await.map_err(|cause| reply.fault.take().unwrap_or(cause))?;
        let sql = batch.get(reply.answers.len()).map_or("", |statement| &statement.sql);
        match message {
            Message::RowDescription(body) => {
                described = Some(body.fields().map(|it| Ok(it.type_oid())).collect()?)
            }
            Message::NoData => described = Some(Vec::new()),
            Message::BindComplete => {
                if let Some(known) = prepared.get_mut(sql) {
                    known.columns = known.columns.take().or(described.take());
                    described.clone_from(&known.columns);
                }
            }
            Message::DataRow(_) if matches!(batch, [Statement { form: Form::Script, .. }]) => {}
            Message::DataRow(body) => rows.push(decode(&body, described.as_deref().unwrap_or_default())?),
            Message::CommandComplete(body) => {
                let tag = body.tag()?;
                let changed = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
                reply.changed_rows |= changed > 0 && !tag.starts_with("SELECT");
                reply.answers.push(Answer { rows: std::mem::take(&mut rows), changed });
                described = None;
            }
            Message::ErrorResponse(body) => {
                // A statement stays prepared although its first use has failed.
                if let Some(known) = prepared.get_mut(sql).filter(|known| known.columns.is_none()) {
                    known.columns = described.take();
                }
                reply.fault = Some(Fault::read(body.fields())?);
            }
            Message::NoticeResponse(body) => {
                reply.is_unreplicated |= Fault::read(body.fields())?.is_unreplicated()
            }
            Message::ReadyForQuery(body) => return Ok(Reply { is_aborted: body.status() == b'E', ..reply }),
            _ => {}
        }
    }
}

fn decode(row: &DataRowBody, columns: &[Oid]) -> Result<Row, Fault> {
    let (mut cells, mut ranges) = (Vec::with_capacity(columns.len()), row.ranges());
    while let Some(range) = ranges.next()? {
        let cell = match (range.and_then(|range| row.buffer().get(range)), columns.get(cells.len())) {
            (None, _) => Ok(Cell::Null),
            (Some(raw), Some(&INT8)) => types::int8_from_sql(raw).map(Cell::Int),
            (Some(raw), Some(&INT4)) => types::int4_from_sql(raw).map(|it| Cell::Int(it.into())),
            (Some(raw), Some(&BOOL)) => types::bool_from_sql(raw).map(|it| Cell::Int(it.into())),
            (Some(raw), _) => Ok(Cell::Bytes(raw.to_vec())),
        };
        cells.push(cell.map_err(Fault::new)?);
    }
    Ok(Row::new(cells))
}
