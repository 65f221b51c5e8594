//! The `aws-chunked` framing: chunks that each give their size and perhaps a signature, an empty one,
//! then trailers and a blank line.

use auth::sigv4::ChunkVerifier;
use bytes::{Buf, Bytes};
use catalog::files::{Algorithm, Checksum, Refusal};
use ring::digest::{Context, SHA256};

use super::headers::algorithm_of_header;

/// The longest line before a chunk, and the most bytes after the last. Real ones have about 100 and 200.
const MAX_FRAMING_BYTES: usize = 4096;

/// Decodes a body in constant memory, however it is cut into pieces. Data is given out before its
/// signature is checked, so none of it may be used until [`ChunkDecoder::finish`] has succeeded.
pub struct ChunkDecoder {
    state: State,
    /// The framing that has been read in this state.
    text: Vec<u8>,
    signatures: Option<Signatures>,
    /// The data that is still to come, if its length was declared.
    undelivered: Option<u64>,
    trailer: Option<Algorithm>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Header,
    /// So many bytes of the chunk remain.
    Data(u64),
    ChunkEnd,
    Trailers,
}

struct Signatures {
    verifier: ChunkVerifier,
    claimed: String,
    hash: Context,
}

impl ChunkDecoder {
    /// A decoder for a body that is signed if there is a `verifier`, holds `length` bytes of data if
    /// that is known, and ends in a checksum if a `trailer` was announced.
    pub fn new(verifier: Option<ChunkVerifier>, length: Option<u64>, trailer: Option<Algorithm>) -> Self {
        let signatures = verifier.map(|verifier| Signatures {
            verifier,
            claimed: String::new(),
            hash: Context::new(&SHA256),
        });
        Self { state: State::Header, text: Vec::new(), signatures, undelivered: length, trailer }
    }

    /// Takes the next data from `input`. Gives `None` once `input` is used up.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>, Refusal> {
        while !input.is_empty() {
            match self.state {
                State::Data(left) => return Ok(Some(self.take_data(input, left))),
                State::Trailers => self.take_text(input, input.len())?,
                State::Header | State::ChunkEnd => {
                    let line_end = input.iter().position(|byte| *byte == b'\n');
                    self.take_text(input, line_end.map_or(input.len(), |at| at + 1))?;
                    if line_end.is_some() {
                        self.end_line()?;
                    }
                }
            }
        }
        Ok(None)
    }

    /// Checks that the body was whole, and gives its trailing checksum.
    pub fn finish(mut self) -> Result<Option<Checksum>, Refusal> {
        let ended = self.text == b"\r\n" || self.text.ends_with(b"\r\n\r\n");
        if self.state != State::Trailers || !ended || self.undelivered.is_some_and(|left| left > 0) {
            return Err(Refusal::IncompleteBody);
        }
        let malformed = Refusal::MalformedBody("a trailer is not the checksum that x-amz-trailer announced");
        let text = str::from_utf8(&self.text).map_err(|_| malformed.clone())?;
        let (mut found, mut signature) = (None, "");
        for line in text.lines().filter(|line| !line.is_empty()) {
            match line.split_once(':') {
                Some((name, value)) if name.eq_ignore_ascii_case("x-amz-trailer-signature") => {
                    signature = value
                }
                Some(trailer) if found.is_none() => found = Some(trailer),
                _ => return Err(malformed),
            }
        }
        let Some((name, value)) = found else {
            return if self.trailer.is_some() { Err(Refusal::IncompleteBody) } else { Ok(None) };
        };
        if let Some(Signatures { verifier, .. }) = &mut self.signatures {
            verifier.trailers(&[(name, value)], signature).map_err(|_| Refusal::ChunkSignature)?;
        }
        let algorithm = algorithm_of_header(name).filter(|algorithm| self.trailer == Some(*algorithm));
        algorithm.and_then(|algorithm| Checksum::parse(algorithm, value.trim())).map(Some).ok_or(malformed)
    }

    fn take_data(&mut self, input: &mut Bytes, left: u64) -> Bytes {
        let data = input.split_to(usize::try_from(left).map_or(input.len(), |left| left.min(input.len())));
        if let Some(signatures) = &mut self.signatures {
            signatures.hash.update(&data);
        }
        self.state = match left - data.len() as u64 {
            0 => State::ChunkEnd,
            left => State::Data(left),
        };
        data
    }

    fn take_text(&mut self, input: &mut Bytes, count: usize) -> Result<(), Refusal> {
        if self.text.len() + count > MAX_FRAMING_BYTES {
            return Err(Refusal::MalformedBody("a chunk's header or the trailers are too long"));
        }
        self.text.extend(input.iter().take(count));
        input.advance(count);
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), Refusal> {
        let text = std::mem::take(&mut self.text);
        let line = text.strip_suffix(b"\r\n").and_then(|line| str::from_utf8(line).ok());
        if self.state == State::Header {
            return self.start_chunk(line.unwrap_or_default());
        }
        if line != Some("") {
            return Err(Refusal::MalformedBody("a chunk is longer than its header says"));
        }
        self.state = State::Header;
        self.check_signature()
    }

    fn start_chunk(&mut self, header: &str) -> Result<(), Refusal> {
        let (size, extension) = header.split_once(';').unwrap_or((header, ""));
        let size = u64::from_str_radix(size, 16).ok().filter(|_| !size.starts_with('+'));
        let size = size.ok_or(Refusal::MalformedBody("a chunk does not start with its size"))?;
        if let Some(left) = &mut self.undelivered {
            let excess = Refusal::MalformedBody("the chunks hold more than x-amz-decoded-content-length");
            *left = left.checked_sub(size).ok_or(excess)?;
        }
        if let Some(signatures) = &mut self.signatures {
            signatures.claimed =
                extension.strip_prefix("chunk-signature=").ok_or(Refusal::ChunkSignature)?.into();
        }
        self.state = if size == 0 { State::Trailers } else { State::Data(size) };
        if size == 0 { self.check_signature() } else { Ok(()) }
    }

    fn check_signature(&mut self) -> Result<(), Refusal> {
        let Some(Signatures { verifier, claimed, hash }) = &mut self.signatures else { return Ok(()) };
        let hash = std::mem::replace(hash, Context::new(&SHA256)).finish();
        verifier.chunk(hash.as_ref(), claimed).map_err(|_| Refusal::ChunkSignature)
    }
}
