//! Reads a request's body in any of its forms, and gives up on a sender that is too slow.

use std::pin::pin;
use std::time::{Duration, Instant};

use auth::sigv4::Payload;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use catalog::files::{Checksum, Expected, MAX_BODY_SIZE, Piece, Refusal, StreamError};
use futures_util::{Stream, TryStreamExt, stream};
use http::HeaderMap;
use http::header::EXPECT;
use http_body_util::BodyExt;

use super::chunked::ChunkDecoder;
use super::error::{Result, S3Error};
use super::headers::{AWS_CHUNKED, algorithm_of_header, unknown_algorithm};
use super::request::Call;

/// What a sender must deliver within each body timeout, so that a trickle cannot hold a request open.
const MIN_PROGRESS_BYTES: usize = 64 << 10;
/// The largest XML body. The longest that means anything lists 10,000 parts in about 2.5 MB, or 1,000
/// escaped keys in 6 MB.
const MAX_XML_BYTES: u64 = 8 << 20;
/// How long the rest of a refused body is read and dropped.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// The bytes of a body, as they arrive.
pub(super) struct Incoming {
    body: Body,
    sender: Sender,
    timeout: Duration,
    /// The time spent waiting, and the bytes that came, since the sender last proved itself.
    waited: Duration,
    progress: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    /// Waiting for `100 Continue`, too slow, or gone.
    Silent,
    Sending,
    Done,
}

impl Incoming {
    pub(super) fn new(body: Body, headers: &HeaderMap, timeout: Duration) -> Self {
        let unfinished = if headers.contains_key(EXPECT) { Sender::Silent } else { Sender::Sending };
        let sender = if body.is_end_stream() { Sender::Done } else { unfinished };
        Self { body, sender, timeout, waited: Duration::ZERO, progress: 0 }
    }

    /// Reads and drops what is left. Closing a connection with bytes unread resets it, and the client may
    /// then never see the reply.
    pub(super) async fn drain(mut self) {
        if self.sender == Sender::Sending {
            let rest = async { while let Ok(Some(_)) = self.next().await {} };
            let _ = tokio::time::timeout(DRAIN_TIME, rest).await;
        }
    }

    /// What the request says of its body, and the body without its framing. Nothing is read, and no
    /// `100 Continue` is sent, until the stream is polled.
    pub(super) fn open<'a>(
        &'a mut self,
        call: &Call,
        payload: Payload,
    ) -> Result<(Expected, impl Stream<Item = Result<Piece, StreamError>> + use<'a>)> {
        let checksum = call.checksum()?;
        self.open_with(call, payload, checksum, MAX_BODY_SIZE)
    }

    /// Reads a whole XML body within the memory budget, checks it against `checksum` and whatever else
    /// the request says of it, and parses it.
    pub(super) async fn xml<T>(
        &mut self,
        call: &Call<'_>,
        payload: Payload,
        checksum: Option<Checksum>,
        parse: fn(&[u8]) -> Result<T, String>,
    ) -> Result<T> {
        let most = self.body.size_hint().exact().unwrap_or(MAX_XML_BYTES);
        let (expected, pieces) = self.open_with(call, payload, checksum, MAX_XML_BYTES)?;
        let mut xml = call.catalog.memory.buffer(&call.caller, most.min(MAX_XML_BYTES));
        let (mut pieces, mut trailer) = (pin!(pieces), None);
        let deadline = tokio::time::Instant::now() + call.catalog.settings().body_timeout;
        while let Some(piece) =
            tokio::time::timeout_at(deadline, pieces.try_next()).await.map_err(|_| Refusal::SlowBody)??
        {
            match piece {
                Piece::Data(data) if xml.size() + data.len() as u64 > MAX_XML_BYTES => {
                    return Err(Refusal::TooLarge(MAX_XML_BYTES).into());
                }
                Piece::Data(data) => xml.push(&data).await?,
                Piece::Trailer(checksum) => trailer = Some(checksum),
            }
        }
        let xml = xml.into_bytes();
        expected.check(&xml, trailer.as_ref())?;
        parse(&xml).map_err(S3Error::malformed_xml)
    }

    fn open_with<'a>(
        &'a mut self,
        call: &Call,
        payload: Payload,
        checksum: Option<Checksum>,
        limit: u64,
    ) -> Result<(Expected, impl Stream<Item = Result<Piece, StreamError>> + use<'a>)> {
        let mut expected = Expected { md5: call.content_md5()?, checksum, ..Expected::default() };
        let decoded_length = call.header_number("x-amz-decoded-content-length")?;
        let decoder = decoder(call, payload, decoded_length, &mut expected)?;
        let length = if decoder.is_some() { decoded_length } else { self.body.size_hint().exact() };
        if length.is_some_and(|length| length > limit) {
            return Err(Refusal::TooLarge(limit).into());
        }
        expected.length = length;
        let decoding = Decoding { incoming: self, decoder, input: Bytes::new() };
        let pieces = stream::try_unfold(decoding, |mut decoding| async move {
            Ok(decoding.next().await?.map(|piece| (piece, decoding)))
        });
        Ok((expected, pieces))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let (patience, started) = (self.timeout.saturating_sub(self.waited), Instant::now());
        self.sender = Sender::Silent;
        let frame = tokio::time::timeout(patience, self.body.frame()).await.map_err(|_| Refusal::SlowBody)?;
        let Some(frame) = frame.transpose().map_err(|_| Refusal::IncompleteBody)? else {
            self.sender = Sender::Done;
            return Ok(None);
        };
        let data = frame.into_data().unwrap_or_default();
        self.sender = Sender::Sending;
        self.waited += started.elapsed();
        self.progress += data.len();
        if self.progress >= MIN_PROGRESS_BYTES {
            (self.waited, self.progress) = (Duration::ZERO, 0);
        }
        Ok(Some(data))
    }
}

/// The decoder for a body's framing, if it has any. Adds what the form promises to `expected`.
fn decoder(
    call: &Call,
    payload: Payload,
    length: Option<u64>,
    expected: &mut Expected,
) -> Result<Option<ChunkDecoder>> {
    let announced = |name| algorithm_of_header(name).ok_or_else(|| unknown_algorithm("x-amz-trailer"));
    let trailer = call.header("x-amz-trailer").map(announced).transpose()?;
    expected.algorithms.extend(trailer);
    let framed = trailer.is_some()
        || length.is_some() && call.header("content-encoding").is_some_and(|list| list.contains(AWS_CHUNKED));
    Ok(match payload {
        Payload::SignedChunks { verifier, .. } => Some(ChunkDecoder::new(Some(verifier), length, trailer)),
        Payload::UnsignedChunks => Some(ChunkDecoder::new(None, length, trailer)),
        // A presigned URL cannot name a streaming form, so its headers alone tell of the framing.
        Payload::Unsigned => framed.then(|| ChunkDecoder::new(None, length, trailer)),
        Payload::Sha256(_) if framed => {
            return Err(S3Error::invalid(
                "An aws-chunked body needs a STREAMING form of x-amz-content-sha256",
            ));
        }
        Payload::Sha256(hash) => {
            expected.sha256 = Some(hash);
            None
        }
    })
}

struct Decoding<'a> {
    incoming: &'a mut Incoming,
    decoder: Option<ChunkDecoder>,
    input: Bytes,
}

impl Decoding<'_> {
    async fn next(&mut self) -> Result<Option<Piece>, Refusal> {
        while let Some(decoder) = &mut self.decoder {
            if let Some(data) = decoder.decode(&mut self.input)? {
                return Ok(Some(Piece::Data(data)));
            }
            let Some(input) = self.incoming.next().await? else {
                let checksum = self.decoder.take().map(ChunkDecoder::finish).transpose()?;
                return Ok(checksum.flatten().map(Piece::Trailer));
            };
            self.input = input;
        }
        Ok(self.incoming.next().await?.map(Piece::Data))
    }
}
